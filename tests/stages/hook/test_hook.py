"""The real hook in a small stand-in for llama.cpp. tests/real has it in llama.cpp itself."""

import shutil

import pytest

import small_llama
import stand_ins
from lab import QuickLab

FAULTS = ("", "rounding", "lossy", "fusion", "tail")


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    lab = QuickLab(tmp_path_factory.mktemp("hook"))
    builds = {
        fault or "stock": {"path": str(small_llama.install(lab.folder / f"of-{fault}", fault))}
        for fault in FAULTS
    }
    builds["bare"] = {"path": str(small_llama.install(lab.folder / "bare", headers=False))}
    common = {"build": "stock", "model": "m", "dispatch": False, "timed": False}
    common |= {"workloads": {"decode": {"generate": 4}}}
    arms = {name: {"build": name} for name in builds} | {"again": {"env": {"ON_A_GPU": 1}}}
    models = {"m": {"path": str(lab.write("m.gguf", "weights"))}}
    lab.study(builds=builds, models=models, experiments={"e": common | {"arms": arms}})
    lab.run(code=1)
    return lab


def found(lab, arm, column):
    return {row[column] for row in lab.table("outputs", arm=arm)}


@pytest.mark.parametrize(("arm", "precision"), [("again", "identical"), ("rounding", "rounding")])
def test_the_eval_callback_shows_that_every_operation_agrees(ran, arm, precision):
    assert found(ran, arm, "output") == {"same"}
    assert found(ran, arm, "precision") == {precision}


def test_a_loss_of_precision_is_placed_in_its_operation(ran):
    assert found(ran, "lossy", "output") == {"approximate"}
    assert {operation.split()[0] for operation in found(ran, "lossy", "operation")} == {"SCALE"}


def test_a_fault_at_one_size_is_wrong_and_its_command_shows_it_again(ran):
    row = ran.row("outputs", arm="tail", phase="small and odd batches")
    assert row["output"] == "wrong"
    assert row["operation"] == "MUL_MAT (l_out-0 in layer 0, f32, 32x7x1)"
    assert '"name": "l_out-0"' in ran.shell(row["command"])


def test_a_fusion_that_the_callback_cuts_apart_does_not_pass_for_its_operations(ran):
    assert found(ran, "fusion", "output") == {"approximate"}
    assert all("only when cut apart" in reason for reason in found(ran, "fusion", "reason"))


def test_without_headers_only_llama_perplexity_could_check_a_build(ran):
    assert found(ran, "bare", "reason") == {"prefill: a build has no llama-perplexity"}


@pytest.mark.parametrize(("fine", "code", "output"), [("", 0, "same"), ("1", 3, "approximate")])
def test_there_a_loss_below_its_last_decimal_is_not_the_same(lab, fine, code, output):
    sections = stand_ins.install(lab, m="100 0")
    other = shutil.copytree(lab.folder / "bin", lab.folder / "other") / "llama-perplexity"
    other.write_text(other.read_text().replace("\n", f"\nFINE={fine}\n", 1))
    sections["builds"]["other"] = {"path": "other"}
    arms = {name: {"build": name} for name in sections["builds"]}
    experiment = {"model": "m", "arms": arms, "timed": False, "dispatch": False}
    lab.study(**sections, experiments={"e": experiment})
    lab.run(code=code)
    assert found(lab, "other", "output") == {output}
