"""The table for a pull request: its lists, its cells, the summary and the exports."""

import json
import re
import subprocess

import pytest

import stand_ins
from lab import ASSAY, QuickLab, shell, speeds
from llama_assay.commands import lists
from llama_assay.errors import InputError
from stand_ins import TIMED

MATRIX = {"model": ["m", "n"], "threads": [1, 2], "prompt": 64, "generate": 16, "depth": [0, 512]}


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1,2", "4"], [1, 2, 4]),
        (["2, 1,2"], [2, 1]),
        (["1-3"], [1, 2, 3]),
        (["1-8*2", "16-48+16"], [1, 2, 4, 8, 16, 32, 48]),
    ],
)
def test_lists_are_spelled_as_in_llama_bench(texts, expected):
    assert lists.numbers(texts, "-t", 1) == expected


@pytest.mark.parametrize("text", ["", "1,", "two", "1.5", "-1", "0", "4-2", "1-9*1", "1-9+0"])
def test_a_bad_list_names_its_flag(text):
    with pytest.raises(InputError, match=r"^-t "):
        lists.numbers([text], "-t", 1)


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """The arm `mine` is twice as fast with the model n at depth."""
    lab = QuickLab(tmp_path_factory.mktemp("table") / "study")
    lab.draws_the_page = True
    arms = {"stock": {}, "mine": {"env": {"FAST_AT_DEPTH": 300}}}
    gate = {"metric": "throughput", "workload": "decode", "min_ratio": 0.9}
    experiment = TIMED | {"matrix": MATRIX, "arms": arms, "gate": gate}
    lab.study(**stand_ins.install(lab, m="100 0", n="300 0"), experiments={"e": experiment})
    lab.said = lab.run()
    return lab


def test_each_cell_is_a_comparison_of_its_own(ran):
    rows = ran.table("comparisons", metric="throughput")
    cells = {(r["model"], r["threads"], r["depth"], r["test"]): r for r in rows}
    assert len(cells) == len(rows) == 16
    for (model, _, depth, _), row in cells.items():
        helped = (model, depth) == ("n", "512")
        assert (row["verdict"], row["output"]) == ("better" if helped else "tie", "same")
        assert float(row["value"]) == pytest.approx(float(row["baseline_value"]) * (1 + helped))
    assert cells["m", "2", "512", "tg16"]["workload"] == "decode m t2 d512"
    assert len(ran.table("gates")) == 8


def test_the_summary_is_short_and_opens_every_report(ran):
    summary = (ran.results / "summary.md").read_text()
    answer = (
        "mine is faster than stock in 4 of 16 tests (+100.0% to +100.0%), and ties with it in 12"
    )
    assert summary.startswith(answer)
    assert len(summary.splitlines()) <= 45
    assert re.search(r"\| Model +\| Threads \| Test +\| t/s stock \| t/s mine \| Speedup", summary)
    assert re.search(r"\| n +\| 2 +\| `tg16@d512` +\| 4\d00.00 +\| 9\d00.00 +\| 2.000 ", summary)
    assert str(ran.folder) not in summary
    assert ran.report().startswith(summary)
    assert ran.said.endswith("llama-assay run study.yaml\n")
    assert answer in ran.said.partition("ready to paste")[2]
    page = (ran.results / "report.html").read_text()
    assert page.index(answer) < page.index("Speed against depth")


def test_the_exports_hold_what_the_tables_do(ran):
    exports = ran.results / "exports"
    lines = list(map(json.loads, (exports / "llama-bench.jsonl").read_text().splitlines()))
    samples = ran.table("samples", metric="throughput")
    assert sorted(line["avg_ts"] for line in lines) == pytest.approx(
        sorted(float(row["value"]) for row in samples)
    )
    assert {line["build_commit"] for line in lines} == {"stock", "mine_"}
    name = "e/decode n t1 d512/mine against stock"
    ratio = json.loads((exports / "bencher.json").read_text())[name]["throughput-ratio"]
    assert ratio == pytest.approx({"value": 2, "lower_value": 2, "upper_value": 2})
    listed = json.loads((exports / "github-action-benchmark.json").read_text())
    assert len({each["name"] for each in listed if each["unit"] and each["value"] > 0}) == 3 * 16


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"model": "m", "args": ["-d", "0,512"]}, "-d takes one number here"),
        ({"model": "m", "args": ["-ub", "16-64*2"]}, "-ub has a list of values"),
        ({"model": "m", "args": ["-d", 8], "matrix": {"depth": 4}}, "-d is set twice"),
        ({"model": "m", "matrix": {"model": ["m"]}}, "is in the matrix too"),
        ({"model": "m", "matrix": {"prompt": [0]}}, "nothing to time"),
        ({"matrix": {"model": ["m", "absent"]}}, "no model is named 'absent'"),
        ({"model": "m", "matrix": {"depth": list(range(300))}}, "more than 512 cells"),
    ],
)
def test_a_mistake_is_refused_before_any_job(lab, more, message):
    lab.study(**stand_ins.install(lab, m="100 0"), experiments={"e": TIMED | more})
    assert message in lab.run(code=2)
    assert not (lab.results / "store").exists()


