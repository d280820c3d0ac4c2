"""Planning an arm's trace."""

import itertools
from collections.abc import Iterator

from llama_assay.llamacpp.kernels import KERNELS
from llama_assay.stages.dispatch import DispatchRecipe, KernelExpectation, TracePlan
from llama_assay.stages.planning import ArmPlanning
from llama_assay.study.experiment import EVERY_WORKLOAD, Dispatch


def plan_arm(arm: ArmPlanning) -> TracePlan | None:
    experiment, expect, catalog = arm.experiment, arm.expect, arm.study.catalog
    asked = experiment.dispatch or Dispatch(enabled=bool(arm.driver.program))
    for key in ("enters", "never_enters"):
        if getattr(expect, key) and (asked.symbols or not asked.enabled):
            raise arm.refuse(key, "needs dispatch: true")
    for name in expect.dies_on:
        place = (*arm.arm.place("expect"), "dies_on")
        catalog.lookup(dict.fromkeys(experiment.emulate), name, "emulated CPU", place)
    if not asked.enabled:
        if experiment.emulate:
            problem = "needs dispatch, which shows whether an arm runs"
            raise catalog.error((*arm.arm.home, "emulate"), problem)
        return None
    symbols = asked.symbols or KERNELS
    recipe = DispatchRecipe(setup=arm.setup, launch=arm.launch, symbols=symbols, label=arm.label)
    return TracePlan(
        trace=arm.add(recipe),
        own_symbols=asked.symbols,
        kernels=() if arm.must_die else tuple(_kernels(arm)),
        must_die=arm.must_die,
    )


def _kernels(arm: ArmPlanning) -> Iterator[KernelExpectation]:
    for key, entered in (("enters", True), ("never_enters", False)):
        for name, groups in getattr(arm.expect, key).items():
            if name != EVERY_WORKLOAD:
                place = (*arm.arm.place("expect"), key, name)
                arm.study.catalog.lookup(dict.fromkeys(arm.workloads), name, "workload", place)
            for workload, group in itertools.product(arm.workloads, groups):
                if name in (workload, EVERY_WORKLOAD):
                    yield KernelExpectation(workload=workload, group=group, entered=entered)
