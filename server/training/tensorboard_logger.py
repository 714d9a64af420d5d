"""A run's metrics as TensorBoard events."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from fedmt.errors import FedmtError
from fedmt.storage.schemas import Metrics


class TensorBoardLogger:
    """It rewrites the directory from `previous_metrics`, so that a resumed run logs no step twice."""

    def __init__(self, directory: Path, previous_metrics: Iterable[Metrics]) -> None:
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            raise FedmtError("tensorboard is set, but not installed: pip install tensorboard") from None
        shutil.rmtree(directory, ignore_errors=True)
        self._writer = SummaryWriter(str(directory))
        for metrics in previous_metrics:
            self.log_metrics(metrics)

    def log_metrics(self, metrics: Metrics) -> None:
        scalars = {
            "train/loss": metrics.train_loss,
            "valid/loss": metrics.valid_loss,
            "valid/chrf": metrics.valid_chrf,
        }
        scalars |= {f"weight/{name}": weight for name, weight in metrics.weights.items()}
        for tag, value in scalars.items():
            self._writer.add_scalar(tag, value, round(metrics.batches))
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
