"""Where Snakemake was told to run the jobs."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from llama_assay.errors import InputError

# envs/workflow.yaml has the same.
CONDA_PYTHON = "3.11"
# The resources that decide which nodes a job may get, as srun's options.
_PLACING = {
    "slurm_partition": "--partition",
    "slurm_account": "--account",
    "constraint": "--constraint",
    "qos": "--qos",
    "gres": "--gres",
    "gpu": "--gpus",
    "reservation": "--reservation",
    "clusters": "--clusters",
}


@dataclass(frozen=True)
class Site:
    slurm: bool = False
    conda: bool = False
    resources: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        config: Mapping[str, Any],
        resources: Any,
        deployment: Iterable[Any],
        flags: Mapping[str, Any],
    ) -> "Site":
        """From Snakemake's --config, --default-resources, --sdm, and its flags by name."""
        if config and dict(config) != {"cluster": "slurm"}:
            raise InputError("a study is one file, and the only --config is cluster=slurm")
        given = {name: str(each.raw or "") for name, each in (resources or {}).items()}
        # A plugin's flag that was not given has a marker for its value.
        own = {name: flags.get(f"slurm_{name}") for name in ("qos", "reservation")}
        given |= {name: value for name, value in own.items() if isinstance(value, str)}
        return cls(
            slurm=bool(config),
            conda=any(method.name == "CONDA" for method in deployment),
            resources={name: _unquoted(text) for name, text in given.items()},
        )

    @property
    def granted(self) -> dict[str, object]:
        """The host facts in which a job differs from the process that plans it."""
        return {"python": CONDA_PYTHON} if self.conda else {}

    @property
    def extra(self) -> str:
        return self.resources.get("slurm_extra", "")

    @property
    def placing(self) -> list[str]:
        given = dict(self.resources)
        if "gpu" in given and (model := given.get("gpu_model")):
            given["gpu"] = f"{model}:{given['gpu']}"
        named = [f"{flag}={given[name]}" for name, flag in _PLACING.items() if name in given]
        return [*named, *shlex.split(self.extra)]


def _unquoted(text: str) -> str:
    while len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]
    return text
