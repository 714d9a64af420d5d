from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, trainers

from fedmt.config.corpus import Corpus, Filters
from fedmt.core.language_pair import LanguagePair
from fedmt.corpus.training import open_training_corpus
from fedmt.tokenization.token_cache import load_token_sequences
from fedmt.tokenization.token_sequences import TokenSequences
from fedmt.tokenization.tokenizer import UnigramTokenizer
from fedmt.tokenization.vocabulary import count_tokens, train_vocabulary

WORDS_BY_SIDE = (["umwana", "inka", "amazi", "ibitabu", "inzu"], ["the", "child", "cows", "water", "house"])
TEXT_FRAGMENTS = ["inka", "the", " ", " ", "▁", "é", "7", "</s>", "\t"]


def generate_pairs(pair_count):
    random = Random(0)
    return [
        tuple(" ".join([*random.choices(words, k=2 + index % 12), f"x{index}"]) for words in WORDS_BY_SIDE)
        for index in range(pair_count)
    ]


SENTENCES = [sentence for pair in generate_pairs(60) for sentence in pair]


@pytest.fixture(scope="module")
def unigram_tokenizer():
    """Splits at spaces."""
    return train_vocabulary(lambda draft: [(1, count_tokens(SENTENCES, 400, draft))], 400, ["run"])


@pytest.fixture(scope="module")
def bpe_tokenizer():
    """Has tokens that span word boundaries."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.train_from_iterator(SENTENCES, trainers.BpeTrainer(vocab_size=150, show_progress=False))
    assert any(" " in token.strip() for token in tokenizer.get_vocab())
    return tokenizer


@pytest.mark.parametrize("fixture_name", ["unigram_tokenizer", "bpe_tokenizer"])
def test_cached_token_ids_match_the_tokenizer_and_are_memory_mapped(fixture_name, request, tmp_path):
    tokenizer, pairs, path = request.getfixturevalue(fixture_name), generate_pairs(50), tmp_path / "a.tsv"
    path.write_text("".join("\t".join(row) + "\n" for row in [("run", "eng"), *pairs]))
    corpus = open_training_corpus(Corpus.model_validate(path), "run", "eng", Filters(), b"")
    sides = load_token_sequences(
        corpus, UnigramTokenizer(tokenizer.to_str(), "eng"), LanguagePair("run", "eng")
    )
    for sequences, sentences in zip(sides, zip(*pairs, strict=True), strict=True):
        assert isinstance(sequences.ids.base, np.memmap)
        assert [list(ids) for ids in sequences] == [tokenizer.encode(sentence).ids for sentence in sentences]


@settings(max_examples=100)
@given(st.lists(st.lists(st.sampled_from(TEXT_FRAGMENTS)).map("".join)))
def test_word_by_word_encoding_matches_sentence_encoding(unigram_tokenizer, texts):
    for batch in texts, [f"inka{text}" for text in texts]:
        sequences = TokenSequences.from_texts(unigram_tokenizer, batch)
        assert [list(ids) for ids in sequences] == [unigram_tokenizer.encode(text).ids for text in batch]
