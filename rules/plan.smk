# In: the study. Out: the plan, from which every rule takes its jobs, their keys and their inputs.

import sys
from pathlib import Path

sys.path.insert(0, str(Path(workflow.basedir) / "scripts"))

from llama_assay.workflow.wiring import WHOLE_MACHINE, Wiring

WIRING = Wiring(workflow)
PYTHON = WIRING.run.python
ENVIRONMENT = "../envs/workflow.yaml"
JOB = "{PYTHON:q} -P -m llama_assay.workflow.job {rule} {wildcards.key} {threads}"


wildcard_constraints:
    key="[0-9a-f]+",


onstart:
    WIRING.run.begin()


onsuccess:
    WIRING.end()


onerror:
    WIRING.end()
