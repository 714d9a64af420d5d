import pytest
from corpus_samples import PAIRS, build_sets, generate_pairs, open_corpus

from fedmt.config.corpus import Corpus
from fedmt.errors import FedmtError


def collect_sentences(pairs):
    return {side for pair in pairs for side in pair}


@pytest.mark.parametrize(
    ("pair_count", "valid_size", "test_size"), [(20, 3, 4), (200, 30, 40), (3000, 300, 500)]
)
def test_set_size_is_the_minimum_of_its_share_and_its_pair_limit(
    create_corpus, pair_count, valid_size, test_size
):
    target = create_corpus(generate_pairs(pair_count))
    sets = build_sets(target)
    assert (len(sets.valid), len(sets.test)) == (valid_size, test_size)
    assert sorted([*sets.valid, *sets.test, *open_corpus(target, sets.compute_hashes())]) == sorted(
        generate_pairs(pair_count)
    )


def test_pairs_that_share_sentences_are_not_separated(create_corpus):
    groups = [
        [(source, english), (f"{source.upper()}!", f"{english} too"), (f"{source} na", f"{english}, too.")]
        for source, english in generate_pairs(100)
    ]
    sets = build_sets(create_corpus([pair for group in groups for pair in group]))
    for held_out_set in sets.valid, sets.test:
        assert {len(set(group) & set(held_out_set)) for group in groups} == {0, 3}


def test_large_group_is_not_selected_before_small_groups(create_corpus):
    large_group = [(source, "Amen") for source, _ in generate_pairs(15, 1)]
    for seed in range(10):
        sets = build_sets(create_corpus([*large_group, *generate_pairs(85)]), seed=seed)
        assert "Amen" not in sets.valid.translation + sets.test.translation


def test_split_depends_on_the_seed_and_not_on_row_order(create_corpus):
    test_pairs = set(build_sets(create_corpus(generate_pairs(100))).test)
    assert test_pairs == set(build_sets(create_corpus(generate_pairs(100)[::-1])).test)
    assert test_pairs != set(build_sets(create_corpus(generate_pairs(100)), seed=1).test)


def test_split_excludes_train_only_files(create_corpus):
    parts = [
        create_corpus(generate_pairs(100)).files[0],
        {"files": create_corpus(generate_pairs(100, 1), "b.tsv").files, "train_only": True},
    ]
    sets = build_sets(Corpus.model_validate(parts))
    assert len(sets.test) == 40
    assert {*sets.valid, *sets.test} <= set(generate_pairs(100))


@pytest.mark.parametrize(
    ("pairs", "expected_message"),
    [
        (generate_pairs(19), "has 19 usable pairs, too few to split"),
        (
            [(source, "Yes") for source, _ in generate_pairs(50)],
            "only 0 of the 10 pairs requested for `test`",
        ),
    ],
)
def test_unsplittable_corpus_is_rejected_with_pair_counts(create_corpus, pairs, expected_message):
    with pytest.raises(FedmtError, match=expected_message):
        build_sets(create_corpus(pairs))


def test_configured_test_set_is_unfiltered_and_disjoint_from_the_validation_set(create_corpus):
    test = [*generate_pairs(100)[:60], ("Tom", "Tom"), ("Tom", "Tom"), ("a " * 300 + "a", "b")]
    sets = build_sets(
        create_corpus(generate_pairs(100)), test=create_corpus([*test, ("Ego", "")], "test.tsv")
    )
    assert (list(sets.test), sets.test.dropped) == (test, {"empty side": 1})
    assert collect_sentences(sets.valid).isdisjoint(collect_sentences(test))


def test_overlap_with_the_test_set_is_dropped_from_a_configured_validation_set(create_corpus):
    sets = build_sets(None, create_corpus(PAIRS[:3], "valid.tsv"), create_corpus(PAIRS[2:], "test.tsv"))
    assert (list(sets.valid), sets.valid.dropped) == (PAIRS[:2], {"also in the test set": 1})
    with pytest.raises(FedmtError, match="set `test`"):
        build_sets(None, create_corpus(PAIRS))
