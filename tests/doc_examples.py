"""Extraction of the examples, links and anchors of the user docs."""

import re
from dataclasses import dataclass
from functools import cache

from markdown_it import MarkdownIt
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
USER_PAGES = [page for page in PAGES if page.name not in ("architecture.md", "performance.md")]


@dataclass(frozen=True)
class Example:
    page_name: str
    language: str  # a fenced block's info string, or "inline"
    text: str

    def __str__(self):
        return f"{self.page_name}:{self.text.splitlines()[0].partition('#')[0].strip()[:70]}"

    @property
    def command_lines(self):
        lines = self.text.replace("\\\n", " ").splitlines()
        return [command for line in lines if (command := re.sub(r"(^|\s)#.*", "", line).strip())]


@cache
def parse_page(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def list_inline_tokens(page):
    return [child for token in parse_page(page) for child in token.children or ()]


def extract_blocks(page):
    return [
        Example(page.name, token.info, token.content)
        for token in parse_page(page)
        if token.type in ("fence", "code_block")
    ]


def extract_inline_commands(page):
    return [
        Example(page.name, "inline", token.content)
        for token in list_inline_tokens(page)
        if token.type == "code_inline" and re.match(r"(fedmt|optuna|sacrebleu) ", token.content)
    ]


def extract_table_rows(page, header):
    """The body rows, as Markdown cells, of the table whose header cells are `header`."""
    tables = []
    for token in parse_page(page):
        match token.type:
            case "table_open":
                tables.append([])
            case "tr_open":
                tables[-1].append([])
            case "inline" if token.level > 3 and tables and tables[-1]:
                tables[-1][-1].append(token.content)
    (rows,) = (table[1:] for table in tables if table[0] == header)
    return rows


def extract_relative_links(page):
    urls = [token.attrs.get("href") or token.attrs.get("src") for token in list_inline_tokens(page)]
    return [url for url in urls if url and not re.match(r"[a-z]+:", url)]


def extract_anchors(page):
    """The heading IDs that GitHub generates."""
    tokens = parse_page(page)
    headings = [
        tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"
    ]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
