import csv
import gzip
import io
import json
import subprocess
import sys
from pathlib import Path
from xml.sax.saxutils import escape

import pyarrow as pa
import pytest
from corpus_samples import (
    HEADER,
    PAIRS,
    SWAPPED_PAIRS,
    build_workbook,
    build_zip,
    format_csv,
    format_tsv,
    get_read_error,
    read_pairs,
)
from pyarrow import parquet

from fedmt.corpus import archives
from fedmt.corpus.text import MAX_LINE_LENGTH

TABLE = [HEADER, *PAIRS]
RECORDS = [{"rn": source, "en": english} for source, english in PAIRS]
NESTED_RECORDS = [{"id": index, "translation": record} for index, record in enumerate(RECORDS)]
SOURCES, TRANSLATIONS = ("".join(f"{pair[side]}\n" for pair in PAIRS) for side in (0, 1))


def format_json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def build_tmx(pairs, encoding="UTF-8"):
    units = "".join(
        f'<tu><tuv xml:lang="EN-GB"><seg>{english}</seg></tuv>'
        f'<tuv xml:lang="rn"><seg>{source}</seg></tuv></tu>'
        for source, english in pairs
    )
    return f'<?xml version="1.0" encoding="{encoding}"?><tmx><body>{units}</body></tmx>'.encode(encoding)


def build_parquet(records):
    content = io.BytesIO()
    parquet.write_table(pa.Table.from_pylist(records), content)
    return content.getvalue()


