"""Streaming the lines of a file to translate."""

import gzip

import pytest

from fedmt import FedmtError
from fedmt.corpus import stream
from fedmt.corpus.demo import generate_demo_pairs

SOURCES = [source for source, _ in generate_demo_pairs("target")[:200]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_lines_are_independent_of_encoding_line_ending_and_compression(
    encoding, line_end, tmp_path, monkeypatch
):
    monkeypatch.setattr(stream, "_BLOCK_BYTES", 512)
    lines = [*SOURCES[:40], "", *(f"Inká y’umugoré {index} irarisha." for index in range(200)), "Ego"]
    content = line_end.join(lines).encode(encoding)
    (tmp_path / "a.txt").write_bytes(content)
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(content))
    for name in ("a.txt", "a.txt.gz"):
        blocks = list(stream.read_line_blocks(tmp_path / name, "run"))
        assert len(blocks) > 10
        assert [line.strip() for block in blocks for line in block] == lines


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("é".encode() + b" a\n" * 200_000 + b"\xe9 b\n", "changes its encoding"),
        ("Inká".encode()[:-1] + b"\0\0", "NUL|not text"),
        (b"a\n" + b"b" * 200_000, "line 2 is longer than the limit"),
    ],
    ids=["mixed", "binary", "long"],
)
def test_invalid_text_is_rejected(content, message, tmp_path):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(FedmtError, match=message):
        list(stream.read_line_blocks(tmp_path / "a.txt", "run"))


def test_an_empty_file_has_no_lines(tmp_path):
    (tmp_path / "a").write_bytes(b"")
    assert list(stream.read_line_blocks(tmp_path / "a", "run")) == []


def test_another_code_page_requires_the_encoding(tmp_path):
    (tmp_path / "a").write_bytes("Děti čtou\n".encode("cp1250"))
    with pytest.raises(FedmtError, match="--encoding"):
        list(stream.read_line_blocks(tmp_path / "a", "ces"))
    assert list(stream.read_line_blocks(tmp_path / "a", "ces", "cp1250")) == [["Děti čtou"]]
