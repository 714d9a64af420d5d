from corpus_samples import HEADER, PAIRS, format_tsv, generate_pairs

from fedmt import check
from fedmt.config.loader import load_config
from fedmt.corpus.diagnostics import LengthStatistics


def test_result_covers_each_client_and_the_held_out_sets(write_file):
    helper_pairs = [*generate_pairs(100)[:50], ("Ŋŋ", "Rare")]
    clients = {
        "run": write_file("a.tsv", format_tsv([HEADER, *generate_pairs(100)])),
        "lug": write_file("b.tsv", format_tsv(helper_pairs)),
    }
    result = check.check(load_config({"target": "run", "into": "eng", "clients": clients}))
    target, helper = result.clients["run"], result.clients["lug"]
    assert (target.kept, result.held_out["valid"].kept, result.held_out["test"].kept) == (65, 15, 20)
    assert target.dropped == {"held-out overlap": 35}
    assert helper.kept + helper.dropped["held-out overlap"] == 51
    assert helper.unknown_characters == {"R": 1, "Ŋ": 1, "ŋ": 1}
    assert len(helper.samples) == 3
    assert set(helper.samples) <= set(helper_pairs)
    assert not target.signs


def test_lengths_are_measured_in_words(write_file):
    config = load_config(
        {"target": "run", "into": "eng", "clients": {"run": write_file("a.tsv", format_tsv(PAIRS))}}
    )
    assert check.check(config, held_out=False).clients["run"].lengths == (
        LengthStatistics(1, 4, 5),
        LengthStatistics(1, 6, 7),
    )
