"""The page and the Markdown of one study, whose names try to be markup."""

import html
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from lab import ROOT, QuickLab, shell, speeds
from llama_assay.plan.planned import Plan
from llama_assay.report import charts, layout, markdown, webpage
from llama_assay.report.charts import BAND, VERDICTS
from llama_assay.report.drawing import svg
from llama_assay.report.markup import Figure, Page, Table
from llama_assay.report.publish import publish
from llama_assay.stages.dispatch import DispatchRow
from llama_assay.stages.quality import QualityPlan, QualityRow
from llama_assay.stages.speed import CellRow, ComparisonRow, SampleRow
from llama_assay.store.results import Results
from llama_assay.workflow.analysis import analyse

SCRIPT = "<script>alert(1)</script> @someone #12"
SVG = '</svg><img src=x> $x$ | `y` "日本語"'
LONG = "=" + "W" * 90
LABEL = "it's ``` :smile:"
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    lab = QuickLab(tmp_path_factory.mktemp("report") / "a study #1")
    lab.draws_the_page = True
    script = (ROOT / "tests" / "fake_server.py").read_text()
    lab.write("bin/llama-server", f"#!{sys.executable} -S\n{script}").chmod(0o755)
    lab.write("m.gguf", "weights")
    lab.write("n.gguf", "other weights")
    arms = speeds(**{"base": 100, SVG: 200, LONG: 100, "cheat": 400})
    arms["cheat"]["env"]["SUM"] = 5
    experiments = {
        SCRIPT: shell(
            "echo speed=$SPEED sum=${SUM:-4}",
            arms,
            metrics={
                "speed": {"pattern": r"speed=(\S+)", "better": "higher"},
                "$cost$": {"pattern": r"speed=(\S+)", "better": "lower", "unit": "<i>"},
            },
            output={"pattern": r"sum=(\d+)"},
            gate={"metric": "speed", "uplift": "0%"},
        ),
        "threads": shell(
            "echo speed={threads}$X",
            {
                "four": {"threads": 4},
                "one": {"threads": 1},
                "other": {"threads": 2, "env": {"X": 0}},
            },
            rounds=2,
        ),
        "swept": shell(
            "echo speed={threads}$X", {"a": {}}, sweep={"threads": [1, 2, 8], "env": {"X": [0, 5]}}
        ),
        "broken": shell("echo '<b>no</b> https://me:hunter2secret@example.org/' >&2; exit 3"),
        "served": {
            "driver": "server",
            "build": "b",
            "dispatch": False,
            "output": False,
            "workloads": {"w": {"requests": 4, "concurrency": 1, "prompt": 4, "generate": 3}},
            "rounds": 1,
            "warmup": 0,
            "arms": {"sound": {"model": "m"}, "busy": {"model": "n", "env": {"FAULT": "busy"}}},
        },
    }
    lab.study(experiments={"threads": shell("echo speed=7654321", rounds=1)})
    lab.run()
    lab.earlier = lab.row("experiments")["set"]
    models = {"m": {"path": "m.gguf"}, "n": {"path": "n.gguf"}}
    lab.study(builds={"b": {"path": "bin"}}, models=models, experiments=experiments)
    lab.run("--label", LABEL, code=4)
    lab.page = (lab.results / "report.html").read_text(encoding="utf-8")
    return lab


@pytest.fixture
def findings(ran, monkeypatch):
    monkeypatch.chdir(ran.folder)
    results = Results()
    return analyse(Plan.read(results.plan), results)


def figures(findings, kind):
    blocks = layout.for_browser(findings, layout.for_summary(findings)).blocks
    return [b for b in blocks if isinstance(b, Figure) and isinstance(b.charts[0], kind)]


def drawings(page):
    return [ElementTree.fromstring(found) for found in re.findall("<svg.*?</svg>", page, re.S)]


def words(drawing):
    return [text.text for text in drawing.iter("text")]


def test_decisions_come_first_and_only_sections_with_data_appear(ran):
    assert re.findall("<h2.*?>(.*)</h2>", ran.page) == [
        "Decisions",
        "Failures",
        "Verdicts",
        "Round by round",
        "Threads",
        "Latency",
        "Limits of this measurement",
        "Reproduce",
        "Provenance",
        "Superseded measurements",
    ]
    assert "could not be drawn" not in ran.page
    assert re.findall("^## (.*)", ran.report(), re.M)[:5] == [
        "Decisions",
        "Failures",
        "Verdicts",
        "Limits of this measurement",
        "Reproduce",
    ]
    assert "Incomplete: the job" in ran.page


