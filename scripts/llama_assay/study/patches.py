"""Reading a patch as people save it, down to the changes alone.

What is left has no message, date or mail header, so it can be hashed into a key. Text is
Latin-1 here, which keeps every byte of any encoding.
"""

import email
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.secrets import finding, naming
from llama_assay.text import read_verbatim

_MAIL_START = re.compile(r"^From \S+ +\w{3} \w{3} [ \d]\d \d\d:\d\d(?::\d\d)? .*\d{4}.*\n", re.M)
_MAIL_HEADER = re.compile(r"(From|Subject|Date|Received|Return-Path|Delivered-To|MIME-Version): ")
_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_GIT_HEADER = re.compile(
    r"(old mode|new mode|(new|deleted) file mode|(copy|rename) (from|to)|(dis)?similarity|index) "
)
_BINARY_LINE = re.compile(r"(literal|delta) \d+|[A-Za-z][!-~]{5,65}|")
_STAMP = re.compile(r"(\t.*| +\d{4}-\d\d-\d\d \d\d:\d\d.*)$")
_EPOCH = re.compile(r"1970-01-01 |1969-12-31 |Jan  1 00:00:00 1970")


def read_patch(path: Path) -> list[str]:
    """The diffs in a file, in order: one for a plain diff, one for each mail of an mbox."""
    text = read_verbatim(path, "patch", errors="surrogateescape")
    try:
        text = naming.filled(text.encode(errors="surrogateescape").decode("latin-1"), own_only=True)
    except InputError as error:
        raise InputError(f"the patch {path} {error}") from None
    if re.search(r"^\x1b\[[\d;]*m(diff|---|@@) ", text, re.M):
        text = re.sub(r"\x1b\[[\d;]*m", "", text)
    # A CR on a header line came from an editor; on content alone, it belongs to the patched file.
    if re.search(r"^(diff --git .*|--- .*\r\n\+\+\+ .*|MIME-Version: .*)\r$", text, re.M):
        text = text.replace("\r\n", "\n")
    diffs = [diff for body in _bodies(text) if (diff := _Reader(body, path).changes())]
    if not diffs:
        hint = "make one with git diff, git format-patch or diff -u"
        if text.lstrip()[:15].lower().startswith(("<!doctype", "<html")):
            hint = "it is a web page; add .patch to the address that you saved"
        raise InputError(f"the patch {path} holds no diff, so it changes nothing: {hint}")
    for diff in diffs:
        finding.learn_from_code(diff)
    return diffs


def without_headings(diff: str) -> str:
    """The function after a hunk's @@ changes nothing, and tools word it differently."""
    return re.sub(r"^(@@ .*? @@).+", r"\1", diff, flags=re.M)


def touched_files(diff: str) -> set[str]:
    return set(re.findall(r"^(?:\+\+\+|---) (\S.*)$", diff, re.M)) - {"/dev/null"}


def _bodies(text: str) -> Iterator[str]:
    for part in _MAIL_START.split(text):
        if not _MAIL_HEADER.match(part):
            # git log -p and git show put several commits in a row.
            yield from re.split(r"^commit [0-9a-f]{40}\b.*\n(?=Author: |Merge: )", part, flags=re.M)
            continue
        body = part
        if re.search(r"^Content-Transfer-Encoding: *(quoted-printable|base64)", part, re.M | re.I):
            pieces = email.message_from_bytes(part.encode("latin-1")).walk()
            payloads = (
                p.get_payload(decode=True) for p in pieces if p.get_content_subtype() != "html"
            )
            body = "".join(p.decode("latin-1") for p in payloads if isinstance(p, bytes))
            body = body.replace("\r\n", "\n")
        # A message may quote a diff; the real one comes after the line of three dashes.
        _, dashes, rest = body.partition("\n---\n")
        yield rest if dashes and re.search(r"^(diff --git|@@) ", rest, re.M) else body


def _lettered(old: str, new: str) -> list[str]:
    """old/src/x.c and new/src/x.c as a/src/x.c and b/src/x.c: what differs is not the tree's."""
    ends = zip(reversed(old.split("/")), reversed(new.split("/")), strict=False)
    shared = [ours for ours, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], ends)]
    if old == new or not shared or len(shared) in (old.count("/") + 1, new.count("/") + 1):
        return [old, new]
    return [f"{letter}/{'/'.join(reversed(shared))}" for letter in "ab"]


