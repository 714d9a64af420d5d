import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

from fedmt.config.corpus import Corpus

SHORTHANDS = [
    "a.tsv",
    ["a.run", "a.eng"],
    {"source": "a.txt", "translation": "b.txt"},
    {"language": "run", "files": "a.xlsx", "columns": ["Ikirundi", 3], "sheet": 2024, "max_pairs": 500},
    {"dataset": "team/pairs", "subset": "rn-en", "split": "train"},
    ["a.tsv", ["b.run", "b.eng"], {"files": "c.csv", "exclude": {"Domain": "jokes"}, "train_only": True}],
]


@pytest.mark.parametrize("raw_settings", SHORTHANDS)
@pytest.mark.parametrize("exclude_defaults", [False, True])
def test_corpus_settings_round_trip_through_json(raw_settings, exclude_defaults):
    corpus = Corpus.model_validate(raw_settings).resolve_paths(Path("/data"))
    assert Corpus.model_validate(corpus.model_dump(mode="json", exclude_defaults=exclude_defaults)) == corpus


def test_only_relative_paths_are_resolved():
    raw_settings = [
        "a.tsv",
        "/b.tsv",
        "public:c",
        "demo:d",
        {"source": "e", "translation": "f"},
        {"dataset": "g/h"},
    ]
    label = Corpus.model_validate(raw_settings).resolve_paths(Path("/data")).format_label()
    assert label == "/data/a.tsv, /b.tsv, public:c, demo:d, /data/e, /data/f, g/h"


def test_nested_parts_inherit_unset_settings():
    raw_settings = {"columns": [2, 1], "train_only": True, "files": ["a", {"files": "b", "columns": [1, 3]}]}
    parts = [
        (part.files, part.columns, part.train_only)
        for part in Corpus.model_validate(raw_settings).iterate_parts()
    ]
    assert parts == [(("a",), (2, 1), True), (("b",), (1, 3), True)]


@pytest.mark.parametrize(
    ("raw_settings", "expected_message"),
    [
        (None, "set exactly one of"),
        ({"files": "a", "dataset": "b"}, "set exactly one of"),
        ({"source": "a"}, "set both"),
        ({"files": "a", "columns": [0, 1]}, "number from 1"),
        ({"files": "a", "split": "train"}, "require `dataset`"),
        (["a", {"files": "b", "colums": [1, 2]}], "did you mean 'columns'"),
    ],
)
def test_invalid_setting_is_reported_once(raw_settings, expected_message):
    with pytest.raises(ValidationError, match=expected_message) as error_info:
        Corpus.model_validate(raw_settings)
    assert error_info.value.error_count() == 1


def test_settings_and_the_command_line_do_not_import_numpy():
    code = "import sys, fedmt.cli.main, fedmt.config.corpus, fedmt.corpus.text; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
