"""One study's flags, for binaries of different ages."""

import pytest

import stand_ins
from llama_assay.errors import StageError
from llama_assay.llamacpp import bench, server
from llama_assay.llamacpp.buffers import model_loads
from llama_assay.llamacpp.spelling import spelled

HELP = {
    "bench": "--model -fa, --flash-attn <on|off|auto> -lm, -d, --progress --no-warmup jsonl",
    "old bench": "--model -fa, --flash-attn <0|1> -mmp, --mmap <0|1> --progress jsonl",
    "fork's bench": "--model -fa, --flash-attn <0|1> -mmp, --mmap <0|1> -w, --warmup <0|1>",
    "tool": "--model -fa, --flash-attn [on|off|auto] -lm, --load-mode MODE",
    "old tool": "--model -fa, --flash-attn    enable Flash Attention --no-mmap",
    "fork's tool": "--model -no-fa, --no-flash-attn   disable it",
}


@pytest.mark.parametrize(
    ("program", "given", "expected"),
    [
        ("bench", "-fa 1 -mmp 0 -d 8 --progress", "-fa on -lm none -d 8 --progress"),
        ("bench", "-fa auto -o jsonl", "-fa auto -o jsonl"),
        ("old bench", "-fa on -lm none --no-warmup -d 0", "-fa 1 -mmp 0"),
        ("old bench", "--flash-attn off -ngl -1", "-fa 0 -ngl -1"),
        ("fork's bench", "--progress -o jsonl --no-warmup", "-o json -w 0"),
        ("tool", "-fa --no-mmap", "-fa on -lm none"),
        ("old tool", "-fa on -lm none", "-fa --no-mmap"),
        ("old tool", "-fa off --mmap -t 2", "-t 2"),
        ("fork's tool", "-fa off", "--no-flash-attn"),
    ],
)
def test_each_binary_gets_its_own_spelling(program, given, expected):
    assert spelled(given.split(), HELP[program]) == expected.split()


@pytest.mark.parametrize(("given", "message"), [("-fa auto", "say on or off"), ("-d 8", "no -d")])
def test_what_a_binary_lacks_is_refused(given, message):
    with pytest.raises(StageError, match=message):
        spelled(given.split(), HELP["old bench"])


def test_flash_attention_that_stays_off_fails_the_arm(lab):
    sections = stand_ins.install(lab, m="100 0")
    script = (lab.folder / "bin" / "llama-bench").read_text()
    lab.write("bin/llama-bench", script.replace('{\\"n_p', '{\\"flash_attn\\": false, \\"n_p'))
    experiment = {"build": "b", "model": "m", "args": "-fa on", "dispatch": False}
    lab.study(**sections, experiments={"e": experiment})
    assert "was given -fa on, and reports flash_attn False" in lab.run(code=4)


def test_a_result_may_be_a_member_of_a_list():
    said = '[\n  {\n    "n_prompt": 0,\n    "n_gen": 4,\n    "avg_ns": 2000000000\n  }\n]\n'
    assert bench.read_result(said, 0, 4).seconds == 2


def test_older_names_of_buffers():
    log = "load_tensors: CPU_AARCH64 model buffer size = 2.00 MiB\n"
    log += "llm_load_tensors: CPU buffer size = 1.00 MiB\ninit: CPU buffer size = 9.00 MiB\n"
    assert model_loads(log)[0].bytes == {"CPU_REPACK": 2 << 20, "CPU": 1 << 20}


def test_an_older_server_gives_its_counts_in_other_ways():
    closing = {"tokens_evaluated": 10, "timings": {"prompt_n": 7}}
    assert server.closing_counts(closing)["cached"] == 3
    assert server.tokens_so_far({"content": "a", "stop": False}, 4) == 5
