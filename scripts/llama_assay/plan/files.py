"""The user's files that a study's words name."""

import shutil
from pathlib import Path

from llama_assay.plan.catalog import Catalog
from llama_assay.plan.inputs import UserFile
from llama_assay.plan.outside import PATH_END, exists
from llama_assay.study.document import Place

_STUDY = "{study}/"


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
            program = self.number(document.locate(words[0]), place)
        elif found := shutil.which(words[0]):
            # One file can be several programs, by the name that it is called by.
            program = self.number(Path(found).absolute(), place, called=f":{words[0]}")
        else:
            hint = f"for a built one write {{build}}/{words[0]}, for your own {{study}}/{words[0]}"
            raise document.error(place, f"no program '{words[0]}' is on PATH; {hint}")
        return (program, *self.words(words[1:], place))

    def _leading_path(self, text: str, place: Place) -> str:
        """A path may hold spaces and have a shell's words after it: take the longest there is."""
        ends = [match.start() for match in PATH_END.finditer(text)]
        folder = self._catalog.document.locate(".")
        end = next((end for end in reversed(ends) if end and exists(folder / text[:end])), ends[0])
        if (folder / text[:end]).resolve() == folder.resolve():
            if text[end : end + 1] == "{":
                raise self._catalog.document.error(
                    place, "write the path after {study}/ out in full"
                )
            return _STUDY + text
        if text[end : end + 1] in ("*", "?", "$", "[") and not exists(folder / text[:end]):
            # A shell will finish this name, so any file of its folder may be read.
            end = text.rfind("/", 0, end) + 1
            if not end:
                return _STUDY + text
        return self.number(folder / text[:end], place) + text[len(text[:end].rstrip("/")) :]

    def number(self, path: Path, place: Place, called: str = "") -> str:
        self.found.append(self._catalog.user_file(path, place))
        return f"{{study#{len(self.found) - 1}{called}}}"
