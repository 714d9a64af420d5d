"""sacreBLEU's paired bootstrap, for two systems that were each trained with several seeds."""

import logging
from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.significance import PairedTest

SIGNIFICANCE_LEVEL = 0.05
RESAMPLE_COUNT = 1000


class _MultiSeedChrf(CHRF):
    """Sums a sentence's statistics over all seeds, so that the bootstrap resamples sentences.

    Treating each seed's hypotheses as separate sentences would count the test set once per seed.
    """

    def __init__(self, references: Sequence[str]) -> None:
        super().__init__(word_order=2, references=[references])

    def _extract_corpus_statistics(self, hypotheses: Sequence[str], references: object) -> object:
        hypotheses_by_seed = zip(*(sentence.split("\n") for sentence in hypotheses), strict=True)
        statistics = [CHRF._extract_corpus_statistics(self, lines, None) for lines in hypotheses_by_seed]
        return np.sum(statistics, axis=0).tolist()


def compute_p_value(
    system_hypotheses: Sequence[Sequence[str]],
    baseline_hypotheses: Sequence[Sequence[str]],
    references: Sequence[str],
) -> float:
    """The p-value of the difference in chrF++. Hypotheses are indexed by seed, then by sentence."""
    systems: list[tuple[str, Sequence[str]]] = [
        (name, ["\n".join(sentence) for sentence in zip(*hypotheses_by_seed, strict=True)])
        for name, hypotheses_by_seed in (("baseline", baseline_hypotheses), ("system", system_hypotheses))
    ]
    if systems[0][1] == systems[1][1]:
        return 1.0
    logging.getLogger("sacrebleu").setLevel(logging.WARNING)
    _, results = PairedTest(systems, {"chrf": _MultiSeedChrf(references)}, None, "bs", RESAMPLE_COUNT)()
    system_result = list(results.values())[1][1]
    return float(system_result.p_value)  # type: ignore[union-attr,arg-type]
