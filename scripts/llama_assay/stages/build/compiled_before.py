"""Our own C programs depend on a source's headers alone, which most changes leave as they are."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from pydantic import JsonValue

from llama_assay.plan.context import Context
from llama_assay.records import write_whole
from llama_assay.store.digests import sha256_file
from llama_assay.store.keys import Ref, digest


def copy_or_compile(
    own: Ref,
    name: str,
    method: JsonValue,
    headers: Iterable[Path],
    context: Context,
    compile_it: Callable[[], bool],
) -> None:
    """The file `name` of the job's artifact. `compile_it` says whether it serves for others too."""
    same = digest([own.stage, method, {file.name: sha256_file(file) for file in headers}])
    note, results = context.results.shared_work / "built" / same, context.results
    if note.exists() and results.has(twin := Ref(stage=own.stage, key=note.read_text())):
        context.log.note(f"it has been compiled against the same headers as {twin.key}")
        shutil.copy2(context.folder(twin) / name, context.draft.folder)
    elif compile_it():
        write_whole(note, own.key)
