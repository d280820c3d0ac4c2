"""The manual's examples, and the files and names that they take for granted."""

import re

import yaml

from lab import ROOT
from real_lab import BASE

PAGES = [ROOT / "README.md", ROOT / "config" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PATCH = ROOT / "config" / "patches" / "tinyblas-single-token.patch"


def blocks(language):
    return {
        f"{page.stem} {number} in {page.parent.relative_to(ROOT)}": text
        for page in PAGES
        for number, text in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    }


def example(page, heading):
    """The first commands under a heading."""
    section = (ROOT / "docs" / f"{page}.md").read_text().split(f"# {heading}\n")[1]
    return section.split("```sh\n")[1].split("```")[0]


def furnish(lab):
    lab.write("mine.patch", PATCH.read_text())
    lab.write("monday.jsonl", '{"prompt": "Once upon a time", "generate": 4}\n')
    lab.write("evaluation.txt", (ROOT / "docs" / "method.md").read_text())
    lab.write("models.txt", "model.gguf\n")


def completed(text):
    """An excerpt of a study, with the first example's sources, builds and models."""
    base = BASE | {"builds": {"stock": {}, "mine": {"patches": ["mine.patch"]}}}
    return base | yaml.safe_load(text) | {"sources": BASE["sources"]}
