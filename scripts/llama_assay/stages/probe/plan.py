"""Planning the probe of an arm whose log has to show something."""

from llama_assay.stages.planning import ArmPlanning
from llama_assay.stages.probe import LogExpectation, ProbeRecipe


def plan_arm(arm: ArmPlanning) -> LogExpectation | None:
    expect, reported = arm.expect, arm.driver.settings
    if expect.batch_threads and "n_threads_batch" not in reported:
        raise arm.refuse("batch_threads", "needs driver: completion")
    if expect.threads and "n_threads" not in reported:
        raise arm.refuse("threads", f"use log with driver: {arm.setup.driver}")
    wanted = expect.model_dump(include={"log", "not_log", "threads", "batch_threads"})
    if arm.must_die or not any(wanted.values()):
        return None
    probe = arm.add(ProbeRecipe(setup=arm.setup, launch=arm.launch, label=arm.label))
    return LogExpectation(arm=arm.arm.name, probe=probe, **wanted)
