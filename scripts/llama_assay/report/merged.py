"""One table from several machines' answers. No figure is pooled."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.report import for_scripts, shapes
from llama_assay.report.for_scripts import Answer
from llama_assay.report.markup import Entry, Page, counted, interval, number
from llama_assay.report.summary import LATENCIES, verdict_with_output
from llama_assay.stages.speed import ComparisonRow, OperationRow
from llama_assay.store.results import Results


@dataclass(frozen=True)
class _Machine:
    name: str
    answer: Answer
    arms: Mapping[str, str]
    """The first file's name for each of its arms."""

    def pair(self, row: ComparisonRow | OperationRow) -> str:
        names = (self.arms.get(name, name) for name in (row.arm, row.baseline))
        return " against ".join(names) if len(self.arms) > 2 else ""


def page_of(paths: Sequence[Path], names: Sequence[str]) -> Page:
    machines, page = _machines(paths, names), Page()
    first, *others = machines[0].arms.values()
    page.line(
        f"{', '.join(others)} against {first}, in {counted(len(machines), 'run')}. Each has its "
        "own rows, and nothing is pooled."
    )
    page.bullets(f"{m.name}: {m.answer.answer}" for m in machines)
    page.records(row for machine in machines for row in _speeds(machine))
    page.records(
        {"Machine": machine.name, **shapes.record(row, machine.pair(row))}
        for machine in machines
        for row in machine.answer.operations
        if row.rounds
    )
    page.records(
        {
            "Machine": each.name,
            "Host": "; ".join((*each.answer.gpus, *each.answer.hosts)),
            "Compiler": ", ".join(dict.fromkeys(arm.compiler for arm in each.answer.arms)),
            "Flags": " ".join(dict.fromkeys(f for arm in each.answer.arms for f in arm.flags)),
            "Output": ", ".join(arm.output for arm in each.answer.arms[1:]),
        }
        for each in machines
    )
    return page


def _machines(paths: Sequence[Path], names: Sequence[str]) -> list[_Machine]:
    if names and len(names) != len(paths):
        raise InputError(f"--names has {counted(len(names), 'name')}, for {len(paths)} results")
    answers = [for_scripts.read(_file_in(path)) for path in paths]
    answers = [_in_the_order_of(answers[0], each) for each in answers]
    found: list[_Machine] = []
    for place, (path, answer) in enumerate(zip(paths, answers, strict=True)):
        if answer.culprits or answer.tuning or len(answer.arms) < 2:
            raise InputError(f"{path} is not the result of a comparison")
        if _sides(answer) != _sides(answers[0]):
            raise InputError(
                f"{path} compares {_told(answer)}, and {paths[0]} compares {_told(answers[0])}; "
                "have everyone run the command at the end of the summary"
            )
        if answer in answers[:place]:
            raise InputError(f"{path} has the same results as {paths[answers.index(answer)]}")
        name = names[place] if names else _hardware(answer)
        name += f" ({place + 1})" if name in (each.name for each in found) else ""
        pairs = zip(answer.arms, answers[0].arms, strict=True)
        found.append(_Machine(name, answer, {own.name: first.title for own, first in pairs}))
    return found


def _file_in(path: Path) -> Path:
    """A results folder, or the one that holds it."""
    if not path.is_dir():
        return path
    within = Results(path / Results().root).for_scripts
    return within if within.exists() else Results(path).for_scripts


def _in_the_order_of(first: Answer, answer: Answer) -> Answer:
    """With --each, a candidate that fails on a machine comes last there."""
    order, own = _sides(first), _sides(answer)
    if own[:1] != order[:1] or sorted(own) != sorted(order):
        return answer
    return answer.model_copy(update={"arms": [answer.arms[own.index(side)] for side in order]})


def _sides(answer: Answer) -> list[tuple[str, list[str]]]:
    """Where nothing was built, or several arms share a build, only its name tells an arm."""
    builds = [(arm.commit, arm.patches) for arm in answer.arms]
    return [
        (
            commit if commit and builds.count((commit, patches)) == 1 else f"{arm.name} {commit}",
            patches,
        )
        for arm, (commit, patches) in zip(answer.arms, builds, strict=True)
    ]


def _told(answer: Answer) -> str:
    return " with ".join(
        " + patch ".join(
            re.sub(r"(?<=\b[0-9a-f]{9})[0-9a-f]{31,}", "", each) for each in (commit, *patches)
        )
        for commit, patches in _sides(answer)
    )


def _hardware(answer: Answer) -> str:
    return next(iter((*answer.gpus, *answer.hosts)), "unknown").partition(", ")[0]


def _speeds(machine: _Machine) -> Iterator[dict[str, str | Entry]]:
    wanted = {*machine.answer.primary_metrics, *LATENCIES}
    rows = [row for row in machine.answer.comparisons if row.metric in wanted]
    several = len({row.experiment for row in rows}) > 1
    for row in rows:
        yield {
            "Machine": machine.name,
            "Experiment": row.experiment if several else "",
            "Arm": machine.pair(row),
            "Model": row.model + (" (stand-in)" if row.stand_in else ""),
            "Threads": number(row.threads, "d"),
            "Workload": row.workload,
            "Test": "" if row.test in row.workload else row.test,
            "Metric": row.metric if wanted - LATENCIES != {row.metric} else "",
            "Before": number(row.baseline_value),
            "After": number(row.value),
            "Ratio": number(row.ratio, ".3f"),
            "95% interval": interval(row.low, row.high, ".3f"),
            "Verdict": verdict_with_output(row),
        }
