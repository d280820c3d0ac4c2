import pytest

from llama_assay.errors import StageError
from llama_assay.llamacpp import completion

TIMINGS = "x: prompt eval time =  200.00 ms /  64 tokens (9 t/s)\n"
TIMINGS += "x:        eval time =  500.00 ms /  {} (9 t/s)\n"


@pytest.mark.parametrize("count", ["10 runs", "11 tokens"])
def test_both_tools_ways_of_counting_give_one_rate(count):
    assert completion.read_timings(TIMINGS.format(count), 11) == completion.Timings(64, 320, 20)


@pytest.mark.parametrize(
    ("log", "cause"), [("", "without its timings"), (TIMINGS.format("3 runs"), "4 of the 11")]
)
def test_a_generation_that_failed_or_ended_early_is_no_sample(log, cause):
    with pytest.raises(StageError, match=cause):
        completion.read_timings(log, 11)


def test_only_flags_that_the_binary_offers_are_passed():
    offered = "-cnv, --conversation, -no-cnv\n-st, --single-turn\n--seed-file"
    assert completion.arguments("llama-completion", offered, "m", "f", 2)[6:] == ["-no-cnv"]
    assert completion.arguments("llama-cli", offered, "m", "f", 2)[6:] == ["-st"]
