"""Whether changed code ran, with the real compilers and their counters on the miniature engine."""

import shutil

import pytest

from lab import SPEED, QuickLab, git
from llama_assay.stages.counted import hunks
from llama_assay.stages.counted.evidence import Change, Counted, ReachEvidence, assess

RAN, MISSED, ABSENT, NO_CODE = "ran", "never ran", "not compiled here", "no code"
ROW = ("kernels.c", "WORK(n + 2); }", "WORK(n + 4); }")
UNUSED = ("kernels.c", "WORK(n + 3); }", "WORK(n + 5); }")
SPEEDY = ("speed.c", "base = 100;", "base = 200;")
ELSEWHERE = ("gpu.cu", "", "int kernel(void) { return 1; }\n")
CHANGES = {
    "hot": [ROW],
    "cold": [UNUSED],
    "both": [SPEEDY, UNUSED],
    "branch": [
        ("speed.c", "100;\n", "100;\n    if (base == BONUS - 1) {\n        base = 7;\n    }\n")
    ],
    "half": [
        (
            "speed.c",
            "100;\n",
            "100;\n    base *= 2;\n    if (base == 7) {\n        base = 8;\n    }\n",
        )
    ],
    "dead": [("speed.c", "100;\n", "100;\n    if (0) {\n        base = 7;\n    }\n")],
    "flag": [
        (
            "speed.c",
            "100;\n",
            "100;\n    int f = base == 7;\n    if (f ||\n base == 8) {\n return 1;\n    }\n",
        )
    ],
    "one line": [("speed.c", "100;\n", "100;\n    if (base == 7) { return 1; }\n")],
    "another CPU": [
        ("speed.c", "100;\n", "100;\n    #ifdef OTHER_CPU\n    base = 7;\n    #endif\n")
    ],
    "assertion": [
        ("speed.c", "100;\n", "101;\n    if (base == BONUS - 1) {\n        abort();\n    }\n"),
        ("speed.c", "#include <tuning.h>", "#include <tuning.h>\n#include <stdlib.h>"),
    ],
    "switched off": [("speed.c", "base *= 2;", "base *= 3;")],
    "another back end": [ELSEWHERE],
    "two back ends": [SPEEDY, ELSEWHERE],
    "comment": [("speed.c", "100;", "100; /* A hundred. */"), ("README.md", "", "Words.\n")],
    "error path": [
        ("speed.c", "#include <tuning.h>", "#include <tuning.h>\n#include <stdio.h>"),
        (
            "speed.c",
            "100;\n",
            '101;\n    if (base == BONUS - 1) {\n        perror("no");\n        return 0;\n    }\n',
        ),
    ],
    "unused": [
        (
            "speed.c",
            "100;\n",
            "100;\n    (void) base;\n    if (base == 7) {\n        base = 8;\n    }\n",
        )
    ],
    "else of another CPU": [
        (
            "speed.c",
            "    int base = 100;\n",
            "#if 1\n    int base = 100;\n#else\n    arm();\n#endif\n",
        )
    ],
    "before a blank line": [("kernels.c", "    kernel_local(n + 1);\n", "\n")],
    "header": [("include/tuning.h", "BONUS 0", "BONUS 1")],
}


@pytest.fixture(scope="module", params=["gcc", "clang"])
def ran(request, tmp_path_factory, engine):
    if not shutil.which(request.param):
        pytest.skip(f"needs {request.param}")
    lab = QuickLab(tmp_path_factory.mktemp("reach") / "my study")
    clone = shutil.copytree(engine["git"], lab.folder.parent / "clone")
    for name, edits in CHANGES.items():
        for file, old, new in edits:
            text = (clone / file).read_text() if old else ""
            assert old in text
            (clone / file).write_text(text.replace(old, new, 1))
        git(clone, "add", ".")
        lab.write(f"{name}.patch", git(clone, "diff", "--cached"))
        git(clone, "reset", "--hard")
    lab.engine, lab.compiler = engine, request.param
    study(lab, CHANGES, gate={"metric": "speed", "min_ratio": 0.5})
    lab.run(code=3)
    lab.hunks, lab.decisions = lab.table("reach"), lab.table("decisions")
    return lab


def study(lab, names, **more):
    builds = {"stock": {}} | {name: {"patches": [f"{name}.patch"]} for name in names}
    builds = {name: build | {"compiler": lab.compiler} for name, build in builds.items()}
    experiment = {"driver": "command", "command": ["{build}/engine"], "metrics": SPEED}
    experiment |= {"arms": {name: {"build": name} for name in builds}, "rounds": 6, "reach": True}
    lab.study(sources={"e": lab.engine}, builds=builds, experiments={"e": experiment | more})


@pytest.mark.parametrize(
    ("arm", "statuses", "kept"),
    [
        ("hot", [RAN], True),
        ("cold", [MISSED], False),
        ("both", [MISSED, RAN], False),
        ("branch", [MISSED], False),
        ("half", [RAN], False),
        ("error path", [RAN], True),
        ("dead", [MISSED], False),
        ("flag", [MISSED], False),
        ("one line", [MISSED], False),
        ("another CPU", [ABSENT], False),
        ("assertion", [RAN], True),
        ("switched off", [ABSENT], False),
        ("another back end", [ABSENT], False),
        ("two back ends", [ABSENT, RAN], True),
        ("comment", [NO_CODE, NO_CODE], True),
        ("header", [RAN], True),
        ("unused", [MISSED], False),
        ("else of another CPU", [ABSENT], False),
        ("before a blank line", [RAN], True),
    ],
)
def test_each_hunk_has_its_status(ran, arm, statuses, kept):
    assert [row["status"] for row in ran.hunks if row["arm"] == arm] == statuses
    (decision,) = (row["decision"] for row in ran.decisions if row["candidate"] == arm)
    assert decision == ("KEEP_CANDIDATE" if kept else "UNDETERMINED")


