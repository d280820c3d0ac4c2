# In: the study. Out: the plan, from which every rule takes its jobs, their keys and their inputs.

import sys
from pathlib import Path

sys.path.insert(0, str(Path(str(workflow.current_basedir)).parent / "scripts"))

from llama_assay.workflow.rules import WHOLE_MACHINE, Rules

RULES = Rules(workflow, config)
BUILDS = ("build", "check", "local")
MODELS = ("local", "download", "hub", "convert", "random", "stand_in", "tiny", "quantize")


wildcard_constraints:
    key="[0-9a-f]{20}",


onstart:
    RULES.invocation.begin()


onsuccess:
    RULES.end()


onerror:
    RULES.end()
