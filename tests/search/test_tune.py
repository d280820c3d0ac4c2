"""`llama-assay tune`, on scripts that stand in for llama.cpp."""

import sys
from unittest import mock

import pytest

from lab import QuickLab, our_peak_memory
from landscape import ARGUMENTS, COMMON, NOISE, install
from llama_assay.stages.measure.samples import Measurement
from llama_assay.store.results import Results


def tune(lab, *words, code=0):
    return lab.assay("tune", "ruined.gguf", "best.gguf", "good.gguf", *COMMON, *words, code=code)


def takes_memory():
    """A child's peak shows only above ours, which depends on the tests that have run before."""
    return f"{sys.executable} -Sc 'b\"x\" * {our_peak_memory() + 2**29}'\n"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    return install(QuickLab(tmp_path_factory.mktemp("tuned") / "my étude"))


def test_without_a_limit_only_the_same_output_wins_and_the_rest_is_a_trade(machine):
    with mock.patch.object(machine, "draws_the_page", True):
        said = tune(machine, "-tb", "1,2,3")
    winner = machine.row("tuning", role="winner")
    assert (winner["model"], winner["flags"].strip()) == ("best.gguf", "-t 1 -tb 2 -ub 128 -fa off")
    assert float(winner["ratio"]) == pytest.approx(320 / (256 / 2 + 64 / 1.42), rel=1e-3)
    assert "best.gguf' -t 1 -tb 2 -ub 128 -fa off\nllama-cli -m" in said
    trades = {row["model"]: row for row in machine.table("tuning", role="trade")}
    assert float(trades["ruined.gguf"]["kl_divergence"]) == 2
    assert float(trades["good.gguf"]["ratio"]) == pytest.approx(2, rel=0.01)
    worth = {row["flags"]: float(row["ratio"]) for row in machine.table("tuning", role="without")}
    assert len(worth) == 3
    assert max(worth.values()) < 0.9
    assert "exited with status 9" in machine.table("tuning", role="ruled out")[0]["reason"]
    assert "KL divergence (lower is better)" in (machine.results / "report.html").read_text()
    stored = set(machine.results.glob("store/*/*"))
    assert tune(machine, "-tb", "1,2,3").endswith(said[said.index("For a request") :])
    assert set(machine.results.glob("store/*/*")) == stored


def test_a_ruined_model_never_wins_and_the_saved_study_checks_the_choice(machine):
    tune(machine, "--for", "decode", "--max-kl", "0.05")
    winner = machine.row("tuning", role="winner")
    assert (winner["model"], winner["kl_divergence"]) == ("good.gguf", "0.01")
    assert "-ctk" not in winner["flags"]
    assert (
        "over the limit" in machine.row("tuning", role="ruled out", model="ruined.gguf")["reason"]
    )
    machine.assay("run", "tune.yaml")
    assert machine.row("decisions")["decision"] == "KEEP_CANDIDATE"


def test_a_flat_landscape_keeps_the_defaults_and_the_budget(lab, monkeypatch):
    read = Results.manifest

    def as_if_a_process_took_a_tenth(results, ref):
        log = results.log(ref).read_text()
        return read(results, ref).model_copy(update={"seconds": log.count("\n$ ") / 10})

    monkeypatch.setattr(Results, "manifest", as_if_a_process_took_a_tenth)
    monkeypatch.setattr(Measurement, "seconds_per_arm_and_round", 1 / 10)
    said = tune(install(lab, NOISE), "--for", "prefill", "--budget", "40s")
    assert not lab.table("tuning", role="winner")
    assert "best.gguf'\nllama-cli -m" in said
    assert 20 <= int(said.split("Time: 0:")[1][:2]) <= 40


def test_what_does_not_fit_is_ruled_out(lab):
    large = takes_memory()
    tune(install(lab, large), "--for", "decode", "--max-memory", "400M", "-fa", "on", code=3)
    assert (lab.results / "summary.md").read_text().startswith("No choice runs within the limits.")
    assert "it takes" in lab.table("tuning")[0]["reason"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--max-memory", "8"], "--max-memory: '8' is not a size"),
        (["--budget", "soon"], "--budget: 'soon' is not a number"),
        (["--max-kl", "0"], "--max-kl has to be above 0"),
        (["--cache", "q8"], "did you mean 'q8_0'?"),
        (["--args=-fa on"], "-fa is among what tune sets"),
        (["--try", "A=1"], "go with no commit or build option"),
        (["absent.gguf"], "there is no model file"),
        (["--text", "absent.txt"], "cannot read the corpus"),
    ],
)
def test_a_mistake_is_refused_before_any_job(lab, words, message):
    assert message in tune(install(lab), *words, code=2)
    assert not (lab.results / "store").exists()