class _Reader:
    def __init__(self, text: str, path: Path) -> None:
        self._lines = text.removesuffix("\n").split("\n")
        self._path = path
        self._at = 0
        self._kept: list[str] = []

    def changes(self) -> str:
        while (line := self._line()) is not None:
            if line.startswith("diff --git "):
                self._git_file()
            elif self._at_file_names():
                self._hunks()
            elif line.startswith(("diff --cc ", "diff --combined ")):
                raise self._error("is the diff of a merge; diff against one parent")
            elif re.match(r"Binary files .* differ$", line):
                raise self._error(f"lacks a binary file's content ({line}); use git diff --binary")
            elif line.startswith("Only in ") and ": " in line:
                raise self._error(f"leaves a file out ({line}); use diff -ruN")
            elif _HUNK.match(line):
                raise self._error(f"has a hunk that belongs to no file: {line}")
            elif line.startswith("@@"):
                raise self._error(
                    f"has a hunk without line numbers ({line}); make it with git diff"
                )
            else:
                self._at += 1
        return "".join(f"{line}\n" for line in self._kept)

    def _line(self, ahead: int = 0) -> str | None:
        return self._lines[self._at + ahead] if self._at + ahead < len(self._lines) else None

    def _starts(self, prefix: str | tuple[str, ...], ahead: int = 0) -> bool:
        return (self._line(ahead) or "").startswith(prefix)

    def _take(self) -> str:
        self._at += 1
        return self._lines[self._at - 1]

    def _error(self, problem: str) -> InputError:
        return InputError(f"the patch {self._path} {problem}")

    def _at_file_names(self) -> bool:
        return self._starts("--- ") and self._starts("+++ ", 1)

    def _git_file(self) -> None:
        self._kept.append(self._take().rstrip(" "))
        headers = []
        while _GIT_HEADER.match(self._line() or ""):
            headers.append(self._take())
        if self._line() == "GIT binary patch":
            self._kept += [*headers, self._take()]
            while (line := self._line()) is not None and _BINARY_LINE.fullmatch(line):
                self._kept.append(self._take())
            self._kept += [""] if self._kept[-1] else []
            return
        # Only a binary patch needs its blob ids, whose length varies with the repository.
        self._kept += [header for header in headers if not header.startswith("index ")]
        if self._at_file_names():
            self._hunks(by_git=True)

    def _hunks(self, *, by_git: bool = False) -> None:
        lines = (self._take(), self._take())
        names = [_STAMP.sub("", line[4:]).rstrip(" ") for line in lines]
        names = names if by_git else _lettered(*names)
        for side, line in enumerate(lines):
            if (stamp := _STAMP.search(line)) and _EPOCH.search(stamp[0]):
                names[side] = "/dev/null"
        self._kept += [f"--- {names[0]}", f"+++ {names[1]}"]
        file = names[1] if names[1] != "/dev/null" else names[0]
        number = 0
        while header := _HUNK.match(self._line() or ""):
            number += 1
            self._kept.append(self._take().rstrip())
            if not self._hunk_body(int(header[1] or 1), int(header[2] or 1)):
                raise self._error(
                    f"is cut short or was edited: hunk {number} of {file} ({header[0]}) "
                    "does not have the lines that it counts; make the patch again"
                )
        if not number:
            raise self._error(f"names {file} and has no hunk for it; was it cut short?")

    def _hunk_body(self, old: int, new: int) -> bool:
        while old > 0 or new > 0 or self._starts("\\ "):
            if self._line() is None:
                # An editor that trims the file's end takes blank context lines with it.
                if old != new or old > 3 or not self._kept[-1].startswith((" ", "+", "-")):
                    return False
                self._lines.append("")
            # Editors and mailers also trim the space that is all of a blank context line.
            line = self._take() or " "
            if line[0] not in " +-\\":
                return False
            old -= line[0] in " -"
            new -= line[0] in " +"
            self._kept.append("\\ No newline at end of file" if line[0] == "\\" else line)
        return old == new == 0 and not self._changes_follow()

    def _changes_follow(self) -> bool:
        """Whether changed lines lie past the hunk's count, where git would drop them unsaid."""
        ahead = 0
        while self._starts(" ", ahead) or self._line(ahead) == "":
            ahead += 1
        line = self._line(ahead) or ""
        ends = line in ("-- ", "--") or (
            line.startswith("--- ") and self._starts("+++ ", ahead + 1)
        )
        mime_boundary = re.fullmatch(r"-{12,}\S*|--[\w=.-]{10,}", line)
        return line.startswith(("+", "-")) and not ends and not mime_boundary
