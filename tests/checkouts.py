"""For the tests that give commands a clone of the miniature engine."""

import re

import yaml

from lab import git

QUICK = ("-m", "model.gguf", "-p", "0", "-n", "8", "--timing-only", "--rounds", "6")


def commit(folder, text):
    (folder / "speed.c").write_text((folder / "speed.c").read_text() + f"/* {text} */\n")
    git(folder, "commit", "-am", text)
    return git(folder, "rev-parse", "HEAD").strip()


def sides(lab, *words):
    """Each arm's commit and patches, in the study that the words give."""
    lab.assay("compare", *words, "--dry-run")
    study = yaml.safe_load((lab.folder / "compare.yaml").read_text())
    return {
        name: (study["sources"][build["source"]]["commit"], *build.get("patches", ()))
        for name, build in study["builds"].items()
    }


def slow_down(lab, microseconds):
    source = (lab.folder / "bench.c").read_text()
    lab.write("bench.c", re.sub(r'"TOKEN_US", \d+', f'"TOKEN_US", {microseconds}', source))