def test_the_terminal_is_calm_and_may_be_closed(lab):
    lab.study(experiments={"e": shell("echo speed=$SPEED", speeds(a=1, b=2))})
    said = lab.run_with_snakemake()
    assert re.fullmatch(
        r"llama-assay: to measure: a, b, in 1 workload \(e\)\n.*: 1 job in all; roughly .*\n",
        said[said.index("llama-assay run study.yaml\n") :].partition("\n")[2],
    )
    script = '{ "$@" run study.yaml --label 2 2>&1; echo $? > code; } | true'
    subprocess.run(["sh", "-c", script, "sh", *ASSAY], cwd=lab.folder, env=lab.env, check=True)
    assert (lab.folder / "code").read_text() == "0\n"
    assert lab.row("experiments")["label"] == "2"


def test_the_forecast_says_that_it_does_not_know_a_new_model(lab):
    lab.write("m.gguf", "weights")
    lab.study(models={"m": {"path": "m.gguf"}}, experiments={"e": shell("echo speed=1")})
    assert "or longer with a large model" in lab.run_with_snakemake()
    assert "or longer" not in lab.run_with_snakemake("--label", "again")


def test_the_summary_says_why_there_is_no_verdict(lab):
    def summary(code, **more):
        script = "echo speed=$SPEED; echo answer=$SPEED"
        lab.study(experiments={"e": shell(script, speeds(a=1, b=4), **more)})
        lab.run(code=code)
        return (lab.results / "summary.md").read_text()

    assert "default is inconclusive: too few rounds" in summary(0, rounds=2)
    said = summary(1, output={"pattern": r"answer=(\d)"})
    assert said.startswith("Failed: the output of b is wrong.\n")
    assert "no clear result" not in said


def test_a_run_with_nothing_to_do_repeats_the_answer_and_its_exit_code(lab, monkeypatch):
    gate = [{"metric": "speed", "uplift": "3%"}]
    lab.study(experiments={"e": shell("echo speed=$SPEED", speeds(a=10, b=9), gate=gate)})
    first = lab.run(code=1)
    monkeypatch.delattr("llama_assay.workflow.analysis.analyse")
    again = lab.run(code=1)
    assert "b is worse than a" in again
    assert first.endswith(again[again.index("b is worse than a") :])


def test_the_summary_names_the_arm_that_is_inconclusive(lab):
    lab.study(experiments={"e": shell("echo speed=$SPEED", speeds(a=1, b=2, c=3), rounds=2)})
    assert "default is inconclusive for b: too few rounds" in lab.run()


def test_the_summary_says_how_strict_the_gate_was_and_where_it_was_missed(lab):
    gate = [{"metric": "speed", "min_ratio": 0.5}, {"metric": "speed", "uplift": "3%"}]
    lab.study(experiments={"e": shell("echo speed=$SPEED", speeds(a=10, b=9), gate=gate)})
    lab.run(code=1)
    summary = (lab.results / "summary.md").read_text()
    assert "- Limits missed: speed uplift 3% in default.\n- Limits met: speed min" in summary


def test_a_spreadsheet_reads_no_name_as_a_formula(lab):
    names = ["stock", "=1+1", "-fa on", "+repack", "@home", "'=quoted"]
    lab.study(experiments={"e": shell("echo speed=1", {name: {} for name in names}, rounds=1)})
    lab.run()
    assert [row["arm"] for row in lab.table("cells", metric="speed")] == [
        "stock",
        *(f"'{name}" for name in names[1:]),
    ]
    for table in lab.results.glob("tables/*.tsv"):
        assert not re.search(r'(^|\t)"?[-+=@]', table.read_text(), re.M), table
