import hashlib
import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from corpus_samples import PAIRS, format_tsv, get_read_error, read_pairs

from fedmt.config.loader import load_config
from fedmt.core import download
from fedmt.corpus import public
from fedmt.corpus.alignment_checks import detect_alignment_problems, is_evidently_swapped
from fedmt.corpus.held_out import build_held_out_sets
from fedmt.corpus.languages import CorpusLanguages
from fedmt.corpus.pairs import FilePairs
from fedmt.corpus.training import open_training_corpus

DATA_DIRECTORY = Path(os.environ.get("FEDMT_DATA", "")).absolute()
requires_data = pytest.mark.skipif("FEDMT_DATA" not in os.environ, reason="FEDMT_DATA is not set")

PAIR_COUNTS_BY_PRESET = {
    "kirundi": {"run": 3386, "kin": 39414, "lug": 9999, "bem": 3316, "swh": 3518, "hun": 13037},
    "kirundi-flores": {"run": 2009, "kin": 2009, "lug": 2009, "bem": 2009},
    "javanese": {"jav": 762, "ind": 4789, "msa": 5000, "tgl": 2500, "tam": 311, "hun": 13037},
}


@pytest.fixture
def stop_server(tmp_path, write_file, monkeypatch):
    """Serves `public:pairs.tsv` on loopback, and yields the function that stops the server."""
    write_file("site/pairs.tsv", format_tsv(PAIRS))
    monkeypatch.setattr(download, "_BACKOFF_SECONDS", 0.01)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site"))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    digest = hashlib.sha256(format_tsv(PAIRS).encode()).hexdigest()
    entry = public.PublicFile("pairs.tsv", digest, f"http://127.0.0.1:{server.server_port}/pairs.tsv", "", "")
    monkeypatch.setattr(public, "read_manifest", lambda: {entry.path: entry})
    monkeypatch.delenv("FEDMT_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def close_server():
        server.shutdown()
        server.server_close()

    yield close_server
    close_server()


def test_file_is_downloaded_once(stop_server):
    assert list(read_pairs("public:pairs.tsv")) == PAIRS
    stop_server()
    assert list(read_pairs("public:pairs.tsv")) == PAIRS


def test_http_error_is_reported(stop_server, tmp_path):
    (tmp_path / "site/pairs.tsv").unlink()
    assert "could not download" in get_read_error("public:pairs.tsv")


def test_connection_error_explains_the_offline_setup(stop_server):
    stop_server()
    assert "save it as DIRECTORY/pairs.tsv and set FEDMT_DATA=DIRECTORY" in get_read_error("public:pairs.tsv")


def test_download_with_a_wrong_checksum_is_rejected(stop_server, write_file):
    write_file("site/pairs.tsv", format_tsv(PAIRS[1:]))
    assert "checksum mismatch" in get_read_error("public:pairs.tsv")


def test_local_copy_is_used_and_its_checksum_is_verified(stop_server, write_file, tmp_path, monkeypatch):
    stop_server()
    monkeypatch.setenv("FEDMT_DATA", str(tmp_path / "site"))
    assert list(read_pairs("public:pairs.tsv")) == PAIRS
    write_file("site/pairs.tsv", format_tsv(PAIRS[1:]))
    assert "checksum mismatch" in get_read_error("public:pairs.tsv")


def test_manifest_lists_exactly_the_preset_files():
    corpora = [corpus for preset in PAIR_COUNTS_BY_PRESET for corpus in load_config(preset).corpora]
    referenced_names = {
        name for corpus in corpora for part in corpus.iterate_parts() for name in part.list_paths()
    }
    assert referenced_names == {f"public:{path}" for path in public.read_manifest()}


def test_listing_credits_requires_no_download():
    assert public.list_credits(load_config("kirundi-flores").corpora) == [
        "NLLB Team (FLORES-200) (CC BY-SA 4.0)"
    ]


def assert_valid_corpus(pairs, expected_count, language):
    languages = CorpusLanguages(language, "eng")
    assert len(pairs) == expected_count
    assert is_evidently_swapped([pair[::-1] for pair in pairs], languages)
    assert not detect_alignment_problems(FilePairs("", list(pairs)[:1000]), languages)


@requires_data
@pytest.mark.parametrize("preset", PAIR_COUNTS_BY_PRESET)
def test_preset_corpora_are_complete_aligned_and_disjoint_from_the_held_out_sets(preset):
    config = load_config(preset)
    target_corpora = [config.clients[config.target]]
    held_out_sets = build_held_out_sets(
        target_corpora, config.valid, config.test, config.target, "eng", config.filters, config.split
    )
    held_out_translations = {
        sentence.lower() for sentence in held_out_sets.valid.translation + held_out_sets.test.translation
    }
    for language, corpus in config.clients.items():
        assert_valid_corpus(read_pairs(corpus, language), PAIR_COUNTS_BY_PRESET[preset][language], language)
        training_corpus = open_training_corpus(
            corpus, language, "eng", config.filters, held_out_sets.compute_hashes()
        )
        assert held_out_translations.isdisjoint(translation.lower() for _, translation in training_corpus)


@requires_data
@pytest.mark.parametrize(
    ("name", "language", "columns", "expected_count"),
    [
        ("all.en-rw.tmx.zip", "kin", None, 3071),
        ("f_en-lg_UG.csv", "lug", None, 306),
        ("ikirundi-held_out_translations.json", "run", None, 950),
        ("en_rn.tsv", "run", [2, 1], 3999),
        ("salt-dev-v1.4.jsonl", "swh", None, 496),
        ("multilingual_soccer_terminology.xlsx", "zul", None, 299),
    ],
)
def test_published_files_in_other_formats_are_read_completely(name, language, columns, expected_count):
    path = DATA_DIRECTORY / "formats" / name
    if not path.exists():
        pytest.skip(f"FEDMT_DATA does not contain formats/{name}")
    assert_valid_corpus(read_pairs({"files": path, "columns": columns}, language), expected_count, language)
    if columns:
        assert "seem swapped" in get_read_error(path, language)
