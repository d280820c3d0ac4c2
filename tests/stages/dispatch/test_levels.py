"""The verdict on a kernel, from logs and counts that are written out here."""

from dataclasses import replace

import pytest

from llama_assay.llamacpp import graphs
from llama_assay.stages.dispatch import DispatchRow, KernelExpectation, TracePlan, levels
from llama_assay.stages.dispatch.traces import Traced
from llama_assay.store.keys import Ref

SME2, I8MM, DOTPROD = (f"kai_run_matmul_x_{isa}_y" for isa in ("sme2", "neon_i8mm", "neon_dotprod"))
REPACK, PLAIN = "ggml_gemv_q4_K_8x8_q8_K", "ggml_vec_dot_q4_0_q8_0"
FLOATS = "ggml_vec_dot_f16"


def log(buffer, q4="SME2", q8="SME2"):
    return (
        f"kleidiai: primary q4 kernel feature {q4}\nkleidiai: primary q8 kernel feature {q8}\n"
        "system_info: KLEIDIAI = 1 | REPACK = 1\nllama_model_loader: - type q4_0:   14 tensors\n"
        f"load_tensors: {buffer} model buffer size = 1.00 MiB\n"
    )


@pytest.fixture
def trace():
    def make(hits, said, status="ok", **wanted):
        row = DispatchRow(experiment="e", cpu="", workload="w", arm="a", status=status, output="")
        kernels = [KernelExpectation(workload="w", group=g, entered=e) for g, e in wanted.items()]
        ref = Ref(stage="dispatch", key="")
        stage_plan = TracePlan(trace=ref, own_symbols=(), kernels=kernels, must_die=False)
        return Traced(stage_plan, row, "aarch64", hits, said)

    return make


@pytest.mark.parametrize(
    ("hits", "said", "subject", "verdict"),
    [
        ({SME2: 1, DOTPROD: 0, PLAIN: 9}, log("CPU_KLEIDIAI"), "kleidiai-sme2", "dispatched"),
        ({SME2: 1}, log("CPU_KLEIDIAI", q4="SME"), "kleidiai-sme2", "dispatched"),
        ({SME2: 1, DOTPROD: 1}, log("CPU_KLEIDIAI"), "kleidiai-sme2", "hybrid"),
        ({SME2: 0, DOTPROD: 1}, log("CPU_KLEIDIAI"), "kleidiai-sme2", "silent fallback"),
        ({SME2: None, DOTPROD: 1}, log("CPU_KLEIDIAI"), "kleidiai-sme2", "undetermined"),
        ({I8MM: 0, DOTPROD: 1}, log("CPU_KLEIDIAI", q4="I8MM"), "kleidiai-i8mm", "dispatched"),
        ({SME2: 0, REPACK: 1}, log("CPU_REPACK"), "kleidiai", "silent fallback"),
        ({REPACK: 2, f"{REPACK}_generic": 1}, log("CPU_REPACK"), "repack", "hybrid"),
        ({REPACK: 1, f"{REPACK}_generic": 1}, log("CPU_REPACK"), "repack", "silent fallback"),
        ({PLAIN: 1, f"{PLAIN}_generic": 1, FLOATS: 1}, log("CPU"), "vec_dot", "silent fallback"),
        ({PLAIN: 1}, log("Vulkan0"), "", "undetermined"),
        ({REPACK: 0, PLAIN: 1}, log("CPU_Mapped"), "vec_dot", "dispatched"),
        ({SME2: 1}, "system_info: KLEIDIAI = 1", "", "undetermined"),
    ],
)
def test_verdicts(trace, hits, said, subject, verdict):
    row = levels.levels(trace(hits, said))
    assert (row.subject, row.verdict) == (subject, verdict)


def test_what_is_expected_is_judged_and_no_count_meets_nothing(trace):
    def outcomes(traced):
        return [outcome for _, outcome, _ in levels.expectations(traced)]

    missing = trace(
        {REPACK: 1}, log("CPU_REPACK"), sme2=True, dotprod=True, repack=False, sme=False
    )
    assert levels.levels(missing).verdict == "not built"
    assert outcomes(missing) == ["fail", "pass", "fail", "pass"]
    fallen = trace({SME2: 0, DOTPROD: 1}, log("CPU_KLEIDIAI"), kleidiai=True)
    assert levels.levels(fallen).verdict == "silent fallback"
    assert outcomes(trace({PLAIN: 1, f"{PLAIN}_generic": 1, FLOATS: 1}, "", vec_dot=True)) == [
        "fail"
    ]
    maybe_sve = replace(trace({"ggml_gemm_q4_K_8x8_q8_K": 1}, "", sve=False), has_sve=True)
    assert outcomes(maybe_sve) == ["undetermined"]
    assert outcomes(trace({}, "", "untraceable", sme2=False)) == ["undetermined"]
    assert outcomes(trace({SME2: None}, "", sme2=False)) == ["undetermined"]


def test_the_graphs_of_a_workload_come_after_the_warm_up():
    graph, clear = graphs.GRAPH, graphs.CLEARS[0]
    marks = ["", graph, clear, graph, graph, clear]
    assert graphs.of_the_workload(marks) == [3, 4]
    assert graphs.for_prompt(1000, {"n_batch": "600", "n_ubatch": "512"}) == 3
