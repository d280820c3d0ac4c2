"""With no flags that say what to time, `compare` times what the change touches."""

from collections import Counter
from collections.abc import Iterator

from llama_assay.stages.findings import Findings
from llama_assay.stages.reach.findings import Missed, missed_by
from llama_assay.study.drafts.rows import Choice, Row
from llama_assay.text import some_of

_MOST_MODELS = 2


def choose(findings: Findings) -> Choice | None:
    """From a run in which nothing has been timed yet. None if the usual rows will do."""
    (planned,) = findings.plan.experiments
    missed, some_ran = missed_by(planned, 1, findings.stored)
    if not some_ran and (program := next((each.program for each in missed if each.program), "")):
        return Choice(why=_why([each for each in missed if each.program]), program=program)
    rows = list(_of_stand_ins(missed)) or ([] if some_ran else list(_of_architectures(missed)))
    if not rows:
        return None
    reached = [each for each in missed if each.tiny_run or (each.architecture and not some_ran)]
    return Choice(why=_why(reached), rows=tuple(rows), keeps_the_usual=some_ran)


def _of_stand_ins(missed: list[Missed]) -> Iterator[Row]:
    runs = Counter(each.tiny_run for each in missed if each.tiny_run)
    for run, _ in runs.most_common(_MOST_MODELS):
        model = {"like": run.like} | ({"quantize": run.type} if run.type else {})
        yield Row(model=model, args=run.args, prompt=run.prompt, generate=run.generate)


def _of_architectures(missed: list[Missed]) -> Iterator[Row]:
    names = Counter(each.architecture for each in missed if each.architecture)
    for name, _ in names.most_common(_MOST_MODELS):
        yield Row(model={"tiny": name}, args=(), prompt=True, generate=True)


def _why(missed: list[Missed]) -> str:
    return f"the usual rows do not run {some_of(each.place for each in missed)}"
