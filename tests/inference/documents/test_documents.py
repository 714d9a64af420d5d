"""Each document format, with stand-ins for the translator, opened again by that format's own library."""

import codecs
import csv
import io
import random
import re
import zipfile
from contextlib import suppress

import docx
import lxml.html
import openpyxl
import polib
import pysubs2
import pytest
import webvtt
from document_samples import SAMPLES, TEXT_SAMPLES
from lxml import etree
from usfmtc import USX

from fedmt import FedmtError
from fedmt.core.language_pair import LanguagePair
from fedmt.inference.documents.base import DocumentSource
from fedmt.inference.documents.formats import parse_document


def translate_content(suffix, convert, content=None, **options):
    """Every segment is written, even if `convert` leaves it unchanged."""
    source = DocumentSource(f"a{suffix}", content or SAMPLES[suffix], LanguagePair("run", "eng"), **options)
    document = parse_document(source)
    for segment in document.segments:
        if suffix != ".csv" or "mu" in segment.text:  # writing -5 would escape it
            segment.write_runs(list(map(convert, segment.runs)))
    return document.serialize()


def read_docx(content):
    document = docx.Document(io.BytesIO(content))
    paragraphs = [
        *document.paragraphs,
        *document.tables[0].cell(0, 1).paragraphs,
        *document.sections[0].header.paragraphs,
    ]
    return [(item.style.name, item.text, [run.text for run in item.runs if run.bold]) for item in paragraphs]


def read_xlsx(content):
    workbook = openpyxl.load_workbook(io.BytesIO(content), rich_text=True)
    cells = [cell for sheet in workbook for row in sheet for cell in row if cell.coordinate != "C3"]
    return [(cell.coordinate, cell.data_type, cell.font.i, repr(cell.value)) for cell in cells]


def read_xliff(content):
    """Each unit's newest text, with its inline elements."""
    units = etree.fromstring(content).iter("{*}trans-unit", "{*}segment")
    elements = [
        [*unit.iterfind("{*}source"), *unit.xpath("*[local-name()='target' and not(@state='new')]")][-1]
        for unit in units
    ]
    return [[element.text, *map(etree.tostring, element)] for element in elements]


def read_po(content):
    catalog = polib.pofile(content.decode("utf-8-sig"))
    return catalog.metadata["X-Custom"], [
        (
            entry.msgctxt,
            entry.comment,
            entry.occurrences,
            entry.obsolete,
            entry.msgstr
            or [*filter(None, entry.msgstr_plural.values())]
            or ([entry.msgid, entry.msgid_plural] if entry.msgid_plural else entry.msgid),
        )
        for entry in catalog
    ]


READERS = {
    ".txt": lambda content: content.decode("utf-8-sig").splitlines(),
    ".srt": lambda content: [
        (cue.start, cue.end, cue.text)
        for cue in pysubs2.SSAFile.from_string(content.decode("utf-8-sig").replace("\r", ""))
    ],
    ".vtt": lambda content: [
        (cue.identifier, cue.start, cue.raw_text) for cue in webvtt.from_string(content.decode("utf-8-sig"))
    ],
    ".html": lambda content: [lxml.html.tostring(element) for element in lxml.html.fromstring(content)],
    ".po": read_po,
    ".xlf": read_xliff,
    ".xliff": read_xliff,
    ".usfm": lambda content: USX.fromUsfm(io.StringIO(content.decode("utf-8-sig"))).outUsfm(None),
    ".csv": lambda content: list(
        csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=None), delimiter=";")
    ),
    ".tsv": lambda content: list(
        csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=None), delimiter="\t")
    ),
    ".docx": read_docx,
    ".xlsx": read_xlsx,
}


def mark_words(text):
    return re.sub(r"[a-z]{3,}", lambda match: match[0].upper(), text)


@pytest.mark.parametrize("suffix", SAMPLES)
def test_an_identity_translator_changes_nothing(suffix):
    assert READERS[suffix](translate_content(suffix, str)) == READERS[suffix](SAMPLES[suffix])


