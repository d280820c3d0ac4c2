"""The results that earlier releases stored, planned as on the hosts that made them."""

import json
from pathlib import Path

from lab import ROOT, Lab
from llama_assay.store.digests import Digests
from llama_assay.store.results import Results
from llama_assay.study.load import load_study
from llama_assay.system.host import HostFacts
from llama_assay.workflow.planner import plan_study

STORED = Lab(ROOT / "tests" / "stored" / "v1")
LATER = Lab(ROOT / "tests" / "stored" / "v1-steps")
FORMAT_2 = Lab(ROOT / "tests" / "stored" / "v2")


class ThatHostsDigests(Digests):
    def of(self, path):
        compilers = json.loads(Path("compilers.json").read_text())
        return compilers.get(str(path)) or super().of(path)


class ThatHostsResults(Results):
    digests = ThatHostsDigests(Path("results"))


def plan(name, **facts):
    host = HostFacts.read(Path("host.json")).model_copy(update=facts)
    return plan_study(*load_study(Path(name)), host, ThatHostsResults(), "")
