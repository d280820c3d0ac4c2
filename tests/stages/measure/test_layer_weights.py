"""From the steps of a stand-in's layers to the speed of the whole model."""

import pytest

from llama_assay.drivers.base import Reading
from llama_assay.stages.measure.samples import RunResult
from llama_assay.stages.measure.step_log import StepLog
from llama_assay.system.load import Load
from llama_assay.verdicts.segments import Step


def assessed(*steps):
    log = StepLog.of([[[step] for step in steps]], tokens=1, repeats=1, cold=(), alone=False)
    reading = Reading(values={}, seconds=1)
    load = Load.model_construct(seconds=1)
    return RunResult(order=(0,), readings=(reading,), load=load, steps=log).assessed()


def test_a_layer_counts_as_often_as_the_real_model_has_it():
    (reading,) = assessed(Step({"ADD f32 1 *31": 0.01, "ADD f32 1": 0.19}, 0, 0)).readings
    assert reading.values["throughput"] == pytest.approx(2)
    assert reading.operations == pytest.approx({"ADD f32 1": 0.5})


@pytest.mark.parametrize(("lost", "spoilt"), [(0.01, False), (0.05, True)])
def test_the_output_layer_never_stands_for_a_layer_that_was_disturbed(lost, spoilt):
    found = assessed(Step({"ADD f32 1 *9": 0.1 + lost}, lost, lost), Step({"MUL f32 1": 0.1}, 0, 0))
    assert (found.readings[0].values["throughput"], found.spoilt) == (pytest.approx(1), spoilt)
