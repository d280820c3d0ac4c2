"""summary.json, --json, --each, --names, log and merge, on the miniature engine."""

import json
import shutil
import subprocess

import jsonschema
import pytest

from checkouts import QUICK, sides, slow_down
from lab import ASSAY, ROOT, git, speed_patch
from llama_assay.report import for_scripts

SCHEMA = json.loads((ROOT / "config" / "summary.schema.json").read_text())
STORED = ROOT / "tests" / "stored" / "summary-v1.json"


def answer(lab):
    return json.loads((lab.results / "summary.json").read_text())


def write_patch(clone, name, microseconds):
    slow_down(clone, microseconds)
    clone.write(f"{name}.patch", git(clone.folder, "diff"))
    git(clone.folder, "checkout", ".")
    return f"{name}.patch"


def test_the_schema_in_config_is_current():
    assert for_scripts.Answer.model_json_schema(mode="serialization") == SCHEMA


def test_json_is_all_that_is_printed_and_log_lists_each_new_answer_once(clone):
    assert "No run has given an answer" in clone.assay("log")
    slow_down(clone, 20000)
    command = [*ASSAY, "compare", *QUICK, "--min-ratio", "0.9", "--json", "--verbose"]
    done = subprocess.run(command, cwd=clone.folder, env=clone.env, capture_output=True)
    found = json.loads(done.stdout)
    jsonschema.validate(found, SCHEMA)
    assert found == answer(clone)
    assert (found["format"], found["exit_code"], done.returncode) == (1, 1, 1)
    assert [(arm["name"], arm["decision"], arm["output"]) for arm in found["arms"]] == [
        ("HEAD", None, "unchecked"),
        ("uncommitted", "ROLLBACK_TO_BASELINE", "unchecked"),
    ]
    assert any("misses the limit" in reason for reason in found["arms"][1]["reasons"])
    assert list(found["comparisons"][0]) == list(clone.table("comparisons")[0])

    clone.assay("run", "compare.yaml", code=1)
    clone.assay("compare", *QUICK, "--label", "second")
    listed = json.loads(clone.assay("log", "--json"))
    assert [(each["label"], each["exit_code"]) for each in listed] == [("second", 0), ("", 1)]
    assert "Failed" not in clone.assay("log", "-n", "1")
    clone.assay("compare", "--min-ratio", "98", code=2)
    assert not (clone.results / "summary.json").exists()
    min(clone.results.glob("history/*")).write_text("{")
    assert "left out" in clone.assay("log")


def test_the_summary_names_the_sides_by_branch_or_as_told(clone):
    slow_down(clone, 20000)
    clone.assay("compare", *QUICK)
    summary = (clone.results / "summary.md").read_text()
    assert summary.startswith("main+edits is slower than main in decode")
    assert "t/s main+edits" in summary
    clone.assay("compare", *QUICK, "--names", "before,after")
    assert (clone.results / "summary.md").read_text().startswith("after is slower than before")
    assert "needs 2 different names" in clone.assay("compare", "--names", "a,a", code=2)


def test_each_patch_is_ranked_and_one_that_does_not_build_stops_no_other(clone):
    speeds = {"slow": 9000, "fast": 300, "twin": "300 + 0", "broken": "no such words"}
    patches = [write_patch(clone, name, each) for name, each in speeds.items()]
    clone.write("stale.patch", speed_patch(1, old=7))
    flags = (*QUICK[:-2], "--rounds", "8", "--margin", "30%")
    said = clone.assay("compare", "--each", *patches, "stale.patch", *flags, code=4)
    assert "broken has failed, so the others go on" in said
    ranks = {row["arm"]: (row["rank"], row["level_with"]) for row in answer(clone)["ranking"]}
    assert ranks == {"fast": (1, "twin"), "twin": (1, "fast"), "stock": (3, ""), "slow": (4, "")}
    assert {arm["name"] for arm in answer(clone)["arms"]} == {*ranks, "broken", "stale"}
    assert "Cannot be told from" in (clone.results / "summary.md").read_text()


