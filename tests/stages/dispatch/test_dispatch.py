"""Frida on a program whose counts are known in closed form."""

import re
import tempfile
from pathlib import Path

import pytest

from lab import ASSAY, ENGINE_COUNTS, SPEED, QuickLab
from llama_assay.llamacpp.kernels import KERNELS, counted_once, family
from llama_assay.stages.dispatch.symbols import choose


@pytest.fixture(scope="module")
def traced(tmp_path_factory, engine):
    lab = QuickLab(tmp_path_factory.mktemp("dispatch") / "study")
    common = {"driver": "command", "metrics": SPEED, "rounds": 1, "warmup": 0, "build": "shared"}
    common |= {
        "command": ["{build}/engine", "{threads}"],
        "threads": 1,
        "dispatch": {"symbols": ["^kernel_", "^inlined"]},
    }
    arms = {
        "shared": {},
        "threads": {"threads": 4},
        "static": {"build": "static", "threads": 4},
        "plugin": {"args": ["{build}/libbackend.so"]},
        "stripped": {"build": "stripped"},
        "delegating": {"env": {"DELEGATE": 1}},
    }
    lab.study(
        sources={"e": engine},
        builds={
            "shared": {},
            "static": {"cmake": {"BUILD_SHARED_LIBS": "OFF"}},
            "stripped": {"cmake": {"CMAKE_SHARED_LINKER_FLAGS": "-s"}},
        },
        experiments={
            "e": common | {"arms": arms},
            "none": common | {"dispatch": {"symbols": ["^absent"]}},
        },
    )
    lab.run(code=3)
    return lab


def hits(lab, arm):
    return {row["symbol"].split(".")[0]: int(row["hits"]) for row in lab.table("dispatch", arm=arm)}


def test_counts_are_exact_in_shared_and_static_builds_and_across_threads(traced):
    one = ENGINE_COUNTS
    assert hits(traced, "shared") == one
    assert (
        hits(traced, "threads")
        == hits(traced, "static")
        == {name: 4 * n for name, n in one.items()}
    )
    assert hits(traced, "plugin") == one | {"kernel_loaded_late": 5}
    assert re.search(r"kernel_row +\| 20,000 +\| 80,000 .* untraceable", traced.report())


def test_what_cannot_be_traced_is_never_zero(traced):
    for arm, reason in (
        ("stripped", "stripped"),
        ("delegating", "another program"),
        ("default", "no function"),
    ):
        row = traced.row("dispatch", arm=arm)
        assert (row["status"], row["hits"]) == ("untraceable", "")
        assert reason in row["reason"]


def test_tracing_leaves_nothing_in_the_temporary_folder(lab, engine):
    experiment = {"driver": "command", "command": ["{build}/engine"], "metrics": SPEED, "rounds": 1}
    experiment |= {"arms": {"a": {"build": "b"}}, "dispatch": {"symbols": ["^kernel_block$"]}}
    lab.study(sources={"e": engine}, builds={"b": {}}, experiments={"e": experiment})
    with tempfile.TemporaryDirectory() as folder:
        lab.env["TMPDIR"] = folder
        lab.run_with_snakemake()
        assert "kernels can be traced" in lab.call(*ASSAY, "doctor")
        assert list(Path(folder).iterdir()) == []
    assert lab.row("dispatch")["hits"] == "7"


def test_aliases_count_once_and_cold_parts_not_at_all():
    functions = [
        ("_Z4gemmIiEvT_.constprop.0", "0x1"),
        ("gemm_alias", "0x1"),
        ("gemm.cold", "0x2"),
        ("other", "0x3"),
    ]
    assert choose(functions, ["^gemm"]) == {"0x1": "gemm<int>.constprop.0"}


@pytest.mark.parametrize(
    ("symbol", "expected"),
    [
        ("ggml_gemv_q4_0_8x8_q8_0", "repack"),
        ("ggml_gemv_q4_0_8x8_q8_0_generic", "generic"),
        ("ggml_vec_dot_q8_0_q8_0", "vec_dot"),
        (
            "(anonymous namespace)::tinyBLAS_Q0_AVX<block_q8_0, block_q8_0, float>::gemm4xN<1>",
            "tinyBLAS",
        ),
        ("llamafile_sgemm", "other"),
        ("ggml_gemm_q4_K_8x8_q8_K on Arm", "repack-i8mm"),
        ("ggml_gemv_q4_K_8x8_q8_K on Arm", "repack-dotprod"),
        ("ggml_gemv_q4_0_8x8_q8_0 on Arm", "repack-sve"),
        ("kai_kernel_matmul_clamp_f32_1x4vl_sme_dot on Arm", "kleidiai-sme"),
        ("kai_run_matmul_clamp_f32_1x4vl_sme2_sdot on Arm", "kleidiai-sme2"),
    ],
)
def test_families(symbol, expected):
    name, _, arm = symbol.partition(" on ")
    assert family(name, "aarch64" if arm else "x86_64") == expected


def test_a_kernel_of_no_family_is_still_counted():
    names = ["my_gemv_q4", "kai_run_matmul_f32_sme3_x", "kai_get_gemm_step", "llamafile_sgemm"]
    chosen = choose([(name, name) for name in names], KERNELS)
    assert {name: family(name, "aarch64") for name in chosen} == dict.fromkeys(names[:2], "other")


def test_a_kleidiai_kernel_counts_once_by_whichever_entry_is_used():
    both = {"kai_run_matmul_x": 5, "kai_kernel_matmul_x": 5}
    inner = {"kai_run_matmul_y": 0, "kai_kernel_matmul_y": 7}
    assert counted_once(both | inner) == {"kai_run_matmul_x": 5, "kai_kernel_matmul_y": 7}


def test_a_pattern_that_matches_nothing_is_not_passed_over(traced):
    warnings = [row["warning"] for row in traced.table("warnings", experiment="e")]
    assert any("no function of arm shared matches ^inlined" in text for text in warnings)