@pytest.mark.parametrize("suffix", [".txt", ".srt", ".vtt", ".usfm", ".csv", ".tsv"])
@pytest.mark.parametrize(("bom", "newline"), [(b"", b"\n"), (codecs.BOM_UTF8, b"\r\n")])
def test_an_identity_translator_keeps_the_bytes(suffix, bom, newline):
    content = bom + SAMPLES[suffix].replace(b"\n", newline).replace(b"mugabo\r\nmubiri", b"mugabo\nmubiri")
    assert translate_content(suffix, str, content) == content


@pytest.mark.parametrize("suffix", SAMPLES)
def test_exactly_the_text_is_translated(suffix):
    original = repr(READERS[suffix](SAMPLES[suffix]))
    expected = re.sub(r"mu(?:ntu|gabo|biri|tima|gore|riro|cu|co)", lambda match: match[0].upper(), original)
    assert repr(READERS[suffix](translate_content(suffix, mark_words))) == expected != original


@pytest.mark.parametrize("suffix", [suffix for suffix in TEXT_SAMPLES if not suffix.startswith(".xl")])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_gives_the_same_translation(suffix, encoding):
    text = TEXT_SAMPLES[suffix].replace("muntu", "muntü")
    saved = re.sub("(?i)utf-8", encoding.removesuffix("-sig"), text).replace("\n", "\r\n").encode(encoding)
    expected = READERS[suffix](translate_content(suffix, mark_words, text.encode()))
    assert READERS[suffix](translate_content(suffix, mark_words, saved)) == expected


def test_docx_runs_of_one_format_are_one_text():
    document = parse_document(DocumentSource("a.docx", SAMPLES[".docx"], LanguagePair("run", "eng")))
    assert [segment.runs for segment in document.segments][1:3] == [
        ["mugabo ", "mubiri", " mutima"],
        ["mugore"],
    ]


def test_a_workbook_keeps_its_other_parts_and_cells():
    content = translate_content(".xlsx", mark_words)
    before, after = zipfile.ZipFile(io.BytesIO(SAMPLES[".xlsx"])), zipfile.ZipFile(io.BytesIO(content))
    assert before.namelist() == after.namelist() and "xl/charts/chart1.xml" in after.namelist()
    assert [name for name in after.namelist() if before.read(name) != after.read(name)] == [
        "xl/worksheets/sheet1.xml"
    ]
    assert [cell.value for cell in openpyxl.load_workbook(io.BytesIO(content)).active[3]] == [
        1,
        "MUNTU",
        "muntu",
    ]


