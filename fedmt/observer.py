"""Callbacks for a run's progress."""

import logging

from fedmt.storage.schemas import Metrics, RunMetadata


class Observer:
    """Subclass it to monitor a run. The base class only logs notices, as warnings."""

    batches = 0.0  # spent so far

    def preparing(self, step: str) -> None:
        pass

    def started(self, metadata: RunMetadata, budget: int) -> None:
        pass

    def advanced(self, batches: float, weights: dict[str, float]) -> None:
        self.batches = batches

    def validated(self, metrics: Metrics) -> None:
        pass

    def notice(self, text: str) -> None:
        logging.getLogger("fedmt").warning(text)
