"""`fedmt translate` on files, with a trained model."""

import re

import docx
import pytest
from document_samples import SAMPLES
from support import run_fedmt

import fedmt
from fedmt.cli.main import main
from fedmt.corpus.demo import generate_demo_pairs
from fedmt.inference.translator import Translator

SOURCES = [source for source, _ in generate_demo_pairs("target")[:3]]


@pytest.fixture(scope="module")
def expected(trained_run):
    return fedmt.load_translator(trained_run).translate(SOURCES)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.txt").write_text("\n".join(SOURCES))


def test_subtitles_keep_their_numbers_and_timing(trained_run, expected, tmp_path):
    template = "3\n00:00:01,100 --> 00:00:02,400\n<i>{}</i>\n\n4\n00:00:03,100 --> 00:00:04,400\n- {}\n- {}\n"
    (tmp_path / "film.srt").write_text(template.format(*SOURCES))
    assert run_fedmt("translate", trained_run.path, "film.srt").stdout == template.format(*expected)


def test_a_word_document_keeps_its_formatting(trained_run, expected):
    first_word, second_word, rest = re.fullmatch(r"(\S+ )(\S+)(.*)", SOURCES[0]).groups()
    document = docx.Document()
    paragraph = document.add_paragraph(first_word)
    paragraph.add_run(second_word).bold = True
    paragraph.add_run(f"{rest} {SOURCES[1]}")
    document.save("in.docx")
    fedmt.translate(trained_run, "in.docx", "out.docx")
    (paragraph,) = docx.Document("out.docx").paragraphs
    assert paragraph.text == " ".join(expected[:2])
    assert [bool(run.bold) for run in paragraph.runs if run.text.strip()] == [False, True, False]


def test_a_column_is_translated_in_place(trained_run, expected, tmp_path):
    (tmp_path / "in.csv").write_text(f"id,text\n1,{SOURCES[0]}\n2,-5\n")
    assert main(["translate", str(trained_run.path), "in.csv", "--column", "text", "--out", "out.csv"]) == 0
    assert (tmp_path / "out.csv").read_text() == f"id,text\n1,{expected[0]}\n2,-5\n"


def test_a_failure_leaves_the_previous_output(trained_run, expected, tmp_path, monkeypatch):
    (output_file := tmp_path / "out.txt").touch(0o600)
    fedmt.translate(trained_run, "in.txt", output_file)
    assert output_file.read_text().splitlines() == expected and output_file.stat().st_mode & 0o777 == 0o600

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Translator, "translate_texts", raise_interrupt)
    assert main(["translate", str(trained_run.path), "in.txt", "--out", "out.txt"]) == 130
    assert output_file.read_text().splitlines() == expected
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.txt", "out.txt"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.txt --out in.txt", "is the input file"),
        ("in.txt --out link.txt", "is the input file"),
        ("in.txt --out .", "not a regular file"),
        ("in.txt --out missing/out.txt", "does not exist"),
        ("in.txt --column 2", "not a CSV"),
        ("in.docx", "name it with --out"),
        ("film.txt --out out.txt", "not plain text but SRT"),
        ("book.pdf --out out.txt", "cannot be translated"),
        ("missing.srt", "missing.srt"),
    ],
)
def test_bad_arguments_are_rejected_and_nothing_is_written(arguments, message, trained_run, tmp_path, capsys):
    (tmp_path / "link.txt").symlink_to("in.txt")
    (tmp_path / "film.txt").write_bytes(SAMPLES[".srt"].replace(b"\n", b"\r\n"))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["translate", str(trained_run.path), *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
