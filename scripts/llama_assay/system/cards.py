"""A GPU's clock, temperature, throttling and other users, as its driver tells of them."""

import contextlib
import csv
import shutil
import threading
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from llama_assay.records import Record
from llama_assay.system import environment, process
from llama_assay.system.process import Command

_SECONDS_APART, _BUSY_PERCENT = 2.0, 10
# By NVIDIA's bit for each. The others mean that a card is idle, or has been told its clock.
_REASONS = {0x4: "its power limit", 0x8: "a slowdown", 0x60: "heat", 0x80: "its power supply"}


class CardReading(Record):
    card: str
    megahertz: float | None = None
    celsius: float | None = None
    throttled_by: tuple[str, ...] = ()
    used_by_others: bool = False


class Cards:
    def __init__(
        self, uuids: Collection[str], pci_ids: Collection[tuple[int, int]], root: Path = Path("/")
    ) -> None:
        """NVIDIA's are known by their UUIDs, and any other by its maker and model."""
        self._uuids, self._smi = uuids, shutil.which("nvidia-smi") if uuids else None
        self._folders = [
            folder
            for folder in sorted(root.glob("sys/class/drm/card[0-9]*/device"))
            if (_number(folder, "vendor"), _number(folder, "device")) in pci_ids
        ]

    @contextlib.contextmanager
    def watching(self) -> Iterator[list[CardReading]]:
        """Whoever uses a card before the block is someone else. An idle clock says nothing."""
        found = [CardReading(card=name, used_by_others=True) for name in self._in_use()]
        ended = threading.Event()

        def watch() -> None:
            wait = _SECONDS_APART / 4
            while (self._smi or self._folders) and not ended.wait(wait):
                found.extend(self.read())
                wait = _SECONDS_APART

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield found
        finally:
            ended.set()
            watcher.join()

    def read(self) -> Iterator[CardReading]:
        fields = "uuid,clocks.sm,temperature.gpu,clocks_throttle_reasons.active"
        for uuid, speed, degrees, reasons in self._ask(f"--query-gpu={fields}", 4):
            bits = _parsed(reasons) or 0
            yield CardReading(
                card=uuid,
                megahertz=_parsed(speed),
                celsius=_parsed(degrees),
                throttled_by=tuple(why for mask, why in _REASONS.items() if bits & mask),
            )
        for folder in self._folders:
            hertz, heat, most = (
                _number(folder, f"hwmon/*/{name}")
                for name in ("freq1_input", "temp1_input", "temp1_crit")
            )
            why = {
                "heat": heat and most and heat >= most,
                "a slowdown": _number(folder.parent, "gt/gt0/throttle_reason_status"),
            }
            clock = hertz / 1e6 if hertz else _number(folder.parent, "gt_act_freq_mhz")
            if clock or heat:
                yield CardReading(
                    card=folder.parent.name,
                    megahertz=clock,
                    celsius=heat and heat / 1000,
                    throttled_by=tuple(reason for reason, applies in why.items() if applies),
                )

    def _in_use(self) -> list[str]:
        busy = (f for f in self._folders if (_number(f, "gpu_busy_percent") or 0) > _BUSY_PERCENT)
        users = self._ask("--query-compute-apps=gpu_uuid,pid", 2)
        return sorted({*(uuid for uuid, _ in users), *(folder.parent.name for folder in busy)})

    def _ask(self, query: str, width: int) -> list[Sequence[str]]:
        if not self._smi:
            return []
        argv = (self._smi, query, "--format=csv,noheader,nounits")
        said = process.run(Command(argv, environment.for_arm(Path("/")), timeout=10)).stdout
        rows = csv.reader(said.splitlines(), skipinitialspace=True)
        return [row for row in rows if len(row) == width and row[0] in self._uuids]


def _number(folder: Path, pattern: str) -> int | None:
    """A sleeping card's files cannot be read."""
    with contextlib.suppress(OSError, StopIteration):
        return _parsed(next(folder.glob(pattern)).read_text())
    return None


def _parsed(text: str) -> int | None:
    with contextlib.suppress(ValueError):
        return int(text, 0)
    return None
