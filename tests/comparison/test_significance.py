"""The paired bootstrap over several seeds."""

from sacrebleu.metrics import CHRF
from sacrebleu.significance import PairedTest

from fedmt.comparison.significance import compute_p_value
from fedmt.corpus.demo import generate_demo_pairs


def test_the_p_value_matches_sacrebleu_and_seeds_do_not_inflate_the_sample_size():
    references = [english for _, english in generate_demo_pairs("target")[:60]]
    system, baseline = (
        [text if index % step else "The goat." for index, text in enumerate(references)] for step in (4, 3)
    )
    _, results = PairedTest(
        [("baseline", baseline), ("system", system)], {"chrf": CHRF(word_order=2)}, [references], "bs", 1000
    )()
    expected = results["chrF2++"][1].p_value
    assert 0.01 < expected < 0.5
    assert compute_p_value([system], [baseline], references) == expected
    assert compute_p_value([system] * 3, [baseline] * 3, references) == expected
    assert compute_p_value([system], [system], references) == 1
