"""Translating and scoring the test set."""

from dataclasses import replace

from fedmt.config.schema import Config
from fedmt.corpus.pairs import Pairs
from fedmt.inference.loading import create_translator
from fedmt.inference.scoring import Scorer, create_subword_splitter
from fedmt.storage.run_directory import WeightsFile
from fedmt.storage.schemas import Scores


class TestSetEvaluator:
    def __init__(self, config: Config) -> None:
        # Loaded now, so that a failed download stops the run before it trains.
        self._config, self._splitter = config, create_subword_splitter(config.scoring)

    def evaluate_weights(
        self, pairs: Pairs, vocabulary: str, weights: WeightsFile | None
    ) -> tuple[list[str], Scores]:
        """The hypotheses and their scores. With no `weights`, those of the pretrained model."""
        config = self._config
        inputs, references = pairs.orient_sides(config.language_pair, config.shared_language)
        translator = create_translator(config, vocabulary, weights, config.hardware)
        hypotheses = replace(translator, log_warning=lambda _: None).translate(inputs)
        return hypotheses, Scorer(references, self._splitter).compute_scores(hypotheses)
