"""Public traces as they are published, and the part of one that a round replays."""

import json
import re

import pytest

import stand_ins
from llama_assay.errors import InputError
from llama_assay.stages.traffic import TrafficRecipe
from llama_assay.stages.traffic.run import draw
from llama_assay.study.traces.excerpt import Choice, read_excerpt


def lines(*items):
    return "".join(f"{json.dumps(item)}\n" for item in items)


def turns(*texts):
    return [{"from": ("human", "gpt")[n % 2], "value": text} for n, text in enumerate(texts)]


AZURE = """TIMESTAMP,ContextTokens,GeneratedTokens
2024-05-31 23:59:59.0000000,30,5
2024-05-31 23:59:59.2500000,50,3
2024-06-01 00:00:02.0000000,10,7
"""
BURST = """Timestamp,Session ID,Model,Request tokens,Response tokens,Total tokens,Log Type
5,,ChatGPT,30,5,35,API log
5.25,a1,GPT-4,50,3,53,Conversation log
6,,ChatGPT,12,0,12,API log
8,,ChatGPT,10,7,17,API log
"""
SIZES = ((0, 30, 5), (250, 50, 3), (3000, 10, 7))
MOONCAKE = lines(*({"timestamp": t, "input_length": p, "output_length": g} for t, p, g in SIZES))
SAME_TRAFFIC = {
    "azure": AZURE,
    "azure with offsets": AZURE.replace("59.0000000", "59.000000+00:00").replace(
        "00:00:02.0000000", "02:00:02+02:00"
    ),
    "burstgpt": BURST,
    "saved by a spreadsheet": "\ufeff" + BURST.replace(",", ";").replace(".", ",") + ";;;\n",
    "utf-16 with tabs": BURST.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "mooncake": MOONCAKE,
    "a list": json.dumps(list(map(json.loads, MOONCAKE.splitlines())), indent=1),
}


def drawn(lab, text, **choice):
    return draw(TrafficRecipe(choice=Choice(**choice)), lab.write("trace", text))


@pytest.mark.parametrize("form", SAME_TRAFFIC)
def test_every_format_gives_the_same_requests(lab, form):
    found = drawn(lab, SAME_TRAFFIC[form])
    assert [(r.at * 1000, len(r.prompt), r.generate) for r in found] == list(SIZES)


def test_conversations_give_their_text_and_the_length_of_their_reply(lab):
    shared = [{"conversations": each} for each in (turns("Why?", "So it is."), [], turns("Hi"))]
    assert [(r.prompt, r.generate) for r in drawn(lab, json.dumps(shared))] == [("Why?", 4)]
    said = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": [{"text": "Hi"}]},
    ]
    (request,) = drawn(lab, lines({"messages": said, "max_completion_tokens": 3}))
    assert (request.prompt, request.generate) == ("system: Be kind.\nuser: Hi\nassistant:", 3)


def test_a_role_is_read_in_any_case(lab):
    shared = json.dumps([{"conversations": turns("Why?", "So it is.")}])
    assert drawn(lab, shared.replace("human", "Human ")) == drawn(lab, shared)
    said = [{"role": "User", "content": "Why?"}, {"role": "Assistant", "content": "So it is."}]
    (request,) = drawn(lab, lines({"messages": said}))
    assert (request.prompt, request.generate) == ("user: Why?\nassistant:", 4)


@pytest.mark.parametrize(
    "times", [(0, 500), (1.7e9, 1.7e9 + 0.5), ("2025-01-01T00:00:00Z", "2025-01-01T00:00:00.5Z")]
)
def test_a_timestamp_is_a_time(lab, times):
    text = lines(*({"prompt": "a", "max_tokens": 1, "timestamp": time} for time in times))
    assert [request.at for request in drawn(lab, text)] == [0, 0.5]


def test_times_that_go_unused_may_be_of_any_kind(lab):
    text = lines({"prompt": "a", "max_tokens": 1, "timestamp": "Mon 10:00"})
    assert [request.at for request in drawn(lab, text, on_time=False)] == [None]


def test_prompts_share_the_blocks_that_the_trace_says(lab):
    rows = ({"input_length": 600, "output_length": 1, "hash_ids": [7, n]} for n in range(2))
    one, other = (request.prompt for request in drawn(lab, lines(*rows)))
    assert one[:512] == other[:512]
    assert one[512:] != other[512:]


