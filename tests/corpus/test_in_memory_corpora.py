"""Lists of pairs, DataFrames and Datasets as corpora."""

import datasets
import pandas as pd
import pytest
from corpus_samples import HEADER, PAIRS, SWAPPED_PAIRS, read_pairs
from support import TINY

import fedmt
from fedmt.config.loader import load_config
from fedmt.corpus.demo import generate_demo_pairs

CORPORA = {
    "tuples": lambda: PAIRS,
    "lists": lambda: list(map(list, PAIRS)),
    "named columns": lambda: pd.DataFrame(SWAPPED_PAIRS, columns=HEADER[::-1]).assign(id=range(len(PAIRS))),
    "unnamed columns": lambda: pd.DataFrame([*PAIRS, ("Ego", None)]),
    "settings": lambda: {"files": pd.DataFrame(SWAPPED_PAIRS, columns=["a", "b"]), "columns": ["b", "a"]},
    "dataset": lambda: datasets.Dataset.from_list(
        [{"translation": {"en": translation, "rn": source}} for source, translation in [("x", "y"), *PAIRS]]
    ).select(range(1, len(PAIRS) + 1)),
    "several": lambda: [PAIRS[:2], pd.DataFrame(PAIRS[2:], columns=HEADER)],
}


def load_corpus(corpus):
    return load_config({"target": "run", "into": "eng", "clients": {"run": corpus}}).clients["run"]


@pytest.mark.parametrize("create_object", CORPORA.values(), ids=CORPORA)
def test_an_object_yields_its_pairs(create_object):
    assert list(read_pairs(load_corpus(create_object()))) == PAIRS


def test_nested_lists_of_files_are_not_pairs(write_file):
    files = [write_file("a.run", PAIRS[0][0]), write_file("a.eng", PAIRS[0][1])]
    assert list(read_pairs(load_corpus([files]))) == PAIRS[:1]


@pytest.mark.parametrize(
    ("corpus", "message"),
    [([PAIRS[0], ("Ego",)], "item 2"), (datasets.DatasetDict(train=None, test=None), "splits train, test")],
)
def test_an_invalid_object_is_rejected(corpus, message):
    with pytest.raises(fedmt.FedmtError, match=message):
        load_corpus(corpus)


def test_training_and_evaluation_accept_objects(tmp_path):
    pairs = generate_demo_pairs("target")
    config = TINY | {
        "clients": {"target": {"language": TINY["target"], "files": pairs[:200]}},
        "test": pairs[200:220],
    }
    run = fedmt.train(config, out=tmp_path / "run")
    assert run.result.test.sentences == 20
    assert fedmt.evaluate(run, pd.DataFrame(pairs[200:220])).chrf == run.result.test.chrf
