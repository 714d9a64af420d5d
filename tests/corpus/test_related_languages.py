"""Closely related languages stay apart, and a macrolanguage is the last resort."""

import json

import pytest
from corpus_samples import build_zip, format_tmx, format_tsv, get_read_error, read_pairs

LAYOUTS = {
    "columns.tsv": lambda codes: format_tsv(
        [[*codes, "eng"], [*(f"In {code}." for code in codes), "Hello."]]
    ),
    "units.tmx": lambda codes: format_tmx([{code: f"In {code}.", "en": "Hello."} for code in codes]),
    "aligned.zip": lambda codes: build_zip(
        {f"a.{code}": f"In {code}." for code in codes} | {"a.eng": "Hello."}
    ),
    "rows.jsonl": lambda codes: "".join(
        json.dumps({"src_lang": code, "tgt_lang": "en", "src": f"In {code}.", "tgt": "Hello."}) + "\n"
        for code in codes
    ),
    "tables.zip": lambda codes: build_zip(
        {f"{index}.tsv": f"{code}\teng\nIn {code}.\tHello.\n" for index, code in enumerate(codes)}
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize(
    ("language", "codes", "expected_code"),
    [
        ("twi", ["aka", "twi"], "twi"),
        ("aka", ["twi", "aka"], "aka"),
        ("twi", ["ak", "fat"], "ak"),
        ("swc", ["swh", "swc", "sw"], "swc"),
        ("swh", ["swc", "sw"], "sw"),
        ("prs", ["pes", "fa", "prs"], "prs"),
        ("pes", ["prs", "pes"], "pes"),
        ("zho", ["yue", "cmn"], "cmn"),
    ],
)
def test_the_most_exact_language_is_read(write_file, name, language, codes, expected_code):
    pairs = read_pairs(write_file(name, LAYOUTS[name](codes)), language)
    assert list(pairs) == [(f"In {expected_code}.", "Hello.")]


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize(("language", "code"), [("swc", "swh"), ("prs", "pes"), ("ind", "ms")])
def test_a_sibling_language_is_never_read(write_file, name, language, code):
    assert language in get_read_error(write_file(name, LAYOUTS[name]([code])), language)
