"""An experiment's arms, with its defaults applied and its sweep expanded."""

import itertools
from dataclasses import dataclass

from llama_assay.plan.planned import Setting
from llama_assay.secrets import finding
from llama_assay.study.document import Document, Place
from llama_assay.study.experiment import Arm, Experiment, Sweep
from llama_assay.text import as_seen

MAX_ARMS = 64


@dataclass(frozen=True)
class FullArm:
    name: str
    family: str
    arm: Arm
    own: frozenset[str]
    settings: tuple[Setting, ...]
    home: Place
    unswept: Arm
    """The same in any order of a sweep: without the flags that vary, on its fewest threads."""

    def place(self, field: str) -> Place:
        """Where the study set a field: on the arm, or on its experiment."""
        return (
            (*self.home, "arms", self.family, field) if field in self.own else (*self.home, field)
        )


def expand(experiment: Experiment, document: Document, place: Place) -> list[FullArm]:
    axes = _axes(experiment.sweep) if experiment.sweep else []
    for axis in axes:
        if len(set(axis)) < len(axis):
            raise document.error((*place, "sweep"), f"lists a value of {axis[0].name} twice")
    arms = experiment.arms or {"" if axes else "default": Arm()}
    threads = [setting for axis in axes for setting in axis if setting.kind == "threads"]
    fixed = [axis[0] for axis in axes if len(axis) == 1]
    fewest = tuple(sorted(threads, key=lambda setting: int(setting.value or 0))[:1])
    shown = {each: _shown(each, n) for axis in axes for n, each in enumerate(axis, 1)}
    expanded = []
    for (family, arm), settings in itertools.product(arms.items(), _points(axes)):
        label = " ".join(f"{s.name}={shown[s]}" for s in settings)
        full = FullArm(
            name=" ".join(filter(None, (family, label))),
            family=family,
            arm=_swept(_with_defaults(arm, experiment), settings),
            own=frozenset(arm.model_fields_set),
            settings=settings,
            home=place,
            unswept=_swept(_with_defaults(arm, experiment), (*fewest, *fixed)),
        )
        if any(setting.kind == "threads" for setting in settings) and arm.threads is not None:
            raise document.error(full.place("threads"), "threads are swept; leave them out here")
        expanded.append(full)
    if len(expanded) > MAX_ARMS:
        raise document.error(place, f"has more than {MAX_ARMS} arms; split it")
    if len({as_seen(arm.name) for arm in expanded}) < len(expanded):
        raise document.error((*place, "sweep"), "gives two arms the same name")
    return expanded


def _shown(setting: Setting, number: int) -> str:
    if setting.value is None:
        return "default"
    return f"#{number}" if finding.found_in(setting.value) else setting.value


def _points(axes: list[list[Setting]]) -> list[tuple[Setting, ...]]:
    return list(itertools.islice(itertools.product(*axes), MAX_ARMS + 1))


def _axes(sweep: Sweep) -> list[list[Setting]]:
    threads = [None if count is None else str(count) for count in sweep.threads or ()]
    named = [("threads", "threads", tuple(threads))] if threads else []
    named += [("args", flag, values) for flag, values in sweep.args.items()]
    named += [("env", name, values) for name, values in sweep.env.items()]
    return [[Setting(kind=k, name=name, value=v) for v in values] for k, name, values in named]


def _with_defaults(arm: Arm, experiment: Experiment) -> Arm:
    defaults = {name: getattr(experiment, name) for name in Arm.model_fields}
    own = {name: getattr(arm, name) for name in arm.model_fields_set}
    joined = {"args": experiment.args + arm.args, "env": experiment.env | arm.env}
    return arm.model_copy(update=defaults | own | joined)


def _swept(arm: Arm, settings: tuple[Setting, ...]) -> Arm:
    for setting in settings:
        value = setting.value
        if setting.kind == "threads":
            arm = arm.model_copy(update={"threads": None if value is None else int(value)})
        elif setting.kind == "env":
            arm = arm.model_copy(update={"env": arm.env | {setting.name: value}})
        elif value is not None:
            words = (setting.name, value) if value else (setting.name,)
            arm = arm.model_copy(update={"args": arm.args + words})
    return arm
