"""A page as plain lines."""

from llama_assay.report.markup import Block, Bullets, Code, Fold, Heading, Line, Page, Table


def render(page: Page) -> str:
    return "\n\n".join(filter(None, map(_block, page.blocks))) + "\n"


def aligned(rows: list[list[str]], widest: int = 1000) -> list[tuple[str, ...]]:
    columns = list(zip(*rows, strict=True))
    widths = [min(widest, max(3, *map(len, column))) for column in columns]
    # The last column is often a sentence, and padding it only makes lines long.
    widths[-1] = 3
    return [tuple(map(str.ljust, row, widths)) for row in rows]


def _block(block: Block) -> str:
    match block:
        case Heading(text=text) | Code(text=text):
            return text
        case Line(parts):
            return " ".join(part.text for part in parts)
        case Bullets(items):
            return "\n".join(f"- {_block(item)}" for item in items)
        case Table(header, body):
            lines = aligned([[cell.text for cell in row] for row in (header, *body)])
            return "\n".join(f"  {'  '.join(line)}".rstrip() for line in lines)
        case Fold(page=page, in_a_terminal=short):
            return short or render(page).rstrip()
    return ""
