import pytest
from corpus_samples import HEADER, format_tsv

from fedmt.config.corpus import Corpus


@pytest.fixture(autouse=True)
def isolated_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDMT_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def write_file(tmp_path):
    def write_content(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write_content


@pytest.fixture
def create_corpus(write_file):
    def write_corpus(pairs, name="a.tsv", **settings):
        return Corpus.model_validate({"files": write_file(name, format_tsv([HEADER, *pairs])), **settings})

    return write_corpus
