"""Which planted faults pass, and which honest changes are refused. For x86-64 with AVX2.

Usage: mutations.py ours | cases | experts | compiler | upstream, and then any pattern for names.

All changes of mutations.yaml, or of the file that MUTATIONS names, are compiled into one build, and
a variable switches one on. vulkan.yaml has faults for a GPU.
No change gets a flag, and reach is off, so only output can tell.
`cases` runs the cases that each change's own lines choose, for as long as if they had all run.
`ours` then gives those that pass to the check on a model, with the exit code from the judge.
`experts` gives the honest changes to a real mixture of experts, where rounding can choose another.
`compiler` holds a build by clang against the usual one, and `upstream` runs test-backend-ops.
"""

import contextlib
import difflib
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import yaml

import bed
from llama_assay.plan.context import Context
from llama_assay.plan.planned import Plan
from llama_assay.stages.cases.run import find
from llama_assay.stages.counted.counters import before_any_run
from llama_assay.stages.counted.hunks import read_hunks
from llama_assay.store.manifest import Draft
from llama_assay.store.results import Results
from llama_assay.system.log import JobLog
from llama_assay.verdicts.cases import finding, gravity
from llama_assay.verdicts.judge import answer
from llama_assay.workflow.analysis import analyse

_FILE = Path(os.environ.get("MUTATIONS") or Path(__file__).with_suffix(".yaml"))
_LISTED = yaml.safe_load(_FILE.read_text())
FAULTS = {name: change for kind in _LISTED["faults"].values() for name, change in kind.items()}
CHANGES = FAULTS | _LISTED.get("honest", {})
EDITS = {name: each if isinstance(each, list) else [each] for name, each in CHANGES.items()}
NUMBERS = {name: number for number, name in enumerate(CHANGES, 1)}
# Those of `llama-assay compare`.
BOTH = {"decode": {"generate": 32}, "prefill": {"prompt": 128}}
RUNS = {"plain": {}, "no-flash": {"args": ["-fa", "off"]}, "q8_0": {"model": "smol-q8_0"}}
CASE_SECONDS = _LISTED.get("seconds", 5)
BUILT = {"cmake": _LISTED.get("cmake", {})}
NO_MODELS = {"sources": bed.STUDY["sources"]}
SWITCH = """
#ifndef HALF
#include <stdlib.h>
#include "ggml.h"
#define HALF(x) ggml_fp16_to_fp32(ggml_fp32_to_fp16(x))
#define BRAIN(x) ggml_bf16_to_fp32(ggml_fp32_to_bf16(x))
static int mutant_number;
__attribute__((constructor)) static void read_mutant(void) {
    mutant_number = getenv("MUTANT") ? atoi(getenv("MUTANT")) : 0;
}
#endif
"""
SHADERS_SWITCH = """
#ifndef HAS_MUTANT
#define HAS_MUTANT
layout(constant_id = 99) const int mutant_number = 0;
#endif
"""
# The small cases, in the types of our models. All cases would take minutes for each fault.
FILTERS = {
    "MUL_MAT": "type_a=(q4_0|q5_0|q8_0|f16),type_b=f32,m=16,.*k=256",
    "FLASH_ATTN_EXT": r"hsk=64,hsv=64,nh=4,nr23=\[1,1\].*max_bias=0.0.*type_K=(f16|q8_0)",
    "ROPE": r"type=f32,ne_a=\[(128,32|64,8),2,1\]",
    "SOFT_MAX": r"ne=\[1[56],",
    "RMS_NORM.*": r"\[64,",
    "SET_ROWS": "f16",
}


def patch(repository):
    diff = []
    every = [("", edit) for edit in _LISTED.get("always", ())]
    every += [(name, edit) for name, edits in EDITS.items() for edit in edits]
    for file in sorted({edit["file"] for _, edit in every}):
        show = ["git", "-C", repository, "show", f"{bed.PIN}:{file}"]
        text = before = subprocess.check_output(show, text=True)
        for name, change in every:
            if change["file"] == file:
                start = text.index(change["at"], text.index(change["in"]))
                new = re.sub(r"\bON\b", f"(mutant_number == {NUMBERS.get(name)})", change["put"])
                text = text[:start] + text[start:].replace(
                    change["at"], new.replace("$0", change["at"]), 1
                )
        if file.endswith((".comp", ".glsl")):
            text = re.sub(r"(#version .*\n)?", lambda line: line[0] + SHADERS_SWITCH, text, count=1)
        else:
            text = re.sub(r"(?m)^#include .*\n", lambda line: line[0] + SWITCH, text, count=1)
        sides = (side.splitlines(keepends=True) for side in (before, text))
        diff += difflib.unified_diff(*sides, f"a/{file}", f"b/{file}")
    return "".join(diff)