def test_the_forest_says_what_the_table_says(ran):
    first, second, *_ = map(words, drawings(ran.page))
    speed = first[: first.index("lower is better")]
    cost = first[len(speed) :]
    assert speed[speed.index(SVG) + 1] == "2.000 better"
    assert cost[cost.index(SVG) + 1] == "2.000 worse"
    assert speed[speed.index("cheat (wrong output)") + 1] == "4.000 inconclusive"
    assert "$cost$, against base" in first
    assert any(re.fullmatch("=W+…W+", text) for text in first)
    assert second[second.index("one (no interval)") + 1] == "0.250 inconclusive"


def test_an_interval_and_the_margin_are_drawn_where_the_axis_says(findings):
    row = replace(findings.tables[ComparisonRow][0], ratio=2, low=0.5, high=5, verdict="worse")
    chart = charts.Forest("", [row], {row.metric: "higher"}, 0.5, (0.2, 10))
    drawing = ElementTree.fromstring(svg.draw(chart, "c"))
    ticks = {text.text: float(text.get("x", 0)) for text in drawing.iter("text")}

    def ends(colour):
        lines = (
            p for p in drawing.iter("path") if colour in p.get("style", "") and not p.get("id")
        )
        return [float(x) for x in next(lines).get("d").split()[1::3]]

    assert ends(VERDICTS["worse"].colour) == pytest.approx([ticks["0.5"], ticks["5"]])
    assert ends(BAND)[0] == pytest.approx(ticks["0.5"])
    assert ticks["1"] < ends(BAND)[1] < ticks["2"]
    marks = [use for use in drawing.iter("use") if VERDICTS["worse"].colour in use.get("style")]
    assert float(marks[-1].get("x")) == pytest.approx(ticks["2"])


def test_rounds_hold_every_sample_with_the_load_and_the_breaks(findings):
    findings.tables[SampleRow][:] = [
        replace(s, hold=1 + (s.round > 4), other_cpus=s.round / 4, steal_cpus=1)
        for s in findings.tables[SampleRow]
    ]
    figure = figures(findings, charts.Rounds)[0]
    chart = figure.charts[0]
    assert figure.legend == ("base", SVG, LONG, "cheat (wrong output)")
    assert [(p.x, p.y) for p in chart.series[1]] == [(n, 200) for n in range(1, 7)]
    assert [series[0].flawed for series in chart.series] == [False, False, False, True]
    assert list(chart.load.values()) == [1.25, 1.5, 1.75, 2, 2.25, 2.5]
    assert chart.breaks == [5]
    text = markdown.render(*layout.for_pull_request(findings, layout.for_summary(findings)))
    assert "Other processes took up to 1.50 CPUs" in text


def test_a_thread_curve_joins_only_arms_that_are_otherwise_alike(findings):
    figure, swept = figures(findings, charts.Curves)
    assert swept.legend == ("a X=0", "a X=5")
    assert [(p.x, p.y) for p in swept.charts[0].series[1]] == [(1, 15), (2, 25), (8, 85)]
    (series,) = figure.charts[0].series
    assert figure.legend == ("one, four",)
    assert [(p.x, p.y, p.y_range) for p in series] == [(1, 1, None), (4, 4, None)]


def test_a_lost_request_keeps_its_curve_under_the_top(ran, findings):
    (figure,) = figures(findings, charts.Shares)
    sound, busy = figure.charts[1].series
    assert figure.legend == ("sound", "busy (lost requests)")
    assert [point.y for point in busy] == [0.25, 0.5, 0.75]
    times = sorted(float(row["e2e"]) for row in ran.table("requests", arm="sound"))
    assert [point.x for point in sound] == pytest.approx(times)


def test_speed_stands_against_the_divergence_from_the_reference(findings):
    ref = findings.plan.jobs[0].ref
    planned = QualityPlan(
        name="q", corpus="c", context=8, chunks=2, reference_name="m", reference=ref, models=()
    )
    findings.plan = findings.plan.model_copy(update={"stage_plans": (planned,)})
    score = QualityRow(quality="q", model="m", against="m", context=8, verdict="reference")
    lossy = replace(score, model="n", verdict="worse", kl_divergence=0.5, kl_divergence_error=0.25)
    findings.tables[QualityRow][:] += [score, lossy]
    (figure,) = figures(findings, charts.Scatter)
    points = [series[0] for series in figure.charts[0].series]
    medians = [cell.median for cell in findings.tables[CellRow] if cell.metric == "throughput"]
    assert [(p.x, p.y) for p in points] == [(0, medians[0]), (0.5, medians[1])]
    assert points[1].x_range == (0.25, 0.75)
    assert "KL divergence (lower is better)" in svg.draw(figure.charts[0], "c")
    findings.tables[QualityRow][1] = replace(score, model="n", verdict="not measured")
    assert not figures(findings, charts.Scatter)


