"""Bad studies get one message with a place; ordinary ones are read as meant."""

import json
import re
import shutil

import pytest

from lab import ASSAY, ROOT, shell
from llama_assay.errors import InputError
from llama_assay.llamacpp.scan.references import read_model_list
from llama_assay.stages.output import ByLogits
from llama_assay.store.results import Results
from llama_assay.study.load import load_study
from llama_assay.study.traces.formats import rows
from llama_assay.text import read_text
from llama_assay.workflow.planner import plan_file, study_schema

GOOD = """\
sources:
  llama: {git: ., commit: 1234567890123456789012345678901234567e10}
builds:
  stock: {source: llama, cmake: {GGML_LLAMAFILE: OFF, VERSION: 1.10, MODE: 010}}
models:
  tiny: {path: tiny.gguf}
experiments:
  mine:
    model: tiny
    margin: 2 %
    arms:
      stock: {build: stock}
      other: {build: stock, args: [-fa, off], env: {SWITCH: no}}
"""


def plan(lab, text):
    lab.write("tiny.gguf", "weights")
    lab.write("study.yaml", text)
    return lab.plan()


@pytest.mark.parametrize("spaces", ["  mine:", "model: "])
def test_a_no_break_space_is_named(lab, spaces):
    with pytest.raises(InputError, match=r"study.yaml:[89]: has a no-break space"):
        plan(lab, GOOD.replace(spaces, spaces.replace(" ", "\xa0")))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_trace_a_list_and_a_corpus_as_people_save_them(lab, encoding, end):
    def saved(text):
        return lab.write("mes données", text.replace("\n", end).encode(encoding))

    assert list(rows(saved('{"prompt": "é", "generate": 2}\n\n' * 2), True))[1].prompt == "é"
    assert read_model_list(saved("# mine\nà b.gguf \n")) == (str(lab.folder / "à b.gguf"),)
    assert read_text(saved("é\nb\n"), "corpus") == "é\nb\n"


def test_what_yaml_would_retype_is_read_as_written(lab):
    found = plan(lab, GOOD)
    (build,), (experiment,) = found.builds, found.experiments
    assert build.commit == "1234567890123456789012345678901234567e10"
    assert build.options == {"GGML_LLAMAFILE": "OFF", "VERSION": "1.10", "MODE": "010"}
    assert experiment.arms[1].launch.args == ("-fa", "off")
    assert experiment.arms[1].launch.env == (("SWITCH", "no"),)
    assert experiment.margin == 0.02


