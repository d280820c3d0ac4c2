"""How each arm starts, with the content of every file that it names."""

import re
import shutil
from pathlib import Path

from llama_assay.llamacpp import bench, completion
from llama_assay.plan.arms import FullArm
from llama_assay.plan.builds import Builds
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.models import Models
from llama_assay.plan.supplies import UserFile
from llama_assay.plan.trials import Launch
from llama_assay.study.document import Place
from llama_assay.study.experiment import Experiment

_STUDY = "{study}/"
_BUILT_PROGRAM = re.compile(r"\{build\}/([\w+-][\w.+-]*)")
_PATH_END = re.compile(r"""[\s'",;:|&<>(){}]|$""")


class Files:
    """Swaps paths for numbers, so that a key holds a file's content and not its place."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.found: list[UserFile] = []

    def word(self, word: str, place: Place) -> str:
        head, *tails = word.split(_STUDY)
        return head + "".join(self._leading_path(tail, place) for tail in tails)

    def words(self, words: tuple[str, ...], place: Place) -> tuple[str, ...]:
        return tuple(self.word(word, place) for word in words)

    def command(self, words: tuple[str, ...], place: Place) -> tuple[str, ...]:
        """Like `words`, and the first is a program: a path, or a name on PATH."""
        if not words or words[0].startswith(("{build}", "{study}", "{model}")):
            return self.words(words, place)
        document = self._catalog.document
        if "/" in words[0]:
            program = self._number(document.locate(words[0]), place)
        elif found := shutil.which(words[0]):
            # One file can be several programs, by the name that it is called by.
            program = self._number(Path(found).absolute(), place, called=f":{words[0]}")
        else:
            hint = f"for a built one write {{build}}/{words[0]}, for your own {{study}}/{words[0]}"
            raise document.error(place, f"no program '{words[0]}' is on PATH; {hint}")
        return (program, *self.words(words[1:], place))

    def _leading_path(self, text: str, place: Place) -> str:
        """A path may hold spaces and have a shell's words after it: take the longest there is."""
        ends = [match.start() for match in _PATH_END.finditer(text)]
        folder = self._catalog.document.locate(".")
        end = next((end for end in reversed(ends) if end and _exists(folder / text[:end])), ends[0])
        if (folder / text[:end]).resolve() == folder.resolve():
            if text[end : end + 1] == "{":
                raise self._catalog.document.error(
                    place, "write the path after {study}/ out in full"
                )
            return _STUDY + text
        return self._number(folder / text[:end], place) + text[end:]

    def _number(self, path: Path, place: Place, called: str = "") -> str:
        self.found.append(self._catalog.user_file(path, place))
        return f"{{study#{len(self.found) - 1}{called}}}"


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:
        return False


def plan_launch(
    full: FullArm,
    experiment: Experiment,
    program: str,
    catalog: Catalog,
    builds: Builds,
    models: Models,
) -> Launch:
    arm, files, document = full.arm, Files(catalog), catalog.document
    command = files.command(experiment.command, (*full.home, "command"))
    args = files.words(arm.args, full.place("args"))
    prefix = files.command(arm.prefix or (), full.place("prefix"))
    env = tuple(
        (name, files.word(value, full.place("env")))
        for name, value in sorted(arm.env.items())
        if value is not None
    )
    text = " ".join(all_words(full, experiment))
    for field in ("build", "model", "threads"):
        needed = f"{{{field}}}" in text or (program and field != "threads")
        if needed and getattr(arm, field) is None:
            raise document.error((*full.home, "arms", full.family), f"needs '{field}'")
    if program:
        _check_flags(full, experiment, catalog)
    if absent := sorted(set(arm.cpus or ()) - set(catalog.host.usable_cpus)):
        raise document.error(
            full.place("cpus"), f"this machine does not let us use CPU {absent[0]}"
        )
    if arm.cpus and catalog.host.system == "Darwin":
        raise document.error(full.place("cpus"), "macOS cannot pin a process to CPUs")
    programs = [*filter(None, [program]), *_BUILT_PROGRAM.findall(text)]
    return Launch(
        build=None if arm.build is None else builds.use(arm.build, full.place("build"), *programs),
        model=None if arm.model is None else models.use(arm.model, full.place("model")),
        threads=arm.threads,
        command=command,
        args=args,
        env=env,
        prefix=prefix,
        cpus=arm.cpus or (),
        files=tuple(files.found),
    )


def all_words(full: FullArm, experiment: Experiment) -> list[str]:
    """Every word of an arm in which a placeholder may stand."""
    arm = full.arm
    of_workloads = [word for workload in experiment.workloads.values() for word in workload.args]
    values = filter(None, arm.env.values())
    return [*experiment.command, *arm.args, *(arm.prefix or ()), *values, *of_workloads]


def _check_flags(full: FullArm, experiment: Experiment, catalog: Catalog) -> None:
    is_bench = experiment.driver == "bench"
    reserved = bench.RESERVED if is_bench else completion.RESERVED
    for more in {workload.args for workload in experiment.workloads.values()} or {()}:
        seen = {"n_threads"} if full.arm.threads else set()
        for flag, values in bench.flags(full.arm.args + more):
            field = bench.field_of(flag)
            problem = next((f"is set by {by}" for by, own in reserved.items() if flag in own), None)
            if is_bench and flag in bench.BATCH_THREADS:
                problem = "is no flag of llama-bench; use driver: completion"
            elif field in seen and (is_bench or (field == "n_threads" and full.arm.threads)):
                problem = "is set twice, counting the experiment's own args and threads"
            elif is_bench and field and field != "tensor_buft_overrides" and "," in "".join(values):
                problem = "has a list of values; make arms of them with sweep"
            if problem:
                raise catalog.document.error(full.place("args"), f"{flag} {problem}")
            seen |= {field} if field else set()
