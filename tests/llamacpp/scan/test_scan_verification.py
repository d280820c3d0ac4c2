import pytest
from scan_files import record

from llama_assay.llamacpp.fastpaths_cpu import TargetCpu
from llama_assay.llamacpp.scan.prediction import predict
from llama_assay.llamacpp.scan.verification import verify

# 17 MiB that stay where they are, 9 MiB of Q4_0 and 11 MiB of Q5_0.
MODEL = record(
    ("token_embd.weight", "Q8_0", (4096, 4096)),
    ("output.weight", "Q5_0", (4096, 4096)),
    ("blk.0.ffn_up.weight", "Q4_0", (4096, 4096)),
)
DECOYS = """\
llama_model_loader: - kv   2: general.name str = x: CPU_REPACK model buffer size = 99.00 MiB
done_getting_tensors: tensor 'a' cannot be used with preferred buffer type CPU_KLEIDIAI
llama_context:        CPU  output buffer size =     0.19 MiB
"""


def load(*buffers, tensors=3, prefix=""):
    lines = [
        f"llama_model_loader: loaded meta data with 9 key-value pairs and {tensors} tensors from m",
        *(f"load_tensors: {name:>12} model buffer size = {mib:8.2f} MiB" for name, mib in buffers),
    ]
    return "".join(f"{prefix}{line}\n" for line in lines) + DECOYS


def check(log, cpu="avx2"):
    return verify(predict(MODEL, TargetCpu.named(cpu), options={"GGML_CPU_KLEIDIAI": True}), log)


RIGHT = (("CPU_Mapped", 17), ("CPU_Mapped", 11), ("CPU_REPACK", 9))


@pytest.mark.parametrize(
    ("log", "cpu"),
    [
        (load(*RIGHT), "avx2"),
        (load(*RIGHT) * 2, "avx2"),
        (load(("CPU", 0), ("CPU_REPACK", 0)) + load(*RIGHT, prefix="0.00.291.539 I "), "avx2"),
        (load(*RIGHT) + load(("CPU", 5), tensors=7), "avx2"),
        (load(("CPU_Mapped", 37), ("CPU_REPACK", 9)), "avx2"),
        (load(("CPU_Mapped", 37), ("CPU_KLEIDIAI", 9)), "n2"),
        (load(("CPU", 28), ("CPU_KLEIDIAI", 18)), "sme2"),
    ],
)
def test_confirmed(log, cpu):
    result = check(log, cpu)
    assert (result.status, result.buffers[0].predicted) == ("confirmed", 9 << 20)


@pytest.mark.parametrize(
    ("log", "cpu", "reason"),
    [
        (load(("CPU_Mapped", 37)), "avx2", "CPU_REPACK holds 0.00 MiB for 9.00 MiB predicted"),
        (load(("CPU_Mapped", 37), ("CPU_REPACK", 9.02)), "avx2", "holds 9.02 MiB"),
        (load(*RIGHT), "n2", "CPU_KLEIDIAI holds 0.00 MiB"),
        (load(("CPU", 28), ("AMX", 9)), "avx2", "AMX holds 9.00 MiB for 0.00 MiB"),
        (load(("CPU", 17), ("CPU_KLEIDIAI", 20)), "sme2", "CPU holds 17.00 MiB for 28.00"),
    ],
)
def test_a_wrong_prediction_is_contradicted(log, cpu, reason):
    result = check(log, cpu)
    assert result.status == "contradicted"
    assert reason in result.reason


UNUSED = "model has unused tensor blk.0.ffn_up.weight (size = 9437184 bytes) -- ignoring\n"


@pytest.mark.parametrize(
    ("log", "cpu", "reason"),
    [
        (DECOYS, "avx2", "load with -v"),
        (load(("CPU", 0)), "avx2", "load with -v"),
        (load(*RIGHT, tensors=8), "avx2", "no model of 3 tensors"),
        (load(*RIGHT) + load(("CPU", 37)), "avx2", "several loads"),
        (load(("CPU_Mapped", 17), ("CUDA0", 20)), "avx2", "CUDA0"),
        (load(*RIGHT[:2]), "avx2", "only a part"),
        (load(*RIGHT[:2]) + UNUSED, "avx2", "skipped 9.00 MiB"),
        (load(("CPU_Mapped", 37), ("CPU_KLEIDIAI", 18)), "sme2", "other weights"),
    ],
)
def test_undetermined(log, cpu, reason):
    result = check(log, cpu)
    assert result.status == "undetermined"
    assert reason in result.reason
