"""A history of the miniature engine, with losses for `bisect` to find."""

from lab import git

READ = "speed=$('{build}/engine' | tr -dc 0-9)"
SCRIPT = f"{READ}; echo speed=$speed; echo answer=$((speed > 75))"
METRICS = {"speed": {"pattern": r"speed=(\S+)", "better": "higher"}}
# Each commit's subject, and the text that it replaces in speed.c.
HISTORY = {
    "A comment": ("int speed(void) {", "int speed(void) { /* how fast */"),
    "The first loss": ("base = 100", "base = 90"),
    "Another comment": ("how fast", "how quick"),
    "Does not compile": ("int base", "in base"),
    "Compiles again": ("in base", "int base"),
    "The second loss": ("base = 90", "base = 70"),
    "Broken, and slower": ("int base = 70", "in base = 50"),
    "Mended": ("in base", "int base"),
}


def make_history(folder, engine):
    git(folder, "clone", engine["git"], ".")
    for number, (subject, change) in enumerate(HISTORY.items(), 1):
        (folder / "speed.c").write_text((folder / "speed.c").read_text().replace(*change))
        git(folder, "commit", "-am", subject)
        git(folder, "tag", f"b{number}")
    return folder


def write_study(lab, repository, **more):
    commit = git(repository, "rev-parse", "HEAD").strip()
    experiment = {"driver": "command", "command": ["sh", "-c", SCRIPT], "metrics": METRICS}
    lab.study(
        sources={"e": {"git": str(repository), "commit": commit}},
        builds={"b": {}},
        experiments={"x": experiment | {"build": "b", "warmup": 0, "rounds": 6} | more},
    )
