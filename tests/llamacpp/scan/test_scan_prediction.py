import pytest
from scan_files import record

from llama_assay.llamacpp.fastpaths_cpu import TargetCpu
from llama_assay.llamacpp.scan.prediction import Prediction, predict

PIN, AUGUST, JULY = "f5e6915c", "4df29be4", "78d2f524"
KLEIDIAI = {"GGML_CPU_KLEIDIAI": "ON"}
CROSS = {**KLEIDIAI, "GGML_NATIVE": False}


def one(kind, cpu, commit=PIN, options=None, *, shape=(256, 256), name="blk.0.ffn_up", **more):
    scanned = record((f"{name}.weight", kind, shape))
    return predict(scanned, TargetCpu.named(cpu), commit, options, **more)


@pytest.mark.parametrize(
    ("kind", "cpu", "commit", "options", "path", "evidence"),
    [
        ("Q4_0", "avx2", PIN, {}, "repack", "observed"),
        ("Q8_0", "avx2", PIN, KLEIDIAI, "neither", "observed"),
        ("Q4_0", "avx2", PIN, {"GGML_CPU_REPACK": "off"}, "neither", "inferred"),
        ("Q4_0", "avx2", "0123456789", {}, "repack", "inferred"),
        ("Q2_K", "AVX-512", PIN, {}, "repack", "inferred"),
        ("Q2_K", "avx512", PIN, {"GGML_NATIVE": "OFF"}, "neither", "inferred"),
        ("Q8_0", "amx", PIN, {}, "amx", "inferred"),
        ("Q4_0", "amx", PIN, {"GGML_NATIVE": 0}, "repack", "inferred"),
        ("Q4_0", "n2", PIN, {}, "repack", "inferred"),
        ("Q6_K", "n2", PIN, KLEIDIAI, "kleidiai", "observed"),
        ("Q6_K", "n2", AUGUST, KLEIDIAI, "repack", "inferred"),
        ("Q4_K", "n2", PIN, KLEIDIAI, "repack", "observed"),
        ("Q4_K", "sme", PIN, KLEIDIAI, "repack", "inferred"),
        ("Q4_K", "sme2", PIN, KLEIDIAI, "kleidiai", "observed"),
        ("Q5_0", "sme2", PIN, KLEIDIAI, "neither", "inferred"),
        ("Q4_0", "n1", PIN, CROSS, "kleidiai", "observed"),
        ("Q4_0", "n1", AUGUST, CROSS, "neither", "inferred"),
        ("Q5_K", "n1", PIN, {**CROSS, "GGML_CPU_ARM_ARCH": "armv8.2-a"}, "neither", "inferred"),
        ("Q5_K", "n1", PIN, {**CROSS, "GGML_CPU_ARM_ARCH": "armv9-a"}, "repack", "inferred"),
        ("F32", "sme2", AUGUST, KLEIDIAI, "kleidiai", "inferred"),
        ("F32", "sme2", JULY, KLEIDIAI, "neither", "inferred"),
        ("Q1_0", "n1", PIN, {}, "repack", "inferred"),
        ("Q1_0", "n1", JULY, {}, "neither", "inferred"),
    ],
)
def test_the_path_depends_on_cpu_commit_and_build(kind, cpu, commit, options, path, evidence):
    (route,) = one(kind, cpu, commit, options).routes
    assert (route.path, route.evidence) == (path, evidence)


def test_shapes_and_experts():
    (odd,) = one("Q4_0", "avx2", shape=(256, 516)).routes
    assert (odd.path, odd.why) == ("neither", "rows no multiple of 8")
    assert one("Q4_0", "n1", shape=(256, 516)).share("repack") == 1
    stack = {"options": KLEIDIAI, "shape": (256, 256, 4)}
    assert one("Q4_0", "n2", name="blk.0.ffn_up_exps", **stack).share("repack") == 1
    assert one("Q4_0", "n2", name="blk.0.attn_k_b", **stack).share("neither") == 1


@pytest.mark.parametrize("name", ["blk.0.ssm_conv1d", "position_embd", "per_layer_token_embd"])
def test_tables_that_are_not_multiplied(name):
    assert one("Q4_0", "avx2", name=name).routes == ()


def test_the_embedding_counts_only_when_it_is_the_output():
    cpu = TargetCpu.named("avx2")
    embedding = ("token_embd.weight", "Q4_0", (256, 64))
    tied = predict(record(embedding), cpu)
    assert (tied.share("repack"), tied.plain_bytes) == (1, 9216)
    assert (
        predict(record(embedding, ("output.weight", "Q6_K", (256, 64))), cpu).share("neither") == 1
    )
    assert predict(record(embedding, architecture="bert"), cpu).routes == ()
    assert predict(record(embedding, architecture="bitnet"), cpu).share("neither") == 1


def test_says_what_it_does_not_know():
    assert "inferred from f5e6915c" in one("Q4_0", "avx2", "master").notes[0]
    assert one("Q4_0", "avx2", patched=True).evidence == "inferred"
    weight = ("blk.0.ffn_up.weight", "Q4_0", (256, 256))
    assert predict(record(weight), TargetCpu.from_features("riscv64", ["v"])).share("unknown") == 1
    projector = record(weight, architecture="clip")
    assert predict(projector, TargetCpu.named("avx2")).share("unknown") == 1


def test_advice():
    assert one("Q4_0", "avx2").advice == ()
    assert one("Q4_0", "n2").advice == ("With GGML_CPU_KLEIDIAI=ON, 100% would reach KleidiAI.",)
    assert "At commit f5e6915c, 100%" in one("Q6_K", "n2", JULY, KLEIDIAI).advice[0]
    assert "(Q5_0) would reach the repacked kernels as Q4_0" in one("Q5_0", "avx2").advice[0]
    assert one("Q5_0", "avx2", shape=(256, 516)).advice == ()
    assert "SIGILL" in one("Q4_0", "sme", JULY, KLEIDIAI).notes[0]


def test_a_cpu_from_its_flags_and_a_round_trip():
    cpu = TargetCpu.from_features("arm64", ["fp", "asimd", "asimddp"])
    assert cpu.features == TargetCpu.named("Neoverse N1").features
    prediction = one("Q5_0", "n1")
    assert Prediction.model_validate_json(prediction.model_dump_json()) == prediction


def test_layers_that_the_loader_skips_are_not_counted():
    used = ("blk.0.ffn_up.weight", "Q4_0", (256, 256))
    skipped = [(f"blk.1.{name}.weight", "Q8_0", (256, 256)) for name in ("ffn_up", "nextn.eh_proj")]
    found = predict(record(used, *skipped), TargetCpu.named("avx2"))
    assert (found.share("repack"), found.plain_bytes) == (1, 0)


def test_a_forks_own_type_has_no_known_path():
    scanned = record(("blk.0.ffn_up.weight", "Q4_0", (256, 256)))
    own = scanned.tensors[0].model_copy(update={"type": "TYPE_139"})
    found = predict(scanned.model_copy(update={"tensors": (own,)}), TargetCpu.named("avx2"))
    assert found.share("unknown") == 1
