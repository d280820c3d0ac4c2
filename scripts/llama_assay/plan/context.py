"""What a running job is given: its inputs as paths, its log, and the folder that it fills."""

import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from llama_assay.errors import MachineFault
from llama_assay.plan.inputs import BuildUse, Fetched, UserFile
from llama_assay.store.keys import Ref
from llama_assay.store.manifest import Draft
from llama_assay.store.results import PROVISIONAL, Results
from llama_assay.system import environment, machine_faults, process
from llama_assay.system.log import JobLog
from llama_assay.system.process import Command, Finished

PROGRAMS = "bin"


def require_content(path: Path, sha256: str, results: Results) -> Path:
    if not path.exists() or results.digests.of(path) != sha256:
        raise MachineFault(f"{path} changed while the study was running; run it again")
    return path


@dataclass
class Context:
    results: Results
    built: dict[str, Ref]
    log: JobLog
    draft: Draft
    threads: int
    in_cluster: bool = False
    _verified: set[Ref] = field(default_factory=set)

    def folder(self, ref: Ref) -> Path:
        if ref not in self._verified:
            self.results.verified(ref)
            self._verified.add(ref)
        return self.results.artifact(ref)

    def programs(self, build: BuildUse) -> Path:
        if build.local:
            return Path(build.local[0].path).parent
        return self.folder(self.built[build.identity]) / PROGRAMS

    def file(self, fetched: Fetched) -> Path:
        """The file, or a split model's first."""
        if fetched.local:
            return [self.user_file(file) for file in fetched.local][0]  # noqa: RUF015
        return self.folder(fetched.artifact) / min(self.results.manifest(fetched.artifact).outputs)

    def user_file(self, file: UserFile) -> Path:
        return require_content(Path(file.path), file.sha256, self.results)

    def empty_folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.draft.scratch))
        # It may become an artifact, which others who share the store must be able to read.
        shutil.copymode(self.draft.scratch, folder)
        return folder

    def run_tool(
        self, build: BuildUse, program: str, *args: str | Path, cwd: Path | None = None
    ) -> Finished:
        """Run one of a build's programs, which has to succeed."""
        folder = cwd or self.empty_folder()
        argv = (str(self.programs(build) / program), *map(str, args))
        return self.log.run(argv, environment.for_arm(folder), folder)

    def ask(self, command: Command) -> Finished:
        """Run a command without logging it. It may fail, if that is its own doing."""
        return machine_faults.check(
            process.run(command), Path(command.argv[0]).name, self.draft.folder
        )

    def only_for_now(self, reason: str) -> None:
        """The artifact says what this machine lacks today, so the next run makes it again."""
        (self.draft.folder / PROVISIONAL).write_text(f"{reason}\n", encoding="utf-8")

    def run_pip(self, command: str, *args: str | Path, cwd: Path | None = None) -> None:
        pip = [sys.executable, "-m", "pip", command, "--no-input", "--progress-bar=off"]
        self.log.run([*pip, *args], environment.for_fetching(), cwd)

    def warn(self, text: str) -> None:
        """Say it now, and keep it with the artifact for the report."""
        if text not in self.draft.warnings:
            self.log.say(f"warning: {text}")
            self.draft.warnings.append(text)