def test_a_translation_that_looks_like_code_stays_text():
    def write_text(suffix, text):
        return translate_content(suffix, lambda run: run.replace("muntu", text))

    cell = openpyxl.load_workbook(io.BytesIO(write_text(".xlsx", "=1+1"))).active["B3"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    assert READERS[".csv"](write_text(".csv", '=A1;"'))[1] == ["007", "'=A1;\"", "a;b"]
    page = translate_content(".html", lambda _: '"><script>é', b"<p title=a>b</p>")
    assert page == b'<p title="&quot;&gt;&lt;script&gt;&#233;">"&gt;&lt;script&gt;&#233;</p>'
    assert b"&lt;b&gt;" in write_text(".vtt", "<b>") and b"/v 9" in write_text(".usfm", "\\v 9")
    assert read_docx(write_text(".docx", "<w:b/>\x01"))[0][1] == "<w:b/>"


def test_machine_translations_are_marked_for_review():
    catalog = polib.pofile(translate_content(".po", mark_words).decode())
    assert [entry.fuzzy for entry in catalog] == [True, False, True, True, False]
    assert catalog.metadata["Language"] == "en" and catalog[2].msgstr == "%d%%"
    root = etree.fromstring(translate_content(".xlf", mark_words))
    states = [target.get("state") for target in root.iter("{*}target")]
    assert states == ["needs-review-translation", None, "needs-review-translation"]
    assert root.find("{*}file").get("target-language") == "en"
    assert b'<html lang="en">' in translate_content(".html", str)


def test_an_emptied_line_does_not_end_its_cue():
    content = translate_content(
        ".vtt", lambda run: run.replace("b", ""), b"WEBVTT\n\n00:01.000 --> 00:02.000\na\nb\nc\n"
    )
    assert READERS[".vtt"](content)[0][2] == "a\nc"


@pytest.mark.parametrize("options", [{"column": "NOTE"}, {"column": 3}])
def test_a_column_is_chosen_by_heading_or_number(options):
    content = translate_content(".tsv", mark_words, b"one\ttwo\tnote\nabc\tdef\tghi\n", **options)
    assert content.splitlines()[1] == b"abc\tdef\tGHI"
    assert content.startswith(b"one\ttwo\tnote") == (options["column"] == "NOTE")


@pytest.mark.parametrize(
    ("suffix", "content", "options", "message"),
    [
        (".pdf", b"%PDF-1.7", {}, "format .pdf cannot be translated"),
        (".md", b"# a", {}, "format .md cannot be translated"),
        (".txt", SAMPLES[".srt"], {}, "not plain text but SRT"),
        (".txt", b'{"a": "b"}', {}, "not plain text but JSON"),
        (".bin", SAMPLES[".docx"], {}, "is not text|NUL"),
        (".docx", b"text", {}, "corrupted, password-protected"),
        (".docx", SAMPLES[".xlsx"], {}, "extension does not match"),
        (".srt", b"only text", {}, "no cues"),
        (".po", b'msgid "a"\nbroken\n', {}, "line 2 is not valid"),
        (".po", b'msgid ""\nmsgstr "Language: fr\\n"\n', {}, "target language French"),
        (".xlf", b"<xliff><file>", {}, "not well-formed"),
        (".xlf", b'<xliff><file source-language="de"/></xliff>', {}, "source language German"),
        (".usfm", b"text", {}, "not a USFM book"),
        (".csv", b"a,b\nc,d\n", {}, "several columns"),
        (".csv", b"a,b\nc,d\n", {"column": "x"}, "no text in a column 'x'"),
        (".csv", b'Kirundi,b\n"c,d\n', {}, "not terminated"),
        (".xlsx", None, {"column": 2}, "sheets Sheet, other"),
        (".xlsx", None, {"sheet": "othr"}, "did you mean 'other'"),
        (".html", None, {"column": 1}, "not a CSV"),
        (".html", b"a " * 60_000, {}, "line 1 is longer than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_rejected_with_its_cause(suffix, content, options, message):
    with pytest.raises(FedmtError, match=message):
        translate_content(suffix, str, content, **options)


def test_an_external_entity_is_not_read(tmp_path):
    (secret_file := tmp_path / "secret").write_text("confidential")
    content = (
        f'<!DOCTYPE xliff [<!ENTITY e SYSTEM "{secret_file.as_uri()}">]>'
        "<xliff><file><trans-unit><source>abc &e;</source></trans-unit></file></xliff>"
    )
    output = translate_content(".xlf", mark_words, content.encode())
    assert b"ABC &e;" in output and b"confidential" not in output.lower()


def test_an_archive_that_expands_too_far_is_rejected(monkeypatch):
    monkeypatch.setattr("fedmt.inference.documents.xml_trees._MAX_EXPANDED_BYTES", 1000)
    with pytest.raises(FedmtError, match="expands to more than"):
        translate_content(".docx", str)


@pytest.mark.parametrize("suffix", SAMPLES)
def test_a_damaged_file_is_translated_or_raises_only_fedmt_errors(suffix):
    generator, content = random.Random(0), SAMPLES[suffix]
    for _ in range(40):
        start = generator.randrange(1, len(content))
        with suppress(FedmtError):
            assert translate_content(
                suffix, mark_words, content[:start] + content[start + generator.choice([1, 9, 9999]) :]
            )