def test_small_blocks_are_told_by_their_number_and_come_with_seconds(lab):
    row = {"input_length": 64, "output_length": 8}
    items = (
        row | {"timestamp": at, "hash_ids": [7, n, n + 1, n + 2]} for at, n in ((0, 10), (0.42, 20))
    )
    one, other = drawn(lab, lines(*items))
    assert (one.prompt[:16], other.at) == (other.prompt[:16], 0.42)
    assert one.prompt[16:32] != other.prompt[16:32]


def test_a_batch_file_of_openai_gives_its_requests(lab):
    body = {"messages": [{"role": "user", "content": "Name three rivers."}], "max_tokens": 16}
    (request,) = drawn(lab, lines({"custom_id": "r0", "method": "POST", "body": body}))
    assert (request.generate, "three rivers" in request.prompt) == (16, True)


def test_a_window_of_a_long_trace_is_sped_up_and_the_rest_is_not_read(lab):
    text = BURST.partition("\n")[0] + "".join(f"\n{n},,m,{n + 1},2,9,log" for n in range(5000))
    choice = Choice(start=60, window=10, speedup=4, context=70)
    found = read_excerpt(lab.write("trace", f"{text}\nbroken"), choice)
    assert [(r.at, r.tokens) for r in found.requests] == [(n / 4, 61 + n) for n in range(8)]
    assert found.omissions() == (
        "60 before the start (rows 2, 3, 4, ...); 2 that may need a context of over 70 tokens "
        "(rows 70, 71); 1,000 after the window (rows 72, 73, 74, ...); all from row 1,072 on"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "has no requests"),
        ('{"prompt": "a", "generate": 1}\n{"prompt": "a"}', ":2: generate: Field required"),
        ('[{"prompt": "a",', "not one JSON object a line"),
        (lines({"prompt": "a", "generate": 1, "at": 0}, {"prompt": [1], "generate": 1}), "do not"),
        ("[1]", ":1: it is no request"),
        ("when,in,out\n1,2,3", ":1: not one JSON object a line, and no table that we know"),
        (AZURE.replace("2024-06-01", "01/06/2024"), ":4: '01/06/2024 00:00:02.0000000' is no"),
        (AZURE.replace("2024-06-01 00:00:02.0", "45444.0"), ":4: '45444.0000000' may be a spread"),
        (BURST.replace("8,,", '"1,000",,'), ":5: '1,000' may have a thousands separator"),
        (BURST.replace(",", ";").replace("8;;", "1.000;;"), ":5: '1.000' may have a thousands"),
        (MOONCAKE.replace("250", "0.25"), ":2: the timestamp 0.25 may be seconds or milli"),
        (AZURE.replace(",50,", ",1,050,"), ":3: it has 4 columns"),
        (AZURE.replace(",50,", ",1.000,"), ":3: '1.000' is not a whole number"),
        (AZURE.replace(",50,", ",-5,"), ":3: '-5' is not a number of 0 or more"),
        (AZURE.replace(",50,", ",99000000,"), "64 MiB of prompts; take a part of it"),
    ],
)
def test_a_bad_trace_is_refused_with_its_line(lab, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        drawn(lab, text)


def replaying(lab, workload, **more):
    lab.write("burst.csv", BURST)
    experiment = {"driver": "server", "build": "b", "model": "m", "dispatch": False, "rounds": 1}
    experiment |= {"workloads": {"w": workload}, "warmup": 0} | more
    lab.study(**stand_ins.install(lab, m="1 0"), experiments={"e": experiment})


def test_a_run_says_which_format_it_took_and_which_rows_it_left_out(lab):
    replaying(lab, {"trace": "burst.csv", "speedup": 10})
    assert (
        "burst.csv was read as BurstGPT's format, with timestamps in seconds. A round sends 3 "
        "requests in 0.3 s. Left out: 1 that failed, or lack a prompt or a reply (row 4)"
    ) in lab.run()
    sent = [(row["planned"], row["tokens"]) for row in lab.table("requests")]
    assert sent == [("0", "5"), ("0.025", "3"), ("0.3", "7")]


@pytest.mark.parametrize(
    ("workload", "cause"),
    [
        ({"trace": "burst.csv"}, "its last request is due after 3 s, and the timeout is 2 s"),
        ({"prompt": 4, "generate": 4, "rate": "1/s"}, "lower requests, or raise"),
        ({"prompt": 8000, "generate": 4, "requests": 9000}, "over the limit of 64 MiB"),
        ({"prompt": 4, "generate": 4, "window": 5}, "window: goes with trace"),
        ({"trace": "burst.csv", "start": "1h"}, "no requests, but for 4 before the start"),
    ],
)
def test_traffic_that_cannot_work_is_refused_before_any_job(lab, workload, cause):
    replaying(lab, workload, timeout=2)
    assert cause in lab.run(code=2)
