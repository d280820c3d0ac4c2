"""`--command` and llama-bench's own flags, as far as the study that they give."""

import pytest
import yaml

from lab import git
from llama_assay.commands import bench_flags, pasted, shell_line
from llama_assay.errors import InputError

SERVER = """\ufeff```bash\r
$ export MODELS=.\r
$ GGML_X="a b" numactl --membind=0 ./build/bin/llama-server \\ \r
    -m "$MODELS/model.gguf" --host 0.0.0.0 --port=8080 \\\r
    -np 3 -c ${CONTEXT_OF_OURS:-4096} --alias \u201cmy model\u201d -v 2>&1 | tee log.txt  # slow\r
```"""


@pytest.fixture
def drafted(lab, engine):
    git(lab.folder, "clone", engine["git"], ".")
    lab.write("ggml/.keep", "")
    lab.write("model.gguf", "weights")

    def draft(*words, code=0):
        said = lab.assay("compare", "HEAD", "HEAD", *words, "--dry-run", code=code)
        if code:
            return said
        return yaml.safe_load((lab.folder / "compare.yaml").read_text())["experiments"]["compare"]

    return draft


def test_a_servers_line_keeps_its_flags_and_loses_its_address(drafted):
    found = drafted("--command", SERVER.replace("numactl --membind=0", "nice"))
    assert (found["driver"], found["model"], found["prefix"]) == ("server", "model.gguf", ["nice"])
    assert found["args"] == ["-np", "3", "-c", "4096", "--alias", "my model"]
    assert found["env"] == {"MODELS": ".", "GGML_X": "a b"}
    assert found["workloads"]["chat"]["concurrency"] == 3


def test_the_line_for_others_gives_the_same_again():
    first = pasted.read(SERVER)
    again = pasted.read(first.line)
    assert (again.env, again.prefix, again.flags) == (first.env, first.prefix, first.flags)


def test_a_chat_line_is_timed_on_its_own_prompt(drafted, lab):
    found = drafted(
        "--command", "llama-cli -m model.gguf -p 'Why is $HOME; blue?' -n -1 -i --temp 0"
    )
    assert (lab.folder / found["text"]).read_text() == "Why is $HOME; blue?"
    assert (found["program"], found["args"]) == ("llama-cli", ["--temp", "0"])
    assert found["workloads"]["text"]["generate"] == 64


def test_a_batched_line_gives_each_row_of_its_table(drafted):
    found = drafted("--command", "llama-batched-bench -m model.gguf -npp 16,32 -ntg 8 -npl 1,4")
    assert found["workloads"] == {
        f"pp{size}+tg8": {"prompt": size, "generate": 8, "concurrency": [1, 4]} for size in (16, 32)
    }


def test_llama_benchs_flags_mean_the_same_in_a_line_and_by_themselves(drafted):
    words = "-m model.gguf -p 0 -n 4 -fa 0,1 -ngl 99 -pg 8,2 -r 5 -o md"
    found = drafted(*words.split())
    assert found == drafted("--command", f"llama-bench {words}")
    assert list(found["workloads"]) == ["tg4 -fa 0", "pp8+tg2 -fa 0", "tg4 -fa 1", "pp8+tg2 -fa 1"]
    assert found["args"] == ["-ngl", "99"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--command", "python serve.py"], "has to start one of llama-bench"),
        (["--command", "llama-server -m 'model.gguf"], "never closed"),
        (["--command", "llama-server -m $NOT_OF_OURS"], "$NOT_OF_OURS, which is not set"),
        (["--command", "llama-server -t $(nproc)"], "runs no $(...)"),
        (["--command", "llama-server --rpc other:50052"], "would reach another host"),
        (["--command", "docker run image llama-server"], "through docker"),
        (["--command", "llama-server -m model.gguf --embedding"], "cannot time a server with"),
        (["--command", "llama-server -m model.gguf", "-t", "1,2"], "are for llama-bench"),
        (["-m", "model.gguf", "-fa"], "-fa needs a value"),
        (["-m", "model.gguf", "-hft", "x"], "HF_TOKEN"),
        (["-m", "model.gguf", "-tb", "4"], "use driver: completion"),
        (["-m", "model.gguf", "-pg", "512"], "as in 512,128"),
        (["-m", "model.gguf", "-t", "1-512", "-d", "1-512", "-ub", "1-512"], "more than 512 rows"),
        (["-m", "model.gguf", "--min-ratio", "98"], "as in 0.98"),
    ],
)
def test_what_cannot_be_timed_is_refused(drafted, words, message):
    assert message in drafted(*words, code=2)


@pytest.mark.parametrize("words", ["--args=-c", "-dio 1", "-mla 3"])
def test_a_flag_that_the_pin_lacks_is_refused_before_any_build(lab, words):
    lab.write("model.gguf", "weights")
    said = lab.assay("profile", "-m", "model.gguf", *words.split(), code=2)
    assert f"has no flag {words.removeprefix('--args=').split()[0]};" in said


def test_a_checkouts_own_llama_bench_says_which_flags_there_are(drafted, lab):
    lab.write("llama-bench.cpp", '"--n-gen" "-fmoe" "--prio"')
    git(lab.folder, "add", "llama-bench.cpp")
    git(lab.folder, "commit", "-m", "A fork")
    words = "-m model.gguf -fmoe 1 --prio 1 --no-warmup -v --progress"
    assert drafted(*words.split())["args"] == ["-fmoe", "1", "--prio", "1", "--no-warmup"]
    assert "has no flag -ncmoe" in drafted("-m", "model.gguf", "-ncmoe", "2", code=2)


def test_the_args_for_others_lack_the_model_and_what_is_ignored():
    words = "-hf o/r:Q4_K_M -r 5 -fa 1 -o md --progress"
    assert bench_flags.about_tests(words.split()) == ["-fa", "1"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("A='x y'; run $A \"$A\" '$A' \\$A \"\"", ("run", "x", "y", "x y", "$A", "$A", "")),
        ("run a#b -ot 'blk\\.(1|2)=CPU' > log &", ("run", "a#b", "-ot", "blk\\.(1|2)=CPU")),
        ("me@box:~/llama.cpp$ run ^\n -x", ("run", "-x")),
    ],
)
def test_words_are_those_of_a_shell(text, words):
    assert [each.words for each in shell_line.commands(text)] == [words]


def test_two_programs_are_one_too_many():
    with pytest.raises(InputError, match="once"):
        pasted.read("llama-server -m a && llama-bench -m a")
