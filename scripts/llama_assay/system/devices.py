"""GPUs and their toolchains, as their makers' tools tell of them."""

import csv
import functools
import json
import os
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from llama_assay.system import environment, process
from llama_assay.system.facts import Device
from llama_assay.system.process import Command

UNKNOWN = "unknown"
PROBED = {"CUDA": "nvidia-smi", "Vulkan": "vulkaninfo", "Metal": "system_profiler"}
# The order in which ggml prefers the drivers of one card.
_DRIVERS = {
    f"DRIVER_ID_{name}": rank
    for rank, names in (
        (1, "MESA_RADV INTEL_OPEN_SOURCE_MESA NVIDIA_PROPRIETARY QUALCOMM_PROPRIETARY"),
        (2, "AMD_OPEN_SOURCE INTEL_PROPRIETARY_WINDOWS MESA_NVK MESA_TURNIP"),
        (3, "AMD_PROPRIETARY"),
        (100, "MESA_DOZEN"),
    )
    for name in names.split()
}
_Ask = Callable[..., str]


def visible(backend: str, own_env: Mapping[str, str]) -> dict[str, Device]:
    """By an id that the whole machine knows it by. `own_env` is what an arm sets itself."""
    env = environment.for_arm(Path("/")) | dict(own_env)
    ask = functools.partial(_ask, tuple(env.items()))
    found = {"CUDA": _cuda, "Vulkan": _vulkan, "Metal": _metal}.get(backend, lambda *_: {})(
        ask, env
    )
    return found or {backend: Device(backend=backend, name=UNKNOWN)}


def describe(device: Device) -> str:
    return f"{device.backend} on {device.name}" + (
        f", driver {device.driver}" if device.driver else ""
    )


def toolchain(backend: str, options: Mapping[str, str]) -> dict[str, str]:
    """What shapes a build for a back end, beside its C++ compiler."""
    ask = functools.partial(_ask, tuple(environment.for_build().items()))
    if backend == "CUDA":
        found = {"nvcc": ask(nvcc(options), "--version")}
        if options.get("CMAKE_CUDA_ARCHITECTURES", "native") == "native":
            found["cards"] = ", ".join(
                sorted({each.name for each in visible(backend, {}).values()})
            )
        return found
    if backend == "Vulkan":
        glslc = _program(
            "glslc", options.get("Vulkan_GLSLC_EXECUTABLE"), _under("VULKAN_SDK", "glslc", options)
        )
        return {"glslc": ask(glslc, "--version")}
    if backend == "Metal":
        return {"metal": ask("xcrun", "--show-sdk-version")}
    return {"hip": ask("hipconfig", "--version")} if backend == "HIP" else {}


def nvcc(options: Mapping[str, str]) -> str:
    """The one that CMake will take."""
    roots = (_under(name, "nvcc", options) for name in ("CUDAToolkit_ROOT", "CUDA_PATH"))
    named = (options.get("CMAKE_CUDA_COMPILER"), environment.toolchains().get("CUDACXX"))
    return _program("nvcc", *named, "nvcc", *roots, "/usr/local/cuda/bin/nvcc")


def _program(name: str, *places: str | None) -> str:
    return next(filter(None, map(shutil.which, filter(None, (*places, name)))), name)


def _under(variable: str, name: str, options: Mapping[str, str]) -> str | None:
    root = options.get(variable) or environment.toolchains().get(variable)
    return root and f"{root}/bin/{name}"


@functools.cache
def _ask(env: tuple[tuple[str, str], ...], name: str, *words: str) -> str:
    if not (program := shutil.which(name, path=dict(env).get("PATH", os.defpath))):
        return ""
    said = process.run(Command((program, *words), dict(env), timeout=60))
    return "" if said.fault else said.stdout.strip()


def _cuda(ask: _Ask, env: Mapping[str, str]) -> dict[str, Device]:
    said = ask("nvidia-smi", "--query-gpu=index,uuid,name,driver_version", "--format=csv,noheader")
    cards = [row for row in csv.reader(said.splitlines(), skipinitialspace=True) if len(row) == 4]
    if (wanted := env.get("CUDA_VISIBLE_DEVICES")) is not None:
        # CUDA counts from the fastest card, and nvidia-smi along the bus.
        same_order = env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or len({c[2] for c in cards}) == 1
        cards = [
            card
            for word in map(str.strip, filter(None, wanted.split(",")))
            for card in cards
            if card[1].startswith(word)
            or word.startswith("MIG-")
            or (word.isdecimal() and (word == card[0] or not same_order))
        ]
    return {uuid: Device(backend="CUDA", name=n, driver=driver) for _, uuid, n, driver in cards}


def _vulkan_cards(ask: _Ask, env: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """A card with two drivers is listed twice. ggml takes one, unless it is told which."""
    sections = re.split(r"^GPU\d+:$", ask("vulkaninfo", "--summary"), flags=re.M)[1:]
    cards = [dict(re.findall(r"^\s*(\w+) += (.*)", section, re.M)) for section in sections]
    if (wanted := env.get("GGML_VK_VISIBLE_DEVICES")) is not None:
        cards = [cards[n] for n in map(int, re.findall(r"\d+", wanted)) if n < len(cards)]
        preferred = cards
    else:
        cards = [card for card in cards if not card.get("deviceType", "").endswith("_CPU")]
        preferred = sorted(cards, key=lambda card: _DRIVERS.get(card.get("driverID", ""), 9))
    # CUDA knows the same card by this name, so that both take one lock.
    return {
        f"GPU-{uuid}": next(card for card in preferred if card.get("deviceUUID", "") == uuid)
        for uuid in (card.get("deviceUUID", "") for card in cards)
    }


def _vulkan(ask: _Ask, env: Mapping[str, str]) -> dict[str, Device]:
    return {
        name: Device(
            backend="Vulkan",
            name=card.get("deviceName", UNKNOWN),
            driver=card.get("driverInfo") or card.get("driverVersion", ""),
        )
        for name, card in _vulkan_cards(ask, env).items()
    }


def pci_ids(own_env: Mapping[str, str]) -> set[tuple[int, int]]:
    """The maker and the model of each card that Vulkan shows."""
    env = environment.for_arm(Path("/")) | dict(own_env)
    cards = _vulkan_cards(functools.partial(_ask, tuple(env.items())), env).values()
    return {(int(c.get("vendorID", "0"), 16), int(c.get("deviceID", "0"), 16)) for c in cards}


def _metal(ask: _Ask, env: Mapping[str, str]) -> dict[str, Device]:
    """The driver is a part of the system."""
    said = json.loads(ask("system_profiler", "-json", "SPDisplaysDataType") or "{}")
    return {
        f"Metal-{number}": Device(
            backend="Metal",
            name=card["sppci_model"]
            + (f", {card.get('sppci_cores')} cores" if "sppci_cores" in card else ""),
            driver=ask("sw_vers", "-buildVersion"),
        )
        for number, card in enumerate(said.get("SPDisplaysDataType", ()))
    }
