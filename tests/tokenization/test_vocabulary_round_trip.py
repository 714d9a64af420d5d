"""Encoding and decoding with a trained vocabulary."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedmt.core.normalization import normalize_text
from fedmt.corpus.demo import generate_demo_pairs
from fedmt.tokenization.vocabulary import count_tokens, get_suppressed_ids, train_vocabulary


@pytest.fixture(scope="module")
def tokenizer():
    sides = list(zip(*generate_demo_pairs("target"), strict=True))
    return train_vocabulary(
        lambda draft: [(1, count_tokens(side, 500, draft)) for side in sides], 500, ["qaa"]
    )


def test_the_vocabulary_has_the_requested_size_and_contains_common_words(tokenizer):
    assert tokenizer.get_vocab_size() == 500
    assert tokenizer.encode("The farmer will help the goat.").tokens == [
        "▁The",
        "▁farmer",
        "▁will",
        "▁help",
        "▁the",
        "▁goat",
        ".",
    ]


@given(st.lists(st.text() | st.sampled_from(["</s>", "<lang:qaa>", "<0x41>", "n'ikí", " the "])).map("".join))
def test_any_text_round_trips_and_encodes_to_no_special_token(tokenizer, text):
    text = normalize_text(text.replace("▁", " "))
    ids = tokenizer.encode(text).ids
    assert tokenizer.decode(ids) == text
    assert not set(ids) & {2, *get_suppressed_ids(tokenizer)}