def test_what_each_takes(clone, engine):
    first = engine["commit"]
    for name in ("a/x.patch", "b/x.patch"):
        clone.write(name, speed_patch(len(name)))
    assert sides(clone, "--each", "v1", "a/x.patch", "b/x.patch") == {
        "v1": (first,),
        "a/x": (first, "a/x.patch"),
        "b/x": (first, "b/x.patch"),
    }
    command = (clone.folder / "compare.yaml").read_text().split("#   ")[1].split("\n")[0]
    clone.shell(f"{command} --dry-run")
    assert (clone.folder / "compare.yaml").read_text().count("/x.patch\n") >= 2
    assert list(sides(clone, "--each", "--baseline", "v1", "main", "a/x.patch")) == [
        "v1",
        "main",
        "x",
    ]
    for words, problem in (
        (("v1", "main"), "--baseline"),
        ((), "takes patch files"),
        (("a/x.patch", "a/x.patch"), "twice"),
        (("a/x.patch", "y.patch"), "there is no patch file y.patch"),
    ):
        assert problem in clone.assay("compare", "--each", *words, code=2)


def test_merged_machines_keep_their_own_rows(clone):
    patch = write_patch(clone, "slow", 20000)
    for label, names in (("one", "stock,slow"), ("two", "a,b")):
        clone.assay("compare", patch, *QUICK, "--label", label, "--names", names)
        shutil.copy(clone.results / "summary.json", clone.folder / f"{label}.json")
    table = clone.assay("merge", "one.json", ".", "--names", "laptop,*server*")
    for name, file in (("laptop", "one.json"), (r"\*server\*", "two.json")):
        rows = json.loads((clone.folder / file).read_text())["comparisons"]
        (ratio,) = (row["ratio"] for row in rows if row["metric"] == "throughput")
        (line,) = (each for each in table.splitlines() if name in each and "worse" in each)
        assert f"| {ratio:.3f} " in line
    assert "the same results" in clone.assay("merge", "two.json", "results", code=2)
    assert "have everyone run" in clone.assay("merge", "one.json", STORED, code=2)


def test_merge_knows_candidates_in_any_order_and_shows_each_machines_flags(clone):
    patches = [write_patch(clone, name, each) for name, each in (("a", 300), ("b", 9000))]
    clone.assay("compare", "--each", *patches, *QUICK)
    shutil.copy(clone.results / "summary.json", clone.folder / "one.json")
    flags = ("-b", "2048", "--env", f"CACHE={clone.folder}", "-D", "ENGINE_TURBO=OFF")
    clone.assay("compare", "--each", *reversed(patches), *QUICK, *flags, "--names", "s,x,y")
    shown = "-b 2048 CACHE=... -DENGINE_TURBO=OFF"
    assert shown in (clone.results / "summary.md").read_text()
    assert str(clone.folder) not in (clone.results / "summary.json").read_text()
    lines = clone.assay("merge", "one.json", ".", "--names", "one,two").splitlines()
    assert sum(shown in line for line in lines) == 1
    assert sum("| b against stock" in line and "worse" in line for line in lines) == 2


@pytest.mark.parametrize(
    ("content", "problem"),
    [("", "is not a summary"), ("[]", "is not a summary"), ('{"format": 99}', "upgrade")],
)
def test_merge_refuses_other_files(lab, content, problem):
    assert problem in lab.assay("merge", lab.write("a.json", content), code=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_stored_summary_of_format_1_opens_however_it_was_saved(lab, encoding):
    """Never edit the stored file to pass this."""
    saved = lab.write("a.json", STORED.read_text().replace("\n", "\r\n").encode(encoding))
    assert for_scripts.read(saved).model_dump(mode="json", exclude_unset=True) == json.loads(
        STORED.read_text()
    )
