"""Planning on a SLURM node, so that keys describe the node and not the submitting host.

On the node this is a program: `python -m llama_assay.workflow.cluster STUDY LABEL FACTS`.
Its input is the content of a search's step, which stands in for the file, or null.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from llama_assay.errors import BAD_INPUT, AssayError, InputError, StageError
from llama_assay.plan.planned import Plan
from llama_assay.secrets import finding
from llama_assay.stages.source import Patch
from llama_assay.store.keys import find
from llama_assay.store.results import Results
from llama_assay.study.document import Document
from llama_assay.study.load import load_study
from llama_assay.system.progress import tell
from llama_assay.text import one_line, redact
from llama_assay.workflow.planner import plan_file
from llama_assay.workflow.site import Site

_ANSWER = "llama-assay answers: "


def plan_on_node(study: Path | Document, label: str, site: Site) -> Plan:
    if not shutil.which("srun"):
        raise InputError("srun is not on PATH; the slurm profile is for a cluster's login host")
    # This process writes the plan, so it has to know the study's secrets too.
    load_study(study)
    argv = ["srun", "--job-name=llama-assay-plan", "--ntasks=1", "--time=30", "--mem=500"]
    argv += site.placing
    if isinstance(study, Path):
        tell(f"planning on a node: {shlex.join(argv)}")
    path, content = (study, None) if isinstance(study, Path) else (study.path, study.content)
    argv += [sys.executable, "-P", "-m", __name__, str(path), label, json.dumps(site.granted)]
    done = subprocess.run(
        argv, input=json.dumps(content).encode(), capture_output=True, check=False
    )
    # A site's prolog may print too.
    answer = done.stdout.decode(errors="replace").partition(_ANSWER)[2].partition("\n")[0]
    if not answer:
        said = one_line(done.stderr.decode(errors="replace"))[-400:]
        raise StageError(f"no node could plan the study: {said}")
    if done.returncode:
        raise InputError(answer)
    plan = Plan.model_validate_json(answer)
    for patch in find(Patch, plan.jobs):
        finding.learn_from_code(patch.diff)
    return plan


def _whole_node() -> dict[str, object]:
    """We have one CPU now; a measurement will have all that SLURM hands out."""
    command = ["scontrol", "show", "node", os.environ["SLURMD_NODENAME"]]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    facts = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)\s", shown)}
    return {
        "usable_cpus": tuple(range(facts.get("CPUEfctv") or facts["CPUTot"])),
        "memory_bytes": (facts["RealMemory"] - facts.get("MemSpecLimit", 0)) * 2**20,
    }


def main(study: str, label: str, facts: str) -> int:
    granted = _whole_node() | json.loads(facts) | {"in_cluster": True}
    content = json.load(sys.stdin)
    file = Document(Path(study)).with_content(content) if content else Path(study)
    try:
        print(_ANSWER + plan_file(file, Results(), label, granted).model_dump_json())
    except AssayError as error:
        print(_ANSWER + redact(one_line(str(error))))
        return BAD_INPUT
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
