"""Which of an experiment's runs one check can cover."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from llama_assay.drivers.runner import Runner
from llama_assay.llamacpp import bench
from llama_assay.plan.launch import Launch, Run, Setup, Shape


def by_arguments(runs: Iterable[Run]) -> list[list[Run]]:
    """Runs that differ in their sizes and depths alone can be checked in one process."""
    groups: defaultdict[object, list[Run]] = defaultdict(list)
    for run in runs:
        groups[bench.without_depth(run.args), run.files, run.model, run.threads].append(run)
    return list(groups.values())


def prefix_of(run: Run, setup: Setup) -> str:
    """What tells the checks of a matrix's rows apart."""
    own = [run.model_name, f"t{run.threads}" if run.threads else ""]
    varied = len({(each.model, each.threads) for each in setup.runs}) > 1
    return f"{' '.join(filter(None, own))}, " if varied else ""


def timed_shapes(launch: Launch, runner: Runner, runs: Sequence[Run]) -> list[Shape]:
    starts = (runner.start(launch, run, "time") for run in runs)
    return [shape for start in starts for shape in runner.driver.shapes(start)]