def test_the_dispatch_map_shades_within_a_family_and_never_an_unknown(findings):
    planned = findings.plan.timed[1]
    blank = DispatchRow(
        experiment=planned.name, cpu=planned.cpu, workload="w", arm="four", status="ok", output=""
    )
    findings.tables[DispatchRow][:] += [
        replace(blank, symbol="a", family="big", hits=1000),
        replace(blank, symbol="a", family="big", hits=250, arm="one"),
        replace(blank, symbol="b", family="small", hits=2),
        replace(blank, arm="other", status="untraceable"),
    ]
    tables = (
        b
        for b in layout.for_browser(findings, layout.for_summary(findings)).blocks
        if isinstance(b, Table)
    )
    (table,) = (table for table in tables if table.header[0].text == "family")
    assert [[(cell.text, cell.fill) for cell in row[1:]] for row in table.body] == [
        [("1,000", 1), ("250", 0.25), ("untraceable", None)],
        [("2", 1), ("0", 0), ("untraceable", None)],
    ]


def test_the_limits_are_those_of_this_study(ran):
    limits = ran.report().split("## Limits of this measurement")[1].split("## Reproduce")[0]
    for text in (
        "broken: Not measured (failed)",
        "threads: After 2 rounds, there is no interval for 2 comparisons",
        "The output of cheat is wrong",
        "served: The output of busy was not checked",
        "Dispatch was not traced",
    ):
        assert text in limits
    assert not re.search("lockstep|resumed|Emulated", limits)


def test_an_earlier_set_is_listed_without_its_numbers(ran):
    for text in (ran.page, ran.report()):
        assert ran.earlier in text.split("Superseded measurements")[1]
        assert not re.search("7,?654,?321", text)


def test_a_token_in_a_failure_is_in_no_report(ran):
    assert "example.org" in ran.row("failures")["reason"]
    for file in (*ran.results.glob("report.*"), *ran.results.glob("tables/*.tsv")):
        assert "hunter2secret" not in file.read_text(encoding="utf-8"), file


def test_the_command_and_the_study_come_back_out_of_the_markdown(ran):
    _, command, study = (t.content for t in GITHUB.parse(ran.report()) if t.type == "fence")
    assert shlex.split(command) == ["llama-assay", "run", "study.yaml", "--label", LABEL]
    assert study == (ran.folder / "study.yaml").read_text().replace("me:hunter2secret", "***")
    assert ran.row("comparisons", arm=f"'{LONG}", metric="speed")["verdict"] == "tie"
    assert ran.row("comparisons", arm=SVG, metric="speed")["experiment"] == SCRIPT


@pytest.mark.parametrize(
    "name",
    [
        SCRIPT,
        SVG,
        LABEL,
        "see https://example.org/a_b?c=1&d=2, www.example.org or GH-7",
        r"`@a`\|@b\ *@c* <@d>",
        "> ![x](y) &amp; ~~z~~ _u_",
        "1. one",
        "## two ##",
        "---",
    ],
)
def test_a_name_stays_text_on_github(name):
    page = Page()
    page.heading(3, name)
    page.line(name)
    page.bullets([name])
    page.table(["a"], [[name]])
    found = [t.children for t in GITHUB.parse(markdown.render(page)) if t.type == "inline"]
    assert ["".join(stage_plan.content for stage_plan in stage_plans) for stage_plans in found] == [
        *[name] * 3,
        "a",
        name,
    ]
    for stage_plan in (
        stage_plan
        for stage_plans in found
        for stage_plan in stage_plans
        if stage_plan.type != "code_inline"
    ):
        assert stage_plan.type == "text"
        assert not re.search(r"@|#\d|:smile:|://|www\.|GH-\d", stage_plan.content)


def test_a_colon_after_a_hash_is_no_part_of_it():
    assert markdown.escape("arm 20851490e: :smile:") == "arm `20851490e`: `:smile:`"


