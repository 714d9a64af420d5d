"""The schemas of the JSON documents in a run directory."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, PositiveInt

from fedmt.core.migrations import FORMAT, DocumentKind, upgrade_document
from fedmt.errors import FedmtError

_PERMISSIVE_LICENSES = ("mit", "apache-2.0", "cc-by-4.0", "cc0-1.0", "bsd-3-clause")


class StoredDocument(BaseModel):
    """A JSON document with a format version."""

    kind: ClassVar[DocumentKind]

    format: int = FORMAT

    @classmethod
    def parse_json(cls, content: bytes, file: Path) -> Self:
        try:
            return cls.model_validate(upgrade_document(cls.kind, json.loads(content), file))
        except ValueError, AttributeError, TypeError:
            raise FedmtError(f"{file} is corrupted") from None

    @classmethod
    def read_file(cls, file: Path) -> Self:
        return cls.parse_json(file.read_bytes(), file)


class Scores(BaseModel):
    chrf: float  # chrF++
    bleu: float
    chrf_signature: str
    bleu_signature: str
    sentences: int
    spbleu: float | None = None
    spbleu_signature: str | None = None


class AlignmentProblem(BaseModel):
    """A range of one file's pairs whose sides seem swapped or misaligned."""

    file: str
    row_label: str  # what `first` and `last` count: line, row, record, unit or pair
    first: PositiveInt
    last: PositiveInt
    fraction: float  # of the file's pairs
    cause: str

    def __str__(self) -> str:
        return (
            f"{self.file}: " * bool(self.file)
            + f"{self.row_label}s {self.first:,} to {self.last:,} {self.cause}"
        )


def reject_misaligned_corpus(label: str, problems: Sequence[AlignmentProblem]) -> None:
    """Raise if problems cover a quarter of any file. A shorter range may be a false positive."""
    affected_fractions: dict[str, float] = defaultdict(float)
    for problem in problems:
        affected_fractions[problem.file] += problem.fraction
    if severe_problems := [problem for problem in problems if affected_fractions[problem.file] >= 0.25]:
        raise FedmtError(
            f"{label}: {'; '.join(map(str, severe_problems[:3]))}. "
            "Correct the file; `fedmt check` shows samples. "
            "If it is correct, set `check_alignment: false` on this corpus"
        )


class ClientRecord(BaseModel):
    language: str
    pairs: int
    dropped: dict[str, int]
    unknown_tokens: int = 0
    fingerprint: str | None = None  # the first digits of its training pairs' digest
    alignment_problems: list[AlignmentProblem] = []
    batches_per_epoch: int = 0


class RunMetadata(StoredDocument):
    """run.json"""

    kind: ClassVar = "run"

    fedmt: str
    credits: list[str] = []
    licence: str | None = None  # the pretrained model's
    parameters: int = 0  # the number of trainable parameters
    clients: dict[str, ClientRecord] = {}

    @property
    def license_restriction(self) -> str | None:
        if self.licence is None or self.licence.lower() in _PERMISSIVE_LICENSES:
            return None
        limitation = "forbids commercial use" if "-nc" in self.licence.lower() else "may restrict use"
        return f"The model's licence, {self.licence}, {limitation}, of this translator too."


class MissedRounds(BaseModel):
    client: str
    first_round: int
    last_round: int
    reason: str

    def __str__(self) -> str:
        return f"{self.client} missed rounds {self.first_round} to {self.last_round}: {self.reason}"


class Metrics(StoredDocument):
    """A line of metrics.jsonl."""

    kind: ClassVar = "metrics"

    stage: str
    round: int
    batches: float
    seconds: float
    bytes: int
    train_loss: float
    valid_loss: float
    valid_chrf: float
    weights: dict[str, float]  # the mean since the previous line
    missed: list[MissedRounds]


class Result(StoredDocument):
    """result.json"""

    kind: ClassVar = "result"

    strategy: str
    seed: int
    batches: float
    rounds: int
    seconds: float
    bytes: int
    chosen_batches: float  # the batches spent at the selected checkpoint
    valid_chrf: float
    valid_loss: float
    start_valid_loss: float
    weights: dict[str, float]  # the mean over the run
    last_weights: dict[str, float]
    missed: list[MissedRounds]
    test: Scores
    start_test: Scores | None = None  # the initial model's, if it is pretrained or from a parent run
