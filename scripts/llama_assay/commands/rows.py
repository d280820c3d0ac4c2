"""Running a comparison. With no flags that say what to time, it times what the change touches."""

from collections import Counter
from collections.abc import Iterator

from llama_assay.stages.findings import Findings
from llama_assay.stages.reach.findings import Missed, missed_by
from llama_assay.stages.tables import FailureRow
from llama_assay.study.drafts.compare import Comparison
from llama_assay.study.drafts.rows import Choice, Row
from llama_assay.system.progress import tell
from llama_assay.text import some_of
from llama_assay.workflow.run import run

_MOST_MODELS = 2
# The stages that wait until it is known which rows run the change.
_OF_THE_ROWS = ("output", "measure", "timing", "dispatch", "backend_ops", "reference", "quality")


def run_comparison(draft: Comparison, *, choosing: bool, verbose: bool) -> Findings:
    study = draft.save()
    if choosing:
        found = run(study, verbose=verbose, without=_OF_THE_ROWS)
        if found.summary and not _in_the_way(found):
            return found
        if choice := choose(found):
            tell(f"{choice.why}, so others are timed")
            draft.choose(choice)
        if _set_apart(found, draft) or choice:
            study = draft.save()
    while _set_apart(found := run(study, verbose=verbose), draft):
        study = draft.save()
    return found


def _set_apart(findings: Findings, draft: Comparison) -> bool:
    for name in (names := _in_the_way(findings)):
        tell(f"{name} has failed, so the others go on without it")
        draft.set_apart(name)
    return bool(names)


def _in_the_way(findings: Findings) -> list[str]:
    """The candidates that cannot be built or run, if the baseline and another one can."""
    plan, crashed = findings.plan, {row.arm for row in findings.tables[FailureRow]}
    arms, failed = plan.experiments[0].arms, []
    for arm in arms:
        assert arm.launch.build
        build = plan.by_ref[plan.built[arm.launch.build.identity]]
        is_unbuilt = any(findings.stored[ref].culprit for ref in (build.ref, *build.recipe.checks))
        failed += [arm.name] if is_unbuilt or arm.name in crashed else []
    return failed if arms[0].name not in failed and len(failed) < len(arms) - 1 else []


def choose(findings: Findings) -> Choice | None:
    """From a run in which nothing has been timed yet. None if the usual rows will do."""
    (planned,) = findings.plan.experiments
    of_arms = [missed_by(planned, n, findings.stored) for n in range(1, len(planned.arms))]
    missed, some_ran = [each for own, _ in of_arms for each in own], any(ran for _, ran in of_arms)
    if not some_ran and (program := next((each.program for each in missed if each.program), "")):
        return Choice(why=_why([each for each in missed if each.program]), program=program)
    rows = list(_of_stand_ins(missed)) or ([] if some_ran else list(_of_architectures(missed)))
    if not rows:
        return None
    reached = [each for each in missed if each.tiny_run or (each.architecture and not some_ran)]
    return Choice(why=_why(reached), rows=tuple(rows), keeps_the_usual=some_ran)


def _of_stand_ins(missed: list[Missed]) -> Iterator[Row]:
    runs = Counter(each.tiny_run for each in missed if each.tiny_run)
    for tiny, _ in runs.most_common(_MOST_MODELS):
        model = {"like": tiny.like} | ({"quantize": tiny.type} if tiny.type else {})
        yield Row(model=model, args=tiny.args, prompt=tiny.prompt, generate=tiny.generate)


def _of_architectures(missed: list[Missed]) -> Iterator[Row]:
    names = Counter(each.architecture for each in missed if each.architecture)
    for name, _ in names.most_common(_MOST_MODELS):
        yield Row(model={"tiny": name}, args=(), prompt=True, generate=True)


def _why(missed: list[Missed]) -> str:
    return f"the usual rows do not run {some_of(each.place for each in missed)}"
