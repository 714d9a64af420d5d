"""The corrections file, after crashes and edits."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from fedmt.core.language_pair import LanguagePair
from fedmt.serving.corrections import CorrectionsFile

RECORD = {"run": "=a\n", "eng": 'é"'}


@pytest.fixture
def corrections(tmp_path):
    return CorrectionsFile(tmp_path / "corrections.jsonl", LanguagePair("run", "eng"))


def read_records(corrections):
    return list(map(json.loads, corrections.path.read_bytes().splitlines()))


@pytest.mark.parametrize(("removed_count", "expected_count"), [(0, 3), (1, 3), (4, 2)])
def test_only_an_incomplete_last_record_is_discarded(corrections, removed_count, expected_count):
    for _ in range(2):
        corrections.append_pair(*RECORD.values())
    os.truncate(corrections.path, corrections.path.stat().st_size - removed_count)
    corrections.append_pair(*RECORD.values())
    assert read_records(corrections) == [RECORD] * expected_count
    assert corrections.path.stat().st_mode & 0o077 == 0


def test_concurrent_writers_lose_nothing(corrections):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(corrections.append_pair, map(str, range(20)), "x" * 20))
    assert sorted(int(record["run"]) for record in read_records(corrections)) == list(range(20))


def test_a_failed_write_is_undone(corrections, monkeypatch):
    def raise_error(_):
        raise OSError

    corrections.append_pair(*RECORD.values())
    monkeypatch.setattr(os, "fsync", raise_error)
    with pytest.raises(OSError):
        corrections.append_pair("a", "b")
    assert read_records(corrections) == [RECORD]