@pytest.mark.parametrize(
    ("arm", "more", "code", "words"),
    [
        ("hot", {}, 0, "your change ran: 1 of 1 hunk"),
        ("half", {}, 0, "these changed lines did not run, and are unchecked: speed.c:9"),
        ("half", {}, 0, "some changed code of half never ran, and is unchecked"),
        ("cold", {}, 3, "your change never ran: 0 of 1 hunk. Never ran: kernels.c:10"),
        ("cold", {}, 3, "To accept that, give --allow-unreached"),
        ("cold", {"allow_unreached": True}, 0, "(the study allows that)"),
        ("both", {}, 0, "your change ran: 1 of 2 hunks"),
        ("another back end", {}, 3, "your change was not compiled here: 0 of 1 hunk ran"),
        ("comment", {}, 0, "your change has no code to run"),
    ],
)
def test_without_a_gate_only_a_change_that_never_ran_is_undetermined(ran, arm, more, code, words):
    study(ran, [arm], **more)
    assert words in ran.run(code=code)
    assert words in ran.report()


def test_the_compiler_names_a_hunks_function(ran):
    assert [row["function"] for row in ran.hunks if row["arm"] == "hot"] == ["kernel_row"]


def test_a_statement_that_was_taken_out_of_a_block_counts_with_that_block():
    code = hunks.code_lines("void f() {\n    if (rare) {\n        a();\n    }\n    c();\n}\n")
    hunk = hunks.Hunk("f.c", "f", 1, 6, (), {4: "        b();\n"})
    for count, expected in ((0, MISSED), (2, RAN)):
        assert hunks.status(hunk, code, {2: 9, 3: count, 5: 9}, lambda: range(7), [])[0] == expected


def test_a_macro_is_found_through_those_that_use_it():
    code = hunks.code_lines(
        "#define A 4\n#define B(x) \\\n  (x * A)\n#define C B(2)\n#define D 1\n"
    )
    assert hunks.aliases("A", code) == {"A", "B", "C"}


def test_a_hunk_is_in_the_function_that_starts_in_its_context():
    diff = "--- a/a.c\n+++ b/a.c\n@@ -9,3 +9,3 @@ int before(void) {\n }\n"
    (hunk,) = hunks.read_hunks(diff + " int ours(int x) {\n-    return 1;\n+    return 2;\n")
    assert hunk.function == "int ours(int x) {"


TABLES = """\
static const struct traits table[] = {
    [GGML_TYPE_Q4_0] = {
        .dot = dot_q4,
        .rows = 1,
    },
    [GGML_TYPE_Q5_K] = {
        .dot = dot_q5,
        .rows = 1,
    },
};
static const int costs[] = {
    1, 2, 3,
};
static const kernel_t by_size[] = {
    dot_q4,
    dot_q6,
};
void use(int n) {
    table[n].dot(costs[n], by_size[n]);
    if (n > 9) {
        slow(n);
    }
}
"""


def status_of(line, old="old\n", types=("q4_0",), **phases):
    """Line 19 uses every table, and of the three functions only dot_q5 never runs."""
    code = hunks.code_lines(TABLES)
    diff = f"--- a/a.c\n+++ b/a.c\n@@ -{line} +{line} @@\n-{old}+{code[line]}\n"
    functions = [hunks.Function(f"dot_q{n}", "dots.c", n, n) for n in (4, 5, 6)]
    counts = {"whole": {19: 5, 20: 5, 21: 2}} | phases
    counts = {name: {"a.c": own, "dots.c": {4: 1, 5: 0, 6: 1}} for name, own in counts.items()}
    for counted in [counts["loading"]] if "loading" in counts else ():
        del counted["dots.c"]
    evidence = ReachEvidence(
        change=Change(diff=diff, compiled={"a.c"}, functions=functions),
        counted=Counted(types=types, **counts),
        files={"a.c": code},
    )
    (found,) = assess(evidence.change, evidence.counted, evidence)
    return found.status


@pytest.mark.parametrize(
    ("line", "types", "expected"),
    [
        (3, ["q4_0"], RAN),
        (4, ["q4_0"], RAN),
        (3, ["q8_0"], MISSED),
        (7, ["q4_0"], MISSED),
        (8, ["q4_0"], MISSED),
        (8, ["q5_K"], MISSED),
        (12, None, "cannot be counted"),
        (15, None, "cannot be counted"),
        (16, None, RAN),
    ],
)
def test_a_row_of_a_table_has_not_run_because_another_has(line, types, expected):
    assert status_of(line, types=types) == expected


def test_a_line_has_run_if_it_was_timed_and_checked():
    assert status_of(21) == RAN
    assert status_of(21, loading={21: 1}, checked={20: 1, 21: 1}) == RAN
    assert status_of(21, loading={21: 2}) == "ran while loading"
    assert status_of(21, checked={20: 1, 21: 0}) == "ran unchecked"
    assert status_of(21, whole={20: 5, 21: 0}, checked={20: 1, 21: 1}) == MISSED
