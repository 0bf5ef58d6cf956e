"""Writes results into docs/performance.md, where each part stands between two comments."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"


def table(heading, rows):
    lines = ["| " + " | ".join(row) + " |" for row in (heading, *rows)]
    lines.insert(1, "|---" + "|---:" * (len(heading) - 1) + "|")
    return "\n".join(lines)


def rewrite(parts, docs=DOCS):
    """Replaces the text of each part that is named."""
    page = docs / "performance.md"
    text = page.read_text("utf-8")
    for name, content in parts.items():
        place = re.search(rf"<!-- {name} -->\n(.*?)<!-- /{name} -->", text, re.DOTALL)
        text = f"{text[: place.start(1)]}\n{content}\n\n{text[place.end(1) :]}"
    draft = page.with_suffix(".tmp")
    draft.write_text(text, "utf-8")
    draft.replace(page)
