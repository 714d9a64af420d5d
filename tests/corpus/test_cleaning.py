import pytest
from corpus_samples import PAIRS, open_corpus

from fedmt.errors import FedmtError


def test_dropped_pairs_are_counted_by_reason(create_corpus):
    invalid_pairs = [
        ("Ego", "Yes"),
        ("Oya", ""),
        ("Bujumbura!", "bujumbura"),
        ("a " * 300, "b"),
        ("InkÃ¡", "Cow"),
    ]
    training_corpus = open_corpus(create_corpus([("Ego ", "Yes"), *invalid_pairs]))
    assert list(training_corpus) == [("Ego", "Yes")]
    assert training_corpus.dropped == {
        "duplicate": 1,
        "empty side": 1,
        "copy": 1,
        "too long": 1,
        "garbled": 1,
    }


@pytest.mark.parametrize(
    ("filters", "pair", "reason"),
    [
        ({"min_words": 5}, ("Ego", "Yes"), "too short"),
        ({"max_words": 11}, ("Ego", "yes " * 12), "too long"),
        ({"matching_numbers": True}, ("Inka 12", "21 cows"), "different numbers"),
        ({"plain_characters": True}, ("<b>Ego</b>", "Yes"), "unusual characters"),
    ],
)
def test_optional_filters_apply_only_when_set(create_corpus, filters, pair, reason):
    valid_pair = ("Inká 1.200 z'iwacu zirarisha, ego!", "Our 1,200 cows are grazing (yes).")
    assert len(open_corpus(create_corpus([valid_pair, pair]))) == 2
    training_corpus = open_corpus(create_corpus([valid_pair, pair]), **filters)
    assert (list(training_corpus), training_corpus.dropped) == ([valid_pair], {reason: 1})


def test_corpus_without_remaining_pairs_is_rejected(create_corpus):
    with pytest.raises(FedmtError, match=r"a\.tsv has no training pairs after cleaning \(too short: 6\)"):
        open_corpus(create_corpus(PAIRS), min_words=50)
