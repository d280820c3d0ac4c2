"""Running cases until the changed code has run or the time is spent, and keeping what they show."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llama_assay.stages.cases import failures
from llama_assay.stages.cases.case import Case
from llama_assay.stages.cases.choosing import SMALL, SMALLEST, Chooser, Request, reaches
from llama_assay.stages.cases.comparing import Outcome, Pair
from llama_assay.stages.cases.evidence import UNPACKED, Example, Tally
from llama_assay.stages.cases.sides import Harness
from llama_assay.stages.cases.upstream import UpstreamCases
from llama_assay.system.log import JobLog
from llama_assay.system.progress import Status
from llama_assay.verdicts.cases import FAILED, gravity

# Of the budget. That every changed line has run does not show that it is right at every size.
_LEAST_SHARE, _TO_SHRINK, _AFTER_WRONG = 0.7, 0.15, 0.1
_SHARE_WITH_COUNTERS, _AT_ONCE = 0.3, 16
_MOST_WRONG, _MOST_FAILED, _MOST_EXAMPLES, _MOST_SHRUNK = 12, 200, 24, 3


@dataclass(frozen=True)
class Limits:
    seconds: float
    threads: Sequence[int]
    """Empty for any."""
    cheap_threads: int
    """More than these wait for each other by spinning, and so are seldom drawn."""
    slowness: float
    on_a_gpu: bool = False
    """There a case costs far more than asking the counters about it."""


class Search:
    def __init__(
        self,
        pair: Pair,
        counted: Harness | None,
        chooser: Chooser,
        upstream: UpstreamCases,
        limits: Limits,
        folder: Path,
        log: JobLog,
    ) -> None:
        self._pair, self._counted, self._chooser, self._upstream = pair, counted, chooser, upstream
        self._limits, self._folder, self._log = limits, folder, log
        self._counts: dict[tuple[str, str], Counter[str]] = {}
        self._sizes: dict[tuple[str, str], tuple[set[int], set[int]]] = {}
        self._buffers: dict[tuple[str, str], dict[str, bool]] = {}
        self._failed: Counter[tuple[str, str]] = Counter()
        self._began, self._done = time.monotonic(), 0
        self._end = math.inf
        """Set once the arm is wrong. More cases can then only tell where else it is."""
        self.examples: dict[tuple[str, str], tuple[Outcome, Example]] = {}
        self.uncompared = 0
        self._spent: dict[str, float] = {}
        """On a GPU, by operation. A driver compiles some far longer than others."""
        self.moved: set[int] = set()
        """On a GPU, the counters that any case has moved, compared or not."""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def run(self, has_all_run: Callable[[], bool]) -> None:
        """However slow the machine is, every operation gets its first cases."""
        budget = self._limits.seconds
        first = self._chooser.first(1 / min(self._limits.slowness, 2))
        (self._scout_a_gpu if self._limits.on_a_gpu else self._scout)(first)
        self._log.note(f"looking for what reaches the change took {self.seconds:.1f} s")
        self._go_on(max(_LEAST_SHARE * budget, self.seconds + budget / 2), _SHARE_WITH_COUNTERS)
        if self._end == math.inf and not has_all_run():
            self._go_on(max(budget, self.seconds + budget / 10), 1)
        self._log.note(f"{self._done:,} cases took {self.seconds:.1f} s")

    def _scout(self, requests: Sequence[Request]) -> None:
        """With counters, it compares those that enter the change, and one of each operation."""
        counted, ops = self._counted, set[str]()
        for start in range(0, len(requests), _AT_ONCE):
            drawn = self._drawn(requests[start : start + _AT_ONCE], few_threads=bool(counted))
            lines = [str(each.case) for each in drawn]
            answers = counted.ask_all(lines, self._pair.patience) if counted else []
            for request, answer in itertools.zip_longest(drawn, answers):
                op, moved = request.case.op, answer.said.get("counters", ()) if answer else ()
                if answer and "type" in answer.said:
                    self._note_buffer(request.case, answer.said["type"], reaches(moved))
                has_moved = reaches(moved) or self._chooser.is_new(moved)
                is_telling = has_moved or not answer or answer.fault or op not in ops
                if is_telling and self._chooser.is_open(op):
                    ops.add(op)
                    self._note(request, self._pair.compare(request.case), moved)

    def _scout_a_gpu(self, requests: Sequence[Request]) -> None:
        """Those that move a new counter, the plainest first. The time starts only after this."""
        found = self._entering(requests)
        found.sort(key=lambda each: (each[0].case.is_upstreams, each[0].case.op.count("+")))
        self._log.note(f"{len(found)} cases enter the change; that took {self.seconds:.1f} s")
        self._began, budget = time.monotonic(), self._limits.seconds
        tried = set[str]()
        for request, moved in found:
            until = 0 if request.case.op in tried else budget / (4 if self._counted else 1)
            tried.add(request.case.op)
            if self.seconds < min(budget if self._chooser.is_new(moved) else until, self._end):
                self._compare_on_a_gpu(request, moved)

    def _entering(self, requests: Sequence[Request]) -> list[tuple[Request, Collection[int]]]:
        """As they were drawn, with the counters that each has moved. Without counters, all."""
        found: list[tuple[Request, Collection[int]]] = []
        for start in range(0, len(requests), _AT_ONCE):
            drawn = self._drawn(requests[start : start + _AT_ONCE], few_threads=True)
            if not self._counted:
                found += ((request, ()) for request in drawn)
                continue
            answers = self._counted.ask_all([str(e.case) for e in drawn], self._pair.patience)
            for request, answer in zip(drawn, answers, strict=True):
                if (moved := answer.said.get("counters", ())) or answer.fault:
                    found.append((request, moved))
                    self.moved.update(moved)
        return found

    def _go_on_a_gpu(self, until: float) -> None:
        while self.seconds < min(until, self._end) and (requests := self._chooser.next(_AT_ONCE)):
            for request, moved in self._entering(requests):
                op, spent = request.case.op, self._spent
                # No operation goes on while it has had the most time, and more than its share.
                has_time = spent.get(_account(request.case), 0) < max(
                    [self._limits.seconds / (len(spent) or 1), *spent.values()]
                )
                is_wanted = has_time or (reaches(moved) and self._chooser.is_new(moved))
                if is_wanted and self._chooser.is_open(op) and self.seconds < min(until, self._end):
                    self._compare_on_a_gpu(request, moved)

    def _compare_on_a_gpu(self, request: Request, moved: Collection[int]) -> None:
        before, account = self.seconds, _account(request.case)
        self._note(request, self._pair.compare(request.case), moved)
        self._spent[account] = self._spent.get(account, 0) + self.seconds - before

    def _go_on(self, until: float, share_with_counters: float) -> None:
        if self._limits.on_a_gpu:
            self._go_on_a_gpu(until)
            return
        began, with_counters = self.seconds, 0.0
        while self.seconds < min(until, self._end) and (requests := self._chooser.next(_AT_ONCE)):
            share = share_with_counters if self._chooser.has_reached else 1
            has_time = with_counters <= share * (self.seconds - began)
            is_cheap = requests[0].effort <= 8 * SMALL
            counted, before = self._counted if is_cheap and has_time else None, self.seconds
            for request in self._drawn(requests, few_threads=False):
                if not self._chooser.is_open(request.case.op) or self.seconds > until:
                    continue
                if counted:
                    counted.send(str(request.case))
                outcome = self._pair.compare(request.case)
                said = counted.receive(self._pair.patience / 10).said if counted else {}
                self._note(request, outcome, said.get("counters", ()))
            with_counters += self.seconds - before if counted else 0

    def _note(self, request: Request, outcome: Outcome, moved: Collection[int]) -> None:
        self._done += 1
        if self._done % 256 == 0:
            self._log.progress.show(Status(f"{self._done:,} cases"))
        if outcome.finding not in ("same", "undefined"):
            outcome = self._looked_into(outcome)
        if outcome.finding == "undefined":
            self.uncompared += 1
            return
        if self._chooser.is_open(request.case.op):
            self._chooser.note(request, moved)
        self._count(outcome, is_reaching=reaches(moved) or outcome.finding != "same")

    def _drawn(self, requests: Sequence[Request], *, few_threads: bool) -> list[Request]:
        """The arm draws them, since it may take more than the baseline does."""
        lines = [self._line(each, few_threads=few_threads) for each in requests]
        answers = self._pair.arm.ask_all([line for _, line in lines], self._pair.patience)
        found = []
        for request, (case, line), answer in zip(requests, lines, answers, strict=True):
            said = (
                self._pair.baseline.ask(line, self._pair.patience) if answer.fault else answer
            ).said
            if "parameters" in said:
                found.append(replace(request, case=case.as_built(said["parameters"])))
        return found

    def _line(self, request: Request, *, few_threads: bool) -> tuple[Case, str]:
        chance, limits = self._chooser.chance, self._limits
        case, effort = request.case.having(seed=chance.randrange(1000)), request.effort
        if effort > SMALL:
            effort = max(int(effort / limits.slowness), SMALL)
        orders = f"@draw={chance.getrandbits(39)} @effort={effort} @vary={request.varied}"
        orders += f" @least={effort // 6}" if effort > SMALLEST else ""
        orders += " @keep" if request.keeps_types else ""
        if limits.threads:
            case, orders = case.having(threads=chance.choice(limits.threads)), f"{orders} @threads"
        elif few_threads:
            orders += " @most_threads=1"
        elif limits.cheap_threads:
            orders += f" @most_threads={limits.cheap_threads if chance.random() > 0.03 else 16}"
        return case, f"{case} {orders}"

    def _looked_into(self, outcome: Outcome) -> Outcome:
        """The first of its kind, or a graver one, has to repeat, and is kept as an example."""
        op, kind = key = _key(outcome)
        earlier = self.examples.get(key)
        if outcome.finding in FAILED and _is_news(outcome, earlier):
            outcome = self._pair.repeated(outcome)
        is_news = _is_news(outcome, earlier)
        # Those of test-backend-ops cannot be shrunk, and must not take the places of ours.
        alike = sum(
            (found.finding, found.case.is_upstreams) == (outcome.finding, outcome.case.is_upstreams)
            for found, _ in self.examples.values()
        )
        if is_news and outcome.finding not in ("same", "undefined") and alike < _MOST_EXAMPLES:
            small = outcome
            if outcome.finding in ("wrong", "approximate") and alike < _MOST_SHRUNK:
                small = failures.shrunk(
                    outcome, self._pair, _TO_SHRINK * self._limits.seconds / (1 + alike)
                )
            stem = self._folder / f"{op}-{kind}".lower()
            example = failures.keep(small, kind, stem, self._upstream)
            self.examples[key] = small, example
            if small.finding == "wrong" and not small.case.is_upstreams:
                self._end = min(self._end, self.seconds + _AFTER_WRONG * self._limits.seconds)
            self._log.note(f"{small.finding}: {example.case}: {example.seen}")
        self._failed[op, outcome.finding] += 1
        is_hanging = outcome.finding == "wrong" and outcome.arm.fault == "hang"
        if (
            is_hanging
            or self._failed[op, "wrong"] >= _MOST_WRONG
            or self._failed[op, "approximate"] >= _MOST_FAILED
        ):
            self._chooser.retire(op)
        return outcome

    def _count(self, outcome: Outcome, *, is_reaching: bool) -> None:
        said = outcome.arm.said or outcome.baseline.said
        self._counts.setdefault(key := _key(outcome), Counter()).update(
            cases=1,
            identical=outcome.is_identical,
            failed=outcome.finding in FAILED,
            reaching=is_reaching,
            upstream=outcome.case.is_upstreams,
        )
        self._note_buffer(outcome.case, key[1], is_reaching)
        widths, threads = self._sizes.setdefault(key, (set(), set()))
        widths.add(said["width"])
        threads.add(said["threads"])

    def _note_buffer(self, case: Case, kind: str, is_reaching: bool) -> None:
        buffers = self._buffers.setdefault((case.op, kind), {})
        buffer = case.parameters.get("buffer", UNPACKED)
        buffers[buffer] = is_reaching or buffers.get(buffer, False)

    def tallies(self) -> list[Tally]:
        return [
            Tally(
                op=op,
                type=kind,
                widths=(min(widths), max(widths)),
                threads=(min(threads), max(threads)),
                buffers=self._buffers[op, kind],
                **self._counts[op, kind],
            )
            for (op, kind), (widths, threads) in sorted(self._sizes.items())
        ]


def _account(case: Case) -> str:
    """test-backend-ops has dozens of long graphs around one kernel. They share their time."""
    return "" if case.is_upstreams and "+" in case.op else case.op


def _is_news(outcome: Outcome, earlier: tuple[Outcome, Example] | None) -> bool:
    """Ours can be shrunk, and say what they are, so they replace those of test-backend-ops."""

    def rank(each: Outcome) -> tuple[int, bool]:
        return gravity(each.finding), not each.case.is_upstreams

    return not earlier or rank(outcome) > rank(earlier[0])


def _key(outcome: Outcome) -> tuple[str, str]:
    said, parameters = outcome.arm.said or outcome.baseline.said, outcome.case.parameters
    kind = said["type"]
    return outcome.case.op, parameters.get("to", kind) if kind == "f32" else kind
