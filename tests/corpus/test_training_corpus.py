from concurrent.futures import ThreadPoolExecutor

from corpus_samples import PAIRS, build_sets, generate_pairs, open_corpus

from fedmt.corpus.reader import CorpusReader


def test_helper_pairs_that_share_either_side_with_a_held_out_pair_are_dropped(create_corpus):
    held_out_hashes = build_sets(
        None, create_corpus(PAIRS[:1], "valid.tsv"), create_corpus(PAIRS[3:4], "test.tsv")
    ).compute_hashes()
    helper_pairs = [
        ("Omwana yeebase", "the child is asleep, in the house"),
        ("INKA zirarisha ku musozi", "Cows eat"),
    ]
    training_corpus = open_corpus(create_corpus([*helper_pairs, PAIRS[1]]), held_out_hashes)
    assert (list(training_corpus), training_corpus.dropped) == ([PAIRS[1]], {"held-out overlap": 2})


def test_max_pairs_samples_are_nested_and_taken_after_overlap_removal(create_corpus):
    held_out_hashes = build_sets(create_corpus(generate_pairs(200))).compute_hashes()
    small_sample, large_sample = (
        open_corpus(create_corpus(generate_pairs(200), max_pairs=max_pairs), held_out_hashes)
        for max_pairs in (20, 60)
    )
    assert (len(small_sample), len(large_sample)) == (20, 60)
    assert set(small_sample) < set(large_sample)
    assert large_sample.dropped == {"held-out overlap": 70, "over max_pairs": 70}


def test_misaligned_pairs_preserve_the_sentences_but_no_pair(create_corpus):
    aligned, misaligned = (
        open_corpus(create_corpus(generate_pairs(30), **settings))
        for settings in ({}, {"misaligned_pairs": 500})
    )
    assert len(misaligned) == 500
    assert set(misaligned).isdisjoint(aligned)
    assert [set(side) for side in zip(*misaligned, strict=True)] == [
        set(side) for side in zip(*aligned, strict=True)
    ]


def test_sampled_pairs_are_evenly_spaced(create_corpus):
    training_corpus = open_corpus(create_corpus(generate_pairs(100)))
    assert list(training_corpus.sample_pairs(4)) == generate_pairs(100)[::25]
    assert list(training_corpus.sample_pairs(500)) == generate_pairs(100)


def test_cache_entry_is_keyed_by_content_and_built_once(create_corpus, monkeypatch):
    calls, iterate_files = [], CorpusReader.iterate_files
    monkeypatch.setattr(CorpusReader, "iterate_files", lambda *args: calls.append(1) or iterate_files(*args))
    with ThreadPoolExecutor(4) as executor:
        (fingerprint,) = {
            training_corpus.fingerprint
            for training_corpus in executor.map(open_corpus, [create_corpus(generate_pairs(500))] * 4)
        }
    assert len(calls) == 1
    assert open_corpus(create_corpus(generate_pairs(500), "moved.tsv")).fingerprint == fingerprint
    assert list(open_corpus(create_corpus(generate_pairs(500, 1)))) == generate_pairs(500, 1)
