"""Directories, globs and archives."""

import io
import os
import tarfile

import pytest
from corpus_samples import (
    HEADER,
    PAIRS,
    build_zip,
    format_tmx,
    format_tsv,
    get_read_error,
    open_corpus,
    read_pairs,
)

from fedmt.cli.main import main
from fedmt.config.corpus import Corpus
from fedmt.corpus import archives

MEMBERS = {
    "a/blood-test.tsv": format_tsv([HEADER, PAIRS[0]]),
    "b.tmx": format_tmx([{"rn": PAIRS[1][0], "en": PAIRS[1][1]}]),
    "c.eng": PAIRS[2][1],
    "c.run": PAIRS[2][0],
    "test.tsv": format_tsv([HEADER, PAIRS[3]]),
}
SKIPPED_MEMBERS = {
    "empty.tmx": ("", "is empty"),
    "no-units.tmx": (format_tmx([]), "is empty"),
    "french.tmx": (format_tmx([{"fr": "Bonjour.", "en": "Hello."}]), "cannot determine which columns"),
    "en-fr.tsv": ("Hello there.\tBonjour.\n", "another language pair, en-fr"),
    "c.fra": ("Bonjour.", "no extension of a corpus format"),
    "orphan.run": ("Ego.", "no counterpart"),
    "notes.txt": ('"Collected, in the north\n', ""),
    "package.json": ("[1, 2]", "scalar"),
    "clip.run.wav": ("\0", "unsupported format .wav"),
    "page.html": ("<html>", "unsupported format .html"),
}


def build_tar(members, compression=""):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=f"w:{compression}") as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


@pytest.fixture(params=["directory", "glob", "zip", "tar", "tar.gz", "tgz", "tar.bz2", "tar.xz", "tar.zst"])
def write_container(request, write_file, tmp_path):
    def write_members(members):
        if request.param == "zip":
            return write_file("corpus.zip", build_zip(members))
        if request.param not in ("directory", "glob"):
            compression = request.param.removeprefix("tar").removeprefix(".").replace("tgz", "gz")
            return write_file(f"corpus.{request.param}", build_tar(members, compression))
        for name, text in members.items():
            write_file(f"corpus [1]/{name}", text)
        return str(tmp_path / "corpus [1]") + "/*" * (request.param == "glob")

    return write_members


def test_every_corpus_file_is_read_and_every_other_is_named(write_container):
    members = MEMBERS | {name: text for name, (text, _) in SKIPPED_MEMBERS.items()} | {"clip.eng.wav": "\0"}
    corpus = open_corpus(
        Corpus.model_validate(write_container(members | {"README.md": "x", ".DS_Store": "x"}))
    )
    assert list(corpus) == PAIRS[:4]
    assert len(corpus.warnings) == len(SKIPPED_MEMBERS)
    for name, (_, reason) in SKIPPED_MEMBERS.items():
        assert any(f"/{name}" in warning and reason in warning for warning in corpus.warnings), name
    assert [description.rpartition("/")[2] for description in corpus.skipped_files] == [
        ".DS_Store: hidden or temporary",
        "README.md: documentation",
    ]


def test_a_container_without_a_corpus_is_an_error_that_names_its_files(write_container):
    assert "empty.tmx is empty" in get_read_error(write_container({"empty.tmx": ""}))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"x.tmx": "<tmx><body>"}, "not well-formed"),
        ({"x.run": "a\nb\n", "x.eng": "c\n"}, "equal line counts"),
    ],
)
def test_a_corrupted_corpus_is_not_skipped(write_file, members, message):
    assert message in get_read_error(write_file("a.zip", build_zip(MEMBERS | members)))


def test_a_changed_directory_is_read_again(write_file, tmp_path):
    write_file("corpus/a.tsv", format_tsv([HEADER, PAIRS[0]]))
    corpus = Corpus.model_validate(str(tmp_path / "corpus"))
    assert len(open_corpus(corpus)) == 1
    write_file("corpus/b.zip", build_zip({"b.tsv": format_tsv([HEADER, PAIRS[1]])}))
    (tmp_path / "corpus/loop").symlink_to(tmp_path / "corpus")
    os.mkfifo(tmp_path / "corpus/pipe.tsv")
    assert list(open_corpus(corpus)) == PAIRS[:2]


def test_a_glob_without_a_match_is_an_error(tmp_path):
    assert "no file matches" in get_read_error(str(tmp_path / "*.tmx"))


def test_thousands_of_members_are_read(write_file):
    members = {
        f"{index}.tmx": format_tmx([{"rn": f"Ego {index}", "en": f"Yes {index}"}]) for index in range(2000)
    }
    assert len(read_pairs(write_file("a.zip", build_zip(members)))) == 2000


@pytest.mark.parametrize("build_archive, name", [(build_zip, "a.zip"), (build_tar, "a.tar")])
def test_the_member_limit_is_enforced(write_file, monkeypatch, build_archive, name):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 4)
    assert "limit of 4 files" in get_read_error(write_file(name, build_archive(MEMBERS)))


def test_a_truncated_tar_is_an_error(write_file):
    assert "corrupted" in get_read_error(write_file("a.tar", build_tar({"a.tsv": "a\tb\n" * 500})[:1000]))


@pytest.mark.parametrize("language", ["tar", "ts"])
def test_an_extension_that_is_the_language_is_text(write_file, language):
    files = [write_file(f"train.{language}", "Kuira ba.\n"), write_file("train.eng", "Hello.\n")]
    assert list(read_pairs(files, language)) == [("Kuira ba.", "Hello.")]


def test_print_reports_skipped_files_on_standard_error(write_file, capsys):
    archive = write_file("a.zip", build_zip(MEMBERS | {"empty.tmx": ""}))
    main(["check", archive, "--from", "run", "--into", "eng", "--print"])
    output = capsys.readouterr()
    assert output.out == format_tsv(PAIRS[:4]) and "empty.tmx is empty" in output.err