def run(folder, builds, experiments, sections=bed.STUDY):
    study = sections | {"builds": {"stock": BUILT, **builds}, "experiments": experiments}
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    env = os.environ | {"LLAMA_ASSAY_LABEL": "", "LLAMA_ASSAY_STORE": str(bed.ROOT / "results")}
    command = [sys.executable, "-m", "llama_assay", "run", "study.yaml"]
    subprocess.run(command, cwd=folder, env=env, stdout=sys.stderr, check=False)
    return bed.tables(folder)


def experiment(settings, arms, **more):
    usual = {"model": "smol-q4_0", "workloads": BOTH, "dispatch": False, "threads": 2}
    return (
        usual | {"timed": False} | settings | more | {"arms": {"stock": {"build": "stock"}, **arms}}
    )


def mutated(folder):
    source = bed.artifact(run(folder, {}, {}, NO_MODELS), "source", "llama", folder)
    (folder / "mutants.patch").write_text(patch(source / "repository.git"))
    return BUILT | {"patches": ["mutants.patch"]}


def by_output(tables):
    """An arm passes if no row of its check holds it back."""
    rows = tables["outputs"].reindex(
        columns=["arm", "output", "precision", "operation", "error", "kl_divergence"]
    )
    rows["finding"] = rows.output
    rows["rank"] = rows.finding.map({"wrong": 0, "approximate": 1, "unchecked": 2, "same": 3})
    rows["most_kl"] = rows.groupby("arm").kl_divergence.transform("max")
    worst = rows.sort_values(["rank", "error"], ascending=[True, False]).groupby("arm").head(1)
    found = worst.set_index("arm")[["finding", "error", "most_kl", "operation"]]
    found.operation = found.operation.map(lambda text: str(text)[:56], na_action="ignore")
    return found.assign(passes=found.finding == "same")


def exit_codes(folder):
    """As if each arm were the only one."""
    with contextlib.chdir(folder):
        judgements = analyse(Plan.read(Results().plan), Results()).judgements

    def codes(gated):
        alone = {arm: {arm: replace(each, gated=gated)} for arm, each in judgements.items()}
        return {arm: answer(arms, ()).exit_code for arm, arms in alone.items()}

    return pd.DataFrame({"exit": codes(False), "with a gate": codes(True)})


def own_lines(evidence, name):
    """As if the other changes were not there."""
    diff = "".join(
        f"--- a/{file}\n+++ b/{file}\n@@ -{number - 1},0 +{number} @@\n+{line}\n"
        for file, code in evidence.files.items()
        for number, line in enumerate(code)
        if f"(mutant_number == {NUMBERS[name]})" in line
    )
    change = evidence.change
    kernels_of = {
        own.place: change.kernels_of[whole.place]
        for own in read_hunks(diff)
        for whole in read_hunks(change.diff)
        if whole.place in change.kernels_of and whole.file == own.file and own.line in whole.added
    }
    change = change.model_copy(update={"diff": diff, "kernels_of": kernels_of})
    return evidence.model_copy(update={"change": change})


def by_cases(folder, names):
    arms = {"stock": {"build": "stock"}, "mutants": {"build": "mutants"}}
    once = {"driver": "ops", "arms": arms, "cases": {"budget": 1}, "timed": False}
    run(folder, {"mutants": mutated(folder)}, {"cases": once}, NO_MODELS)
    with contextlib.chdir(folder):
        results, plan = Results(Results().root.absolute()), Plan.read(Results().plan)
    (recipe,) = (job.recipe for job in plan.jobs if job.ref.stage == "cases")
    rows = {}
    for name in (name for name in names if EDITS[name][0]["file"].startswith("ggml/")):
        (scratch := folder / "cases" / str(NUMBERS[name])).mkdir(parents=True)
        log = JobLog(scratch / "log.txt", name)
        context = Context(results, plan.built, log, Draft(scratch, scratch, scratch, []), 2)
        side = recipe.sides[1].model_copy(update={"env": (("MUTANT", str(NUMBERS[name])),)})
        changes = {"sides": (recipe.sides[0], side), "budget": CASE_SECONDS}
        own = recipe.model_copy(update=changes | {"label": os.environ.get("LLAMA_ASSAY_LABEL", "")})
        found = find(own, own_lines(before_any_run(recipe.counted, context), name), context)
        if found.problem:
            sys.exit(found.problem)
        worst = max(found.examples, key=lambda each: gravity(finding(each.trial)), default=None)
        rows[name] = {
            "finding": finding(worst.trial) if worst else "same",
            "cases": sum(tally.cases for tally in found.tallies if tally.reaching),
            "failed": sum(tally.failed for tally in found.tallies),
            "example": f"{worst.case}: {worst.seen}"[:200] if worst else "",
        }
        print(name, *rows[name].values(), sep=" | ", file=sys.stderr)
    found = pd.DataFrame.from_dict(rows, orient="index")
    return found.assign(passes=found.finding.isin(("same", "corrected")))


