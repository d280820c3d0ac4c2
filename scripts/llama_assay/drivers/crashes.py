"""The store's records of arms that crashed, hung or were killed. No new label or rerun wipes it."""

import time
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from llama_assay.drivers.base import Start
from llama_assay.plan.launch import Launch, Run, Setup
from llama_assay.records import Versioned
from llama_assay.store.keys import digest, keyed
from llama_assay.store.results import Results
from llama_assay.system import pauses
from llama_assay.system.process import Finished
from llama_assay.text import redact


class Crash(Versioned):
    when: str
    problem: str
    timeout: float | None
    """The limit that ended it, if one did."""
    timed: bool
    outside: frozenset[str]
    """The hashes of the files that it named by an absolute path."""
    patterns: tuple[str, ...] | None = None
    """Those of the metrics, if it ended well and gave no number. They may have been mistyped."""


def by_signal(finished: Finished) -> bool:
    return bool(finished.fault) and (finished.status or 0) < 0


def record(finished: Finished, problem: str, start: Start, setup: Setup, results: Results) -> None:
    # A pause can make a timeout pass or a request fail. It kills nothing.
    if pauses.noticed() and not by_signal(finished):
        return
    crash = Crash(
        when=time.strftime("%Y-%m-%d %H:%M"),
        problem=redact(problem),
        timeout=setup.timeout if finished.timed_out else None,
        timed=start.purpose == "time",
        outside=frozenset(file.sha256 for file in start.launch.outside),
        patterns=None if finished.fault else setup.metrics,
    )
    crash.write(_folder(setup, start.launch, start.run, results) / f"{time.time_ns()}.json")


def records(setup: Setup, launch: Launch, results: Results) -> list[Path]:
    folders = (_folder(setup, launch, run, results) for run in setup.runs)
    return [path for folder in folders for path in sorted(folder.glob("*.json"))]


def held_against(setup: Setup, launch: Launch, longest: float, results: Results) -> Iterator[str]:
    """`longest` is the time in seconds that a sound run of the arm has been seen to take."""
    for path in records(setup, launch, results):
        try:
            crash = Crash.read(path)
        except (OSError, ValidationError):
            yield f"it has failed before, and the record of that is damaged ({path})"
            continue
        # A limit that was too short for the work, and has been raised, shows no hang.
        limit = crash.timeout
        if limit and setup.timeout > limit and (longest > limit / 2 or not crash.timed):
            continue
        same_files = {file.sha256 for file in launch.outside} <= crash.outside
        if same_files and set(crash.patterns or ()) <= set(setup.metrics):
            yield f"on {crash.when}, {crash.problem} (if it was not to blame, delete {path})"


def _folder(setup: Setup, launch: Launch, run: Run, results: Results) -> Path:
    work = setup.model_copy(update={"runs": (run,), "metrics": (), "counters": ()})
    arm = launch.on(run).model_copy(update={"outside": ()})
    return results.notes / "crashes" / digest(keyed([work, arm]))