def test_a_choice_that_fits_wins_over_defaults_that_do_not(lab):
    large = f"[ $attention = off ] || {takes_memory()}"
    words = ("--for", "decode", "--max-memory", "400M", "-t", "2", "--budget", "45s")
    words += ("-n", "300", "--cache", "f16")
    said = install(lab, large).assay("tune", "good.gguf", *COMMON[:4], *words)
    assert "The defaults take too much memory." in said
    assert "good.gguf' -fa off -c 512\nLLAMA_ARG_CACHE_RAM=0 llama-cli" in said


def test_the_context_has_room_for_the_reply(machine):
    words = ("--for", "prefill", "--max-memory", "8GB", "-fa", "on", "-ub", "512", "--cache", "f16")
    assert " -c 512\n" in tune(machine, *words, "--budget", "50s")


def test_a_phase_without_a_choice_adds_no_noise_and_a_lossy_list_is_a_trade(lab):
    noise = "speed=$((speed + $(od -An -N1 -tu1 /dev/urandom) / 20))"
    install(lab, f"[ $ubatch = 128 ] && speed=200\n[ $prompt = 0 ] && {noise}\n")
    script = lab.folder / "bin" / "llama-bench"
    script.write_text(script.read_text().replace('"n_ubatch"', '"flash_attn": 1, "n_ubatch"'))
    words = ("-p", "256", "-ub", "128,512", "-t", "2", "-fa", "on", "--cache", "q4_0")
    said = lab.assay("tune", "best.gguf", *COMMON[:4], *words, "--chunks", "1")
    winner = lab.row("tuning", role="winner")
    assert winner["flags"].strip() == "-ub 128"
    assert float(winner["low"]) == pytest.approx(float(winner["high"]), abs=1e-9)
    assert "-ctk q4_0" in lab.row("tuning", role="trade")["flags"]
    assert "among 2 combinations, the search timed 2 choices" in said


def test_a_setting_that_fresh_rounds_show_to_be_a_loss_is_told(lab):
    """Attention is slow only until the rounds of the confirmation begin."""
    late = f"grep -qs confirming '{lab.results}/work/plan.json'"
    install(
        lab,
        "[ $threads = 1 ] && speed=400\n"
        f"[ $attention = off ] && {{ {late} && speed=$((speed / 2)) || speed=$((speed * 2)); }}\n",
    )
    words = ("--for", "decode", "-t", "1,2", "--cache", "f16")
    said = lab.assay("tune", "best.gguf", *COMMON[:4], *words)
    assert "The winner is faster still without -fa off" in said


def test_the_winner_is_scored_with_all_its_flags(lab):
    install(lab, "[ $attention = off ] && speed=200\n")
    script = lab.folder / "bin" / "llama-perplexity"
    lossy = ARGUMENTS + "[ $attention = off ] && loss=4\n"
    script.write_text(script.read_text().replace(ARGUMENTS, lossy))
    words = ("--for", "decode", "-t", "2", "--cache", "f16", "--max-kl", "0.001", "--chunks", "1")
    said = lab.assay("tune", "best.gguf", *COMMON[:4], *words)
    assert "Ruled out -fa off: its KL divergence" in said
    assert not lab.table("tuning", role="winner")


def test_a_choice_that_has_crashed_before_does_not_win(lab):
    marker = lab.folder.parent / "crashed"
    once = f"[ -e {marker} ] || {{ touch {marker}; kill -SEGV $$; }}"
    install(lab, f"[ $attention = off ] && {{ {once}; speed=200; }}\n")
    words = ("tune", "best.gguf", *COMMON[:4], "--for", "decode", "-t", "2", "--cache", "f16")
    for _ in range(2):
        assert "Ruled out -fa off" in lab.assay(*words)
        assert not lab.table("tuning", role="winner")


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--budget", "2s"], "The budget is too small"), (["-d", "4096"], "but is unchecked")],
)
def test_no_answer_says_why(machine, words, message):
    assert message in tune(machine, "--for", "decode", "-fa", "on", *words, code=3)


def test_gc_spares_an_unfinished_tuning_until_it_is_given_up(lab):
    install(lab)
    stop = mock.patch("llama_assay.search.tune.advice.Advice", side_effect=KeyboardInterrupt)
    with stop:
        lab.assay("tune", "best.gguf", *COMMON, "--for", "decode", "--budget", "20s", code=130)
    stored = set(lab.results.glob("store/*/*"))
    assert "its search is unfinished" in lab.assay("gc", "--delete", "--measurements")
    assert set(lab.results.glob("store/*/*")) == stored
    lab.assay("gc", "--delete", "--measurements", "--unfinished")
    assert set(lab.results.glob("store/*/*")) < stored