@pytest.mark.parametrize(
    "saved", [GOOD.replace("\n", "\r\n"), "\ufeff" + GOOD, GOOD.encode("utf-16")]
)
def test_line_ends_and_encodings_change_nothing(lab, saved):
    assert plan(lab, saved) == plan(lab, GOOD)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("margin:", "margn:", ":10: experiments.mine.margn: unknown key; did you mean 'margin'?"),
        ("2 %", "2", ":10: experiments.mine.margin: a percentage needs its %"),
        ("2 %", "2,5%", "decimal point"),
        ("other:", '"stock\\u200b":', "'stock\\u200b' looks the same as 'stock'"),
        ("other:", "stock\xa0:", "'stock\\xa0' looks the same as 'stock'"),
        (
            "other:",
            "stock:",
            ":13: experiments.mine.arms.stock: duplicate key; it is also on line 12",
        ),
        (
            "{build: stock}",
            "{build: stok}",
            ":12: experiments.mine.arms.stock.build: no build is named 'stok'; did",
        ),
        ("{build: stock}", "{}", ":12: experiments.mine.arms.stock: needs 'build'"),
        ("model: tiny", "model: tin", ":9: experiments.mine.model: no model is named 'tin'"),
        ("tiny.gguf", "gone.gguf", ":6: models.tiny.path: cannot read"),
        ("{path: tiny.gguf}", "{from: tiny, quantize: Q4_0}", "made from itself"),
        ("{path: tiny.gguf}", "{url: 'https://example.invalid/m'}", "a url needs its sha256"),
        ("{path: tiny.gguf}", "{path: a, hf: a/b}", "needs exactly one of"),
        (
            "source: llama,",
            "patches: [gone.patch],",
            ":4: builds.stock.patches[0]: cannot read the patch",
        ),
        ("source: llama,", "compiler: gcc-0,", "no working compiler 'gcc-0'"),
        ("git: .", "git: gone", ":2: sources.llama.git: there is no folder"),
        (GOOD, "# nothing yet", "study.yaml is empty"),
        ("    margin", "\tmargin", "indent with spaces"),
        ("margin: 2 %", "rounds: 0", "neither auto nor a whole number"),
        ("margin: 2 %", "threads: many", "expected a whole number, found 'many'"),
        ("margin: 2 %", "driver: bnch", "no driver is named 'bnch'; did you mean 'bench'"),
        ("margin: 2 %", "cpus: 4096", "does not let us use CPU 4096"),
        ("margin: 2 %", "gate: [{metric: thruput, uplift: 0%}]", "did you mean 'throughput'?"),
        ("margin: 2 %", "gate: [{metric: throughput}]", "a check needs a limit"),
        ("margin: 2 %", "gate: [{metric: throughput, min: 12 ms}]", "is in tokens/s, not ms"),
        ("margin: 2 %", "compare: [{arm: other, baseline: other}]", "with itself"),
        ("margin: 2 %", "args: [-fa, on]", "-fa is set twice"),
        ("margin: 2 %", "args: &a [*a]", "does an alias refer to itself?"),
        ("margin: 2 %", "expect: {enters: sme3}", "no kernel family is named 'sme3'; did you"),
        ("margin: 2 %", "expect: {enters: {decoding: sme2}}", "did you mean 'decode'?"),
        ("margin: 2 %", "expect: {dies_on: sme}", "no emulated CPU is named 'sme'"),
        ("margin: 2 %", "emulate: [sme]", "no emulator is named 'sme'"),
        ("model: tiny", "model: tiny\n    emulate: sme", "an emulated run is never timed"),
        ("source: llama,", "toolchain: tiny.gguf,", "only an experiment with emulate runs it"),
        ("source: llama,", "path: .,", "'cmake' does not go with 'path'"),
        ("margin: 2 %", "workloads: {w: {prompt: 1, rate: 2/s}}", "belongs to driver: server"),
        ("margin: 2 %", "workloads: {w: {prompt: {min: 9, max: 1}}}", "w.prompt: needs min and"),
        ("margin: 2 %", "workloads: {w: {prompt: 1, rate: 2/week}}", "write it like 2/s"),
        ("margin: 2 %", "driver: server\n    args: [--host, x]", "to a free port on loopback"),
        ("-fa, off", "-tb, 2", "use driver: completion"),
        ("-fa, off", "-t, '1,2'", "make arms of them with sweep"),
        ("-fa, off", "-r, 5", "-r is set by rounds"),
        ("-fa, off", "{model}", 'put quotes around "{model}"'),
        ("-fa, off", "'{study}/gone.txt'", "gone.txt: No such file"),
    ],
)
def test_one_message_with_its_place(lab, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        plan(lab, GOOD.replace(old, new))


def test_bad_input_starts_no_job_by_either_command(lab):
    lab.write("study.yaml", GOOD.replace("margin", "margn"))
    for said in (lab.run(code=2), lab.snakemake(code=2)):
        assert said.count("unknown key; did you mean 'margin'?") == 1
    assert "No such file" in lab.call(*ASSAY, "run", "absent.yaml", code=2)
    assert not (lab.results / "store").exists()


def test_an_experiments_fields_are_the_defaults_of_its_arms(lab):
    arms = {"a": None, "b": {"threads": 1, "args": ["own"], "env": {"B": "own", "C": None}}}
    defaults = {"threads": 2, "args": ["first"], "env": {"A": 1, "B": 2, "C": 3}}
    lab.study(experiments={"e": shell("echo {threads}", arms, **defaults)})
    a, b = (arm.launch for arm in lab.plan().timed[0].arms)
    assert (a.threads, a.args, dict(a.env)) == (2, ("first",), {"A": "1", "B": "2", "C": "3"})
    assert (b.threads, b.args, dict(b.env)) == (1, ("first", "own"), {"A": "1", "B": "own"})


def test_keys_hold_content_and_neither_names_nor_paths(lab):
    def keys(name, file, job="job", data="data"):
        lab.write(file, job)
        lab.write("data/weights", data)
        experiment = shell(f"cat '{{study}}/{file}' | wc", {name: {}, "other": {}}, inputs=["data"])
        lab.study(experiments={name: experiment})
        return lab.refs()

    first = keys("one", "job.txt")
    assert keys("two", "sub/another name.txt") == first
    assert keys("one", "job.txt", job="edited") != first
    assert keys("one", "job.txt", data="edited") != first


def test_a_folder_is_hashed_through_its_links_and_without_our_results(lab):
    lab.study(experiments={"e": shell("cat {study}/*.txt {study}/sub/ {study}/sub/p*", inputs=".")})
    elsewhere = lab.write("../elsewhere/weights", "one")
    (lab.folder / "sub").symlink_to(elsewhere.parent)
    (elsewhere.parent / "circle").symlink_to(lab.folder)
    first = lab.refs()
    assert lab.plan().timed[0].arms[0].launch.command[-1] == (
        "cat {study}/*.txt {study#1}/ {study#2}/p*"
    )
    lab.write("results/report.md", "new")
    assert lab.refs() == first
    elsewhere.write_text("two")
    assert lab.refs() != first


def test_an_arm_with_another_build_and_model_is_held_against_the_first_build(lab):
    lab.write("other.gguf", "other weights")
    more = "  other: {path: other.gguf}\nexperiments:"
    text = GOOD.replace("experiments:", more).replace("env: {SWITCH: no}", "model: other")
    found = plan(lab, text)
    stock, other = found.experiments[0].arms
    baseline = found.by_ref[other.plan_of(ByLogits).check].recipe.baseline
    assert (baseline.args, baseline.model) == (stock.launch.args, other.launch.model)


def test_a_gate_on_swept_arms_leaves_the_baselines_own_settings_alone(lab):
    gate = {"metric": "speed", "uplift": "0%"}
    lab.study(experiments={"e": shell("{threads}", sweep={"threads": [1, 2]}, gate=gate)})
    pairs = [(c.quantity.arm, c.quantity.baseline) for c in lab.plan().timed[0].checks]
    assert pairs == [(2, 0), (3, 1)]


def test_twin_experiments_need_labels(lab):
    lab.study(experiments={"one": shell("true"), "two": shell("true")})
    with pytest.raises(InputError, match="is 'one' under another name"):
        lab.plan()
    lab.study(experiments={"one": shell("true"), "two": shell("true", label="again")})
    assert len(lab.refs()) == 2


def test_a_patch_to_the_defaults_is_sent_to_the_completion_driver(lab):
    lab.write("p.patch", "--- a/common/arg.cpp\n+++ b/common/arg.cpp\n@@ -1 +1 @@\n-a\n+b\n")
    text = GOOD.replace("source: llama,", "patches: p.patch,")
    assert "use driver: completion" in plan(lab, text).experiments[0].warnings[0]
    assert not plan(lab, text.replace("margin: 2 %", "driver: completion")).experiments[0].warnings


@pytest.mark.parametrize(
    "name", sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("config/**/*.yaml"))
)
def test_shipped_studies_plan(name, tmp_path):
    """Those that leave a revision to their user get one. The emulated one has its own tests."""
    shutil.copytree(ROOT / "config", tmp_path / "config")
    text = (study := tmp_path / name).read_text()
    study.write_text(text.replace("revision: main", f"revision: {'a' * 40}"))
    if "emulators:" in text:
        assert load_study(study)[0].experiments
    else:
        assert plan_file(study, Results(tmp_path / "results")).jobs


def test_the_shipped_schema_is_current():
    """If not: make schema."""
    assert json.loads((ROOT / "config" / "study.schema.json").read_text()) == study_schema()
