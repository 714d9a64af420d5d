"""Reading a run directory. It has only JSON, YAML, text and safetensors, so opening it executes no code."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fedmt.config.loader import load_config
from fedmt.config.schema import Config
from fedmt.errors import FedmtError
from fedmt.storage.schemas import Metrics, Result, RunMetadata


class WeightsFile(NamedTuple):
    path: Path
    # Set for a parent run's file. It lacks the embeddings of tokens added since, so it is checked by count.
    parent_parameter_count: int | None = None


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.metadata_file = path / "run.json"
        self.config_file = path / "config.yaml"
        self.vocabulary_file = path / "vocabulary.json"
        self.model_file = path / "model.safetensors"
        self.metrics_file = path / "metrics.jsonl"
        self.result_file = path / "result.json"
        self.study_file = path / "optuna.db"
        self.report_file = path / "report.html"
        self.checkpoint_directory = path / "checkpoints"
        self.test_files = [path / f"test.{side}" for side in ("src", "hyp", "ref")]
        self.valid_files = [path / f"valid.{side}" for side in ("src", "ref")]
        self.tensorboard_directory = path / "tensorboard"
        self.extension_marker = path / "extending"  # a finished run is training to an increased budget

    @property
    def is_finished(self) -> bool:
        return self.result_file.exists() and not self.extension_marker.exists()

    @property
    def training_model_file(self) -> Path:
        """Where training saves its best model. A finished run's stays until the new result replaces it."""
        return (
            self.checkpoint_directory / "extension-best.safetensors"
            if self.extension_marker.exists()
            else self.model_file
        )

    def get_client_state_directory(self, name: str) -> Path:
        """Of a simulated client."""
        return self.checkpoint_directory / "clients" / name

    def get_parent_weights(self) -> WeightsFile:
        return WeightsFile(self.model_file, self.read_metadata().parameters)

    def read_metadata(self) -> RunMetadata:
        if not self.metadata_file.is_file():
            raise FedmtError(f"{self.path} is not a run directory: it has no {self.metadata_file.name}")
        return RunMetadata.read_file(self.metadata_file)

    @cached_property
    def config(self) -> Config:
        self.read_metadata()
        return load_config(self.config_file)

    @property
    def result(self) -> Result:
        if not self.result_file.exists():
            raise FedmtError(
                f"the run in {self.path} has not finished: resume it with `fedmt train --resume`"
            )
        return Result.read_file(self.result_file)

    def metrics(self) -> list[Metrics]:
        lines = self.metrics_file.read_bytes().splitlines() if self.metrics_file.exists() else []
        return [Metrics.parse_json(line, self.metrics_file) for line in lines]

    def read_test_lines(self) -> list[list[str]]:
        """The test set's inputs, hypotheses and references."""
        return [file.read_text("utf-8").removesuffix("\n").split("\n") for file in self.test_files]

    def sample_translations(self, count: int) -> list[tuple[str, ...]]:
        """Input, hypothesis and reference of test sentences, evenly spaced to avoid selection bias."""
        rows = list(zip(*self.read_test_lines(), strict=True))
        return rows[:: max(1, len(rows) // count)][:count]
