"""A page as Markdown that GitHub takes in a pull request, and shows as the text that it is."""

import re

from llama_assay.report.markup import Block, Bullets, Code, Fold, Heading, Line, Page, Table
from llama_assay.report.terminal import aligned

# GitHub takes 65,536 characters. The rest is for the author's own words.
MOST_BYTES = 60_000

_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#>]|^[+-](?![\w.])|(?<= )#(?=#*$)")
_ORDINAL = re.compile(r"^(\d+)([.)](?: |$))")
_WORD = re.compile(r"([^\s`|\\<>(),;]*[^\s`|\\<>(),;.])")
# GitHub looks for these after it has undone every escape, and leaves only code alone.
_LIVE = re.compile(r"(?i)@|#\d|\bgh-\d|:[\w+-]+:|://|www\.|\b[0-9a-f]{7,40}\b")
_ELSEWHERE = "to fit a pull request; see report.html and the tables."


def escape(text: str) -> str:
    done, pending = [], ""
    for place, piece in enumerate(_WORD.split(text)):
        if place % 2 and _LIVE.search(piece):
            # One colon at the end is the sentence's. Two may be an emoji's.
            code = piece.removesuffix(":") if piece.count(":") == 1 else piece
            done += [_escaped(pending), f"`{code}`"]
            pending = piece.removeprefix(code)
        else:
            pending += piece
    return "".join([*done, _escaped(pending)])


def _escaped(text: str) -> str:
    text = re.sub(r"&(?=#?\w+;)", "&amp;", text).replace("<", "&lt;")
    return _ORDINAL.sub(r"\1\\\2", _SPECIAL.sub(r"\\\g<0>", text))


def render(*pages: Page) -> str:
    """Folds go first, the longest of them first. Then the longest pages lose their ends."""
    blocks = [page.blocks for page in pages]
    texts = [list(map(_block, each)) for each in blocks]
    folds = [
        (_size([text]), p, n, block.title)
        for p, page in enumerate(blocks)
        for n, (block, text) in enumerate(zip(page, texts[p], strict=True))
        if isinstance(block, Fold)
    ]
    for _, p, n, title in sorted(folds, reverse=True):
        if sum(map(_size, texts)) > MOST_BYTES:
            texts[p][n] = f"{title}: left out {_ELSEWHERE}"
    room = MOST_BYTES
    for done, page in enumerate(sorted(texts, key=_size)):
        share = room if sum(map(_size, texts)) <= MOST_BYTES else room // (len(texts) - done)
        page[:] = _cut(page, share)
        room -= _size(page)
    return "\n\n".join(text for page in texts for text in page if text) + "\n"


def _size(texts: list[str]) -> int:
    return sum(len(text.encode()) + 2 for text in texts)


def _cut(texts: list[str], room: int) -> list[str]:
    if _size(texts) <= room:
        return texts
    note = f"**Cut short here**, whatever the rest says, {_ELSEWHERE}"
    kept, room = [], room - _size([note])
    for text in texts:
        if _size([text]) > room:
            # A table or a list can end at any line. A fence or a fold would stay open.
            if text.startswith(("| ", "- ")):
                kept.append(text.encode()[: max(room - 2, 0)].rpartition(b"\n")[0].decode())
            break
        kept.append(text)
        room -= _size([text])
    return [*kept, note]


def _block(block: Block) -> str:
    match block:
        case Heading(level, text):
            return f"{'#' * level} {escape(text)}"
        case Line(parts):
            return escape(" ".join(part.text for part in parts))
        case Bullets(items):
            return "\n".join(f"- {_block(item)}" for item in items)
        case Table(header, body):
            rows = [[escape(cell.text) for cell in row] for row in (header, *body)]
            lines = aligned(rows, widest=24)
            lines.insert(1, tuple("-" * len(title) for title in lines[0]))
            return "\n".join(f"| {' | '.join(line)} |" for line in lines)
        case Code(language, text):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            return f"{fence}{language}\n{text}\n{fence}"
        case Fold(title, page):
            inside = "\n\n".join(filter(None, map(_block, page.blocks)))
            return f"<details>\n<summary>{title}</summary>\n\n{inside}\n\n</details>"
    return ""