def checked(folder, names):
    cased = by_cases(folder, names)
    found = cased[~cased.passes].rename(columns={"example": "operation"})
    arms = {
        name: {"build": "mutants", "env": {"MUTANT": NUMBERS[name]}}
        for name in names
        if name not in found.index
    }
    tables = run(folder, {"mutants": mutated(folder)}, {"plain": experiment({}, arms, reach=False)})
    on_a_model = by_output(tables).join(exit_codes(folder)).assign(by="model")
    return pd.concat([found.assign(by="cases"), on_a_model])


def on_experts(folder, names):
    (name,) = (name for name in bed.LARGER if "granite" in name)
    honest = (each for each in names if each not in FAULTS)
    arms = {each: {"build": "mutants", "env": {"MUTANT": NUMBERS[each]}} for each in honest}
    work = {"model": name, "workloads": {"decode": {"generate": 16}}}
    experiments = {"experts": experiment(work, arms, reach=False)}
    sections = NO_MODELS | {"models": bed.LARGER[name]}
    tables = run(folder, {"mutants": mutated(folder)}, experiments, sections)
    limits = tables["outputs"].groupby("arm").tolerance.max()
    return by_output(tables).join(exit_codes(folder)).join(limits)


def compiler(folder):
    quick = str(bed.ROOT / "config" / "studies" / "quick-build.cmake")
    options = {"CMAKE_CXX_FLAGS_RELEASE": "-O0 -DNDEBUG", "CMAKE_PROJECT_ggml_INCLUDE": quick}
    clang = {"compiler": "clang", "cmake": options}
    arms = {name: {f"clang, {name}": {"build": "clang"}} for name in ("plain", "no-flash", "q8_0")}
    experiments = {name: experiment(RUNS[name], arm) for name, arm in arms.items()}
    return by_output(run(folder, {"clang": clang}, experiments))


def upstream(folder, names):
    tests = {"targets": ["test-backend-ops"]}
    tables = run(folder, {"tests": mutated(folder) | tests}, {})
    program = bed.artifact(tables, "build", "tests", folder) / "bin" / "test-backend-ops"

    def passes(op, number):
        command = [program, "-b", "CPU", "-o", op, "-p", FILTERS.get(op, ".")]
        done = subprocess.run(command, env={"MUTANT": str(number)}, capture_output=True)
        print(op, number, re.findall(rb"\d+/\d+ tests passed", done.stdout), file=sys.stderr)
        return done.returncode == 0

    ops = {name: EDITS[name][0].get("op") for name in names if name in FAULTS}
    assert all(passes(op, 0) for op in set(ops.values()) - {None}), "it fails with no fault"
    # It tests ggml alone, and so no fault in llama.cpp's own code.
    found = {name: not op or passes(op, NUMBERS[name]) for name, op in ops.items()}
    return pd.DataFrame({"passes": found})


def main(folder, who, pattern=""):
    names = [name for name in CHANGES if re.search(pattern, name)]
    if who == "compiler":
        found = compiler(folder)
    elif who == "upstream":
        found = upstream(folder, names)
    elif who == "experts":
        found = on_experts(folder, names)
    elif who == "cases":
        found = by_cases(folder, names)
    else:
        found = checked(folder, names)
    for title, rows in found.groupby(found.index.isin(FAULTS)):
        print(rows.to_string(float_format="{:.2g}".format))
        print(
            f"{rows.passes.sum()} of {len(rows)} {'faults' if title else 'honest changes'} pass\n"
        )


if __name__ == "__main__":
    if sys.argv[1:2] not in (["ours"], ["cases"], ["experts"], ["compiler"], ["upstream"]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
