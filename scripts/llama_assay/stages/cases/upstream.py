"""The graphs that a source's test-backend-ops has written, as cases."""

from collections import defaultdict
from pathlib import Path

from llama_assay.stages.cases.case import Case
from llama_assay.stages.harness import GRAPHS, INDEX

_NOT_COMPUTED = ("NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE")
_MOST_NAMED = 4


class UpstreamCases:
    def __init__(self, artifact: Path) -> None:
        self.file = artifact / GRAPHS
        self._lengths: dict[str, int] = {}
        kinds: defaultdict[str, defaultdict[str, list[Case]]] = defaultdict(
            lambda: defaultdict(list)
        )
        index = (artifact / INDEX).read_text().splitlines() if self.file.exists() else []
        for at, length, kind, *ops in sorted(
            map(str.split, index), key=lambda words: int(words[1])
        ):
            names = list(dict.fromkeys(op for op in ops if op not in _NOT_COMPUTED))
            if name := "+".join(names[-_MOST_NAMED:]):
                self._lengths[at] = int(length)
                kinds[name][kind].append(Case(name, {"graph": GRAPHS, "at": at}))
        self.by_op = {
            op: [case for some in own.values() for case in some] for op, own in kinds.items()
        }
        self.smallest = {op: [some[0] for some in own.values()] for op, own in kinds.items()}
        """Of each type."""

    def graph_of(self, case: Case) -> bytes:
        with self.file.open("rb") as file:
            file.seek(int(case.parameters["at"]))
            return file.read(self._lengths[case.parameters["at"]])
