"""Planning emulated CPUs."""

import contextlib
import shutil
from pathlib import Path

from llama_assay.errors import AssayError, InputError
from llama_assay.llamacpp.fastpaths_cpu import TargetCpu
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.launch import Emulator
from llama_assay.system.emulator import probe_emulator


def plan_emulators(catalog: Catalog) -> dict[str, Emulator]:
    emulators, document = {}, catalog.document
    for name, given in catalog.study.emulators.items():
        place = ("emulators", name)
        found = document.locate(given.qemu) if "/" in given.qemu else shutil.which(given.qemu)
        if found is None or not Path(found).is_file():
            problem = f"there is no program {given.qemu}; make arm-kit gets Debian's"
            raise document.error((*place, "qemu"), problem)
        try:
            version, cpu = probe_emulator(Path(found), given.cpu)
        except AssayError as error:
            raise document.error(place, str(error)) from None
        promised = cpu.features
        with contextlib.suppress(InputError):
            promised = TargetCpu.named(name).features
        if promised != cpu.features:
            has, needs = (", ".join(features) or "nothing" for features in (cpu.features, promised))
            raise document.error(place, f"QEMU {version} gives it {has}, and {name} means {needs}")
        emulators[name] = Emulator(
            qemu=catalog.user_file(Path(found), place), version=version, cpu=cpu
        )
    return emulators
