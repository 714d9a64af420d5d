"""Escaping user-supplied text for Markdown and LaTeX."""

import re

# Syntax of CommonMark and of GitHub's and Hugging Face's extensions: math, mentions, emoji and autolinks.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~$#!@{}]|:(?=\S)|(?<=www)\.")
_LATEX_REPLACEMENTS = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # In braces, since `\\` would take a leading `[` or `*` for its own argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        "±": r"$\pm$",
    }
)


def escape_markdown(text: object) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", _join_lines(text))


def escape_latex(text: object) -> str:
    return re.sub(r"-(?=-)", "-{}", _join_lines(text).translate(_LATEX_REPLACEMENTS))


def _join_lines(text: object) -> str:
    """A line break would end a table's row, and LaTeX rejects control characters."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text)).split())
