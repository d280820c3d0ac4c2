"""Trying each arm once under the hook, to learn where its steps can end and how many it takes."""

from dataclasses import dataclass, field

from llama_assay.drivers.base import Reading
from llama_assay.stages.measure import steps
from llama_assay.stages.measure.samples import at_speed
from llama_assay.stages.measure.starts import Starts

_SHORTEST_STEP_SECONDS = 0.001


@dataclass
class Abilities:
    """What the hook has reported. All arms get the coarsest steps that one of them needs."""

    why_no_steps: str = ""
    without_nodes: set[int] = field(default_factory=set)
    """The runs whose steps are whole batches."""
    device_shares: dict[tuple[int, int], float] = field(default_factory=dict)
    """Of a GPU's memory, by run and arm. Each has what others hold there too."""
    one_by_one: bool = False
    """Whether the arms report their steps, and cannot take turns."""
    step_counts: dict[tuple[int, int], int] = field(default_factory=dict)
    """By run and arm. For turns between batches, all its work."""

    @property
    def why_no_nodes(self) -> str:
        why = "the hook does not see the CPU compute each graph whole"
        return why if self.without_nodes else ""


def try_steps(starts: Starts, run: int, able: Abilities) -> dict[int, Reading]:
    """By arm. `able` gets what is learned."""
    readings, of_nodes = {}, run not in able.without_nodes
    for arm in range(starts.arm_count):
        with starts.in_steps(run, [arm], of_nodes=of_nodes) as (command,):
            alone = steps.run_alone(command, starts.untimed)
        readings[arm] = starts.read_logged(alone.finished, run, arm)
        able.device_shares[run, arm] = alone.device_share
        able.step_counts[run, arm] = len(alone.steps)
        if not alone.steps and of_nodes:
            able.without_nodes.add(run)
            return try_steps(starts, run, able)
        if not alone.steps:
            able.why_no_steps = "the hook sees none of a program's batches, as in a static build"
            continue
        seconds = sum(step.seconds for step in alone.steps)
        if seconds < _SHORTEST_STEP_SECONDS * len(alone.steps):
            able.why_no_steps = "a step takes less than a millisecond"
        readings[arm] = at_speed(readings[arm], starts.tokens(run), seconds)
    return readings