CONTENT_BY_FILE_NAME = {
    "unquoted.tsv": format_tsv(TABLE),
    "headerless.tsv": format_tsv(PAIRS),
    "quoted.tsv": format_csv(TABLE, delimiter="\t"),
    "all-quoted.txt": format_csv(TABLE, delimiter="\t", quoting=csv.QUOTE_ALL),
    "commas.csv": format_csv(TABLE),
    "headerless.csv": format_csv(PAIRS),
    "semicolons.CSV": "sep=;\n" + format_csv(TABLE, delimiter=";"),
    "tabs.csv": format_tsv(TABLE),
    "titled.csv": format_csv([["Parish phrases", ""], [], *TABLE, ["", ""]]),
    "repeated-header.tsv": format_tsv([*TABLE[:3], HEADER, *TABLE[3:]]),
    "bom.tsv": format_tsv(TABLE).encode("utf-8-sig"),
    "utf-16.tsv": format_tsv(TABLE).replace("\n", "\r\n").encode("utf-16"),
    "windows.tsv": format_tsv(TABLE).replace("'", "’").encode("cp1252"),
    "old-mac.tsv": format_tsv(TABLE).replace("\n", "\r"),
    "blank-rows.tsv": format_tsv(TABLE).replace("\n", "\n\t\n\n"),
    "flat.jsonl": format_json_lines(RECORDS),
    "nested.json": format_json_lines(NESTED_RECORDS),
    "array.json": json.dumps(NESTED_RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": json.dumps({"eng": TRANSLATIONS.splitlines(), "run": SOURCES.splitlines()}),
    "rows.json": json.dumps(PAIRS),
    "memory.tmx": build_tmx([map(escape, pair) for pair in PAIRS]),
    "utf-16.tmx": build_tmx([map(escape, pair) for pair in PAIRS], "UTF-16"),
    "nested.parquet": build_parquet([record | {"audio": b"\xff"} for record in NESTED_RECORDS]),
    "book.xlsx": build_workbook(Notes=[["Made by", "the parish"]], Pairs=[["Title"], [], *TABLE], Blank=[]),
    "indented.xlsx": build_workbook(Pairs=[[None, *pair] for pair in PAIRS]),
    "compressed.tsv.gz": gzip.compress(format_tsv(TABLE).encode()),
    "compressed.zip": build_zip(
        {"a/pairs.jsonl": format_json_lines(RECORDS), "__MACOSX/a/._pairs.jsonl": "\0"}
    ),
    "moses.zip": build_zip(
        {"x.en-rn.en": TRANSLATIONS, "x.en-rn.rn": SOURCES, "x.en-rn.ids": "1\t1\n", "README.txt": "Hello"}
    ),
}


@pytest.mark.parametrize("name", CONTENT_BY_FILE_NAME)
def test_every_format_yields_the_same_pairs(write_file, name):
    pairs = read_pairs(write_file(name, CONTENT_BY_FILE_NAME[name]))
    assert list(pairs) == PAIRS
    assert not pairs.dropped


def test_text_with_many_tone_marks_is_decoded_as_utf8(write_file):
    rows = [("Ẹ̀kọ́ ọ̀rọ̀ ẹ̀ẹ̀rọ̀ ǹjẹ́ ṣé", "Lesson"), ("ɛ̃́ ɔ̃̀ ŋ́ ɖɔ̌", "Say")]
    assert [
        source[0] for source, _ in read_pairs(write_file("a.tsv", format_tsv([("yor", "eng"), *rows])), "yor")
    ] == ["Ẹ", "ɛ"]


def test_tmx_formatting_codes_are_removed(write_file):
    segment = 'Ingo <bpt i="1">&lt;b&gt;</bpt>hano<ept i="1">&lt;/b&gt;</ept> <hi>ubu</hi>'
    assert list(read_pairs(write_file("a.tmx", build_tmx([(segment, "Come here now")])))) == [
        ("Ingo hano ubu", "Come here now")
    ]


def test_json_field_that_appears_only_in_later_records_is_detected(write_file):
    pairs = read_pairs(
        write_file("a.jsonl", format_json_lines([{"en": "Alone", "fr": "Seul"}] * 600 + RECORDS))
    )
    assert (list(pairs), pairs.dropped) == (PAIRS, {"empty side": 600})


def test_workbook_numbers_are_read_as_displayed(write_file):
    assert list(read_pairs(write_file("a.xlsx", build_workbook(A=[HEADER, ("cumi", 10)])))) == [
        ("cumi", "10")
    ]


def test_workbook_with_several_candidate_sheets_requires_the_sheet_setting(write_file):
    path = write_file("a.xlsx", build_workbook(Draft=TABLE[:3], Final=TABLE))
    assert "sheets 'Draft', 'Final'" in get_read_error(path)
    assert list(read_pairs({"files": path, "sheet": "Final"})) == PAIRS
    assert "did you mean 'Final'" in get_read_error({"files": path, "sheet": "Finale"})


INVALID_FILES = {
    "empty.tsv": ("\n\n", "is empty"),
    "empty.json": ("[]", "is empty"),
    "header.csv": ("run,eng\n", "contains no pairs"),
    "shifted.csv": ("run,eng\nEgo,Yes\nOya, ndanse,No\nNone,Now\n", "line 3 has 3 cells"),
    "hidden-shift.csv": ("run,eng,notes\nEgo,Yes,\nOya, ndanse,No,\nNone,Now,\n", "line 3 has 4 cells"),
    "open-quote.csv": (
        'run,eng\nEgo,Yes\n"Oya,No\nNone,Now\n',
        "line 3: a cell starts with a quotation mark",
    ),
    "multiline-quote.csv": (
        'run,eng\nEgo,Yes\n"Oya,No\nNone,Now"\nIngo,Come\n',
        "line 3: a cell starts with a quotation mark",
    ),
    "one-language.txt": ("Ego, ndaje\nOya, ndanse\n", "neither tabs nor a header"),
    "one-language.csv": ("Ego\nOya\nIngo; ubu\n", "neither tabs nor a header"),
    "numbered.tsv": (format_tsv(enumerate(SOURCES.splitlines())), "cannot determine which columns"),
    "mixed.tsv": ("run\teng\nInká\tCow\n".encode() + "Ikawa\tCafé\n".encode("cp1252"), "line 3 is not"),
    "cyrillic.tsv": ("run\teng\nЗдравствуйте, как поживаете\tHello\n".encode("cp1251"), "set `encoding`"),
    "no-bom.tsv": (format_tsv(TABLE[:3]).encode("utf-16-le"), "byte-order mark"),
    "long.tsv": ("run\teng\n" + "a" * MAX_LINE_LENGTH + "\tb\n", "line 2 is longer than the limit"),
    "long.jsonl": (
        format_json_lines([*RECORDS, {"rn": "a" * (MAX_LINE_LENGTH + 1)}]),
        "line 7 is longer than the limit",
    ),
    "truncated.jsonl": (format_json_lines(RECORDS)[:-9], "line 6, column"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "uneven.json": ('{"run": ["a", "b"], "eng": ["c"]}', "unequal length: 2, 1"),
    "truncated.tmx": (CONTENT_BY_FILE_NAME["memory.tmx"][:-20], "not well-formed XML"),
    "truncated.tsv.gz": (CONTENT_BY_FILE_NAME["compressed.tsv.gz"][:-20], "corrupted archive"),
    "truncated.zip": (CONTENT_BY_FILE_NAME["compressed.zip"][:-20], "corrupted archive"),
    "truncated.parquet": (CONTENT_BY_FILE_NAME["nested.parquet"][:-20], "not a Parquet file"),
    "text.xlsx": ("run,eng\n", "not a workbook"),
    "pictures.zip": (build_zip({"a.png": "x"}), "contains no corpus"),
    "half.zip": (build_zip({"b.run": SOURCES}), "b.run has one language, and no counterpart"),
    "letter.docx": ("x", "unsupported format .docx"),
    "swapped.tsv": (format_tsv(SWAPPED_PAIRS), "`columns: [2, 1]`"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_error_names_the_file_and_cause_without_corpus_text(write_file, name):
    content, expected_message = INVALID_FILES[name]
    message = get_read_error(write_file(name, content))
    assert name in message
    assert expected_message in message
    assert not any(word in message for word in ("Oya", "Umwana", "child"))


def test_missing_file_error_names_the_path(tmp_path):
    assert get_read_error(tmp_path / "missing.tsv") == f"{tmp_path / 'missing.tsv'} does not exist"


@pytest.mark.parametrize(
    ("name", "compress"),
    [("a.tsv", bytes), ("a.tsv.gz", gzip.compress), ("a.zip", lambda content: build_zip({"a.tsv": content}))],
)
def test_size_limit_applies_to_the_uncompressed_content(write_file, monkeypatch, name, compress):
    monkeypatch.setattr(archives, "MAX_BYTES", 2**20)
    assert "exceeds the size limit of 1 MiB" in get_read_error(
        write_file(name, compress(b"a\tb\n" * 300_000))
    )


MEMORY_LIMITED_READ_SCRIPT = """
import resource, sys
from pathlib import Path
from fedmt.corpus.archives import File
from fedmt.errors import FedmtError

resource.setrlimit(resource.RLIMIT_DATA, (2**28, 2**28))
file = File.from_path(Path(sys.argv[1]))
try:
    (file.list_members()[0] if file.suffix == ".zip" else file).read_bytes()
except FedmtError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")
@pytest.mark.parametrize("name", ["a.tsv.gz", "a.zip"])
def test_oversized_gzip_is_rejected_in_bounded_memory(write_file, name):
    content = gzip.compress(b"a\tb\n" * 2**22) * 65  # 1,040 MiB
    path = write_file(name, build_zip({"a.tsv.gz": content}) if name == "a.zip" else content)
    output = subprocess.check_output([sys.executable, "-c", MEMORY_LIMITED_READ_SCRIPT, path], text=True)
    assert "exceeds the size limit of 1,024 MiB" in output


def test_compressed_file_above_the_single_pass_limit_is_read_completely(write_file, monkeypatch):
    monkeypatch.setattr(archives, "_MAX_SINGLE_PASS_BYTES", 16)
    for name in "compressed.tsv.gz", "moses.zip":
        assert list(read_pairs(write_file(name, CONTENT_BY_FILE_NAME[name]))) == PAIRS


@pytest.fixture
def offline_datasets(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    return datasets


def test_saved_dataset_is_read_by_split(offline_datasets, tmp_path):
    splits = {"train": NESTED_RECORDS[:2], "test": NESTED_RECORDS[2:]}
    dataset = offline_datasets.DatasetDict(
        {name: offline_datasets.Dataset.from_list(rows) for name, rows in splits.items()}
    )
    dataset.save_to_disk(tmp_path / "saved")
    assert list(read_pairs({"dataset": tmp_path / "saved", "split": "test"})) == PAIRS[2:]
    assert "has the splits train, test" in get_read_error(tmp_path / "saved")


def test_dataset_directory_preserves_na_and_rejects_ignored_files(offline_datasets, write_file):
    directory = Path(write_file("directory/train.csv", CONTENT_BY_FILE_NAME["commas.csv"])).parent
    assert list(read_pairs({"dataset": directory})) == PAIRS
    write_file("directory/more.xlsx", CONTENT_BY_FILE_NAME["book.xlsx"])
    assert "would ignore more.xlsx" in get_read_error({"dataset": directory})
    write_file("directory/README.md", "A dataset card.")
    assert "more.xlsx is not in the selected split" in read_pairs({"dataset": directory}).warnings[0]