def test_a_huge_study_fits_a_pull_request_and_says_what_it_left_out(findings):
    findings.tables[ComparisonRow][:] *= 400
    study = findings.plan.study.model_copy(update={"text": "# é\n" * 30_000})
    findings.plan = findings.plan.model_copy(update={"study": study})
    text = markdown.render(*layout.for_pull_request(findings, layout.for_summary(findings)))
    assert 50_000 < len(text) < 65_536
    for kept in ("Cut short here", "The study: left out", "Not measured", "llama-assay run"):
        assert kept in text
    assert text.count("<details>") == text.count("</details>")


def test_the_same_findings_give_the_same_bytes_and_ids_do_not_collide(ran, findings, recwarn):
    title = f"study.yaml ({LABEL})"
    assert (
        webpage.render(
            layout.for_browser(findings, layout.for_summary(findings)), title, ran.results
        )
        == ran.page
    )
    assert not [each for each in recwarn if "Glyph" in str(each.message)]
    ids = re.findall(' id="(.*?)"', ran.page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()#([\w-]+)', ran.page)) <= set(ids)


def test_a_page_says_how_many_plots_it_goes_without(findings, monkeypatch, tmp_path):
    monkeypatch.setattr(webpage, "MOST_CHARTS", 1)
    page = webpage.render(layout.for_browser(findings, layout.for_summary(findings)), "", tmp_path)
    assert len(drawings(page)) == 1
    assert "Only 0 of 2 plots are drawn" in page


@pytest.mark.parametrize(("module", "function"), [(svg, "draw"), (webpage, "render")])
def test_a_failure_to_draw_costs_no_verdict(ran, findings, tmp_path, monkeypatch, module, function):
    def fail(*args):
        raise ValueError("<no ink>")

    monkeypatch.setattr(module, function, fail)
    results = Results(shutil.copytree(ran.results, tmp_path / "results", symlinks=True))
    summary = publish(analyse(findings.plan, results))
    assert summary.exit_code == 4
    assert "ROLLBACK_TO_BASELINE" in summary.text
    assert "ROLLBACK_TO_BASELINE" in (results.tables / "gates.tsv").read_text(encoding="utf-8")
    assert "ValueError: &lt;no ink&gt;" in results.page.read_text(encoding="utf-8")


# The page may run no script, so one that frames it looks on its behalf.
ONLOOKER = """<!doctype html>
<iframe src="results/report.html" width="390"></iframe>
<iframe src="results/report.html" width="1280"></iframe>
<output></output>
<script>
const look = ({contentDocument: page}) => {
  const all = selector => [...page.querySelectorAll(selector)];
  all("details").forEach(fold => fold.open = true);
  const outside = text => {
    const [box, frame] = [text, text.closest("svg")].map(e => e.getBoundingClientRect());
    return box.left < frame.left - 1 || box.right > frame.right + 1;
  };
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    tags: [...new Set(all("*").map(e => e.localName))],
    text: page.body.textContent,
    links: all("a:not([href^='#'])").map(a => decodeURIComponent(a.pathname)),
    clipped: all("svg text").filter(outside).map(text => text.textContent),
    smallest: Math.min(...all("svg text").map(text => text.getBoundingClientRect().height)),
  };
};
onload = () => document.querySelector("output").textContent =
  JSON.stringify([...document.querySelectorAll("iframe")].map(look));
</script>
"""


def test_the_page_in_chromium_narrow_and_wide(ran, tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if not browser and not os.environ.get("CI"):
        pytest.skip("needs Chromium")
    assert browser, "CI must install Chromium"
    flags = "headless dump-dom allow-file-access-from-files no-first-run disable-gpu disable-quic "
    flags += "disable-background-networking disable-component-update disable-sync"
    flags += " no-sandbox" * (os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    onlooker = ran.write("onlooker.html", ONLOOKER).as_uri()
    done = subprocess.run([*command, onlooker], capture_output=True, text=True, timeout=120)
    said = re.search("<output>(.+)</output>", done.stdout, re.S)
    assert said, done.stderr
    narrow, wide = json.loads(html.unescape(said[1]))
    for seen in (narrow, wide):
        assert seen["overflow"] == 0
        assert not {"script", "img", "b", "i", "link"} & set(seen["tags"])
        assert SCRIPT in seen["text"]
        assert SVG in seen["text"]
        assert seen["clipped"] == []
        assert seen["smallest"] >= 9
        assert all(map(os.path.isfile, seen["links"]))
        assert str(ran.folder / ran.row("failures")["log"]) in seen["links"]
        assert str(ran.artifact("measure", "threads") / "manifest.json") in seen["links"]
    assert "default-src 'none'" in ran.page
