"""The code blocks of README.md and docs/*.md.

A fenced block names its language, and an indented one holds shell commands. The blocks of one page
and language run in order, and share their variables or files. Comments before a block can add:

    <!-- given CODE -->      what the reader is taken to have; for commands, lines of `FILE SHAPE`
    <!-- not run: REASON --> it is then only compiled, or its flags are looked up
"""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    path.relative_to(ROOT).as_posix() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
]

_BLOCK = re.compile(
    r"(?:^<!--\s*given\s(?P<given>(?:(?!-->).)*)-->\n+)?"
    r"(?:^<!--\s*not run: (?P<excuse>(?:(?!-->).)*)-->\n+)?"
    r"(?:^[ >]*(?P<fence>`{3,}|~{3,})(?P<language>[^\n]*)\n(?P<fenced>.*?)^[ >]*(?P=fence)$"
    r"|(?<=\n\n)(?P<indented>(?:(?: {4}|\t)[^\n]*\n)+))",
    re.MULTILINE | re.DOTALL,
)


class Sample(NamedTuple):
    page: str
    line: int  # of its first line of code
    language: str
    code: str
    given: str
    excuse: str  # why it is not run

    def __str__(self):
        return f"{self.page}:{self.line}"


def parse(page, text):
    assert not re.search("```|~~~|<pre", _BLOCK.sub("", text)), f"{page} has a malformed block"
    for block in _BLOCK.finditer(text):
        part = "fenced" if block["fence"] else "indented"
        yield Sample(
            page,
            text.count("\n", 0, block.start(part)) + 1,
            block["language"].strip() if block["fence"] else "sh",
            textwrap.dedent(block[part]),
            textwrap.dedent(block["given"] or ""),
            (block["excuse"] or "").strip(),
        )


SAMPLES = [s for page in sorted(PAGES) for s in parse(page, (ROOT / page).read_text("utf-8"))]


def by_page(*languages):
    pages = {}
    for sample in SAMPLES:
        if sample.language in languages:
            pages.setdefault(sample.page, []).append(sample)
    assert pages, f"no page has a block in {languages}"
    return pages
