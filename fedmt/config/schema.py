"""Every setting of a run, with its default. No slow imports, so that invalid settings fail immediately."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    field_validator,
    model_validator,
)

from fedmt.config.base import Fraction, Settings
from fedmt.config.corpus import Corpus, Filters, Split
from fedmt.config.models import FROM_SCRATCH_MODELS, ModelSettings, TransformerSettings
from fedmt.core.language_pair import LanguagePair

Name = Annotated[str, Field(pattern=r"^\w[\w .-]*$", max_length=64)]
# A pretrained model needs fewer, larger batches, and its validation is expensive.
_PRETRAINED_DEFAULTS: dict[str, dict[str, Any]] = {
    "batch": {"tokens": 1000},
    "budget": {"batches": 4000},
    "validation": {"times": 10},
}


class BatchSize(Settings):
    tokens: PositiveInt = 500  # each pair counts its longer side
    sentences: PositiveInt | None = None  # if set, used instead of `tokens`

    @model_validator(mode="after")
    def _require_single_unit(self) -> Self:
        if self.sentences and self.tokens != type(self).model_fields["tokens"].default:
            raise ValueError(
                f"set either tokens or sentences, not both (got {self.tokens} and {self.sentences})"
            )
        return self


class Budget(Settings):
    batches: PositiveInt = 12_000
    minutes: PositiveFloat | None = None  # if set, converted to batches when the run starts

    @model_validator(mode="after")
    def _require_single_unit(self) -> Self:
        if self.minutes and self.batches != type(self).model_fields["batches"].default:
            raise ValueError(
                f"set either batches or minutes, not both (got {self.batches} and {self.minutes:g})"
            )
        return self


class Validation(Settings):
    times: PositiveInt = 40  # the number of validations, evenly spaced over the budget
    patience: PositiveInt | None = None  # stop a stage after this many validations without a better chrF++
    averaging: Fraction = 0.02  # the window of the parameters' EMA, as a fraction of the budget


class Decoding(Settings):
    beam: Annotated[int, Field(ge=1, le=64)] = 4


class Hardware(Settings):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: PositiveInt | None = None  # per forward and backward pass
    workers: PositiveInt | None = None  # concurrent passes; never changes the result
    precision: Literal["auto", "float32", "bfloat16"] = "auto"  # of a pass; the server keeps float32


class Scoring(Settings):
    spbleu: Literal["flores200", "flores101"] | None = None
    spbleu_model: str | None = None  # its SentencePiece file, used instead of downloading it

    @model_validator(mode="after")
    def _require_spbleu_name(self) -> Self:
        if self.spbleu_model and not self.spbleu:
            raise ValueError("spbleu_model requires spbleu: set spbleu to flores200 or flores101")
        return self


class Ray(Settings):
    address: str | None = None


class Checkpoint(Settings):
    seconds: PositiveFloat = 60


class Faults(Settings):
    start_seconds: PositiveFloat = 3600  # the timeout for a client with no measured speed yet
    least_seconds: PositiveFloat = 60  # the minimum timeout
    slowdown: Annotated[float, Field(gt=1)] = 20  # the timeout, as a multiple of the expected duration
    least_clients: PositiveInt | None = None  # the quorum; defaults to half of a stage's clients


class Config(Settings):
    target: Name
    into: Name | None = None
    from_: Name | None = Field(None, alias="from")
    clients: Annotated[dict[Name, Corpus], Field(min_length=1)]
    valid: Corpus | None = None
    test: Corpus | None = None
    split: Split = Split()
    filters: Filters = Filters()
    strategy: dict[str, Any] = Field({"name": "meritfed"})  # validated by the named strategy's class
    model: SerializeAsAny[ModelSettings] = TransformerSettings()
    batch: BatchSize = BatchSize()
    budget: Budget = Budget()
    validation: Validation = Validation()
    decoding: Decoding = Decoding()
    scoring: Scoring = Scoring()
    # auto uses hardware.precision
    transfer: Literal["auto", "float32", "bfloat16", "int8", "int4", "int3", "int2"] = "auto"
    step_limits: dict[Name, PositiveInt] = Field(default_factory=dict)  # per round, for slow clients
    runtime: Literal["ray", "local"] = "ray"
    ray: Ray = Ray()
    hardware: Hardware = Hardware()
    checkpoint: Checkpoint = Checkpoint()
    faults: Faults = Faults()
    tensorboard: bool = False
    seed: NonNegativeInt = 0

    @model_validator(mode="before")
    @classmethod
    def _apply_pretrained_defaults(cls, raw_settings: Any) -> Any:
        model = raw_settings.get("model") if isinstance(raw_settings, dict) else None
        name = model.get("name") if isinstance(model, dict) else model
        if not isinstance(name, str) or name in FROM_SCRATCH_MODELS:
            return raw_settings
        validation = raw_settings.get("validation")
        merged = (
            {"validation": _PRETRAINED_DEFAULTS["validation"] | validation}
            if isinstance(validation, dict)
            else {}
        )
        return _PRETRAINED_DEFAULTS | raw_settings | merged

    @field_validator("clients")
    @classmethod
    def _set_default_languages(cls, clients: dict[str, Corpus]) -> dict[str, Corpus]:
        return {
            name: corpus.model_copy(update={"language": corpus.language or name})
            for name, corpus in clients.items()
        }

    @field_validator("strategy", mode="before")
    @classmethod
    def _set_strategy_name(cls, raw_settings: Any) -> Any:
        if isinstance(raw_settings, str):
            return {"name": raw_settings}
        return (
            cls.model_fields["strategy"].default | raw_settings
            if isinstance(raw_settings, dict)
            else raw_settings
        )

    @model_validator(mode="after")
    def _validate_languages_and_corpora(self) -> Self:
        if (self.into is None) == (self.from_ is None):
            raise ValueError("set exactly one of 'into' (as in 'into: eng') and 'from'")
        if self.shared_language == self.target:
            key = "into" if self.into else "from"
            raise ValueError(f"'target' and '{key}' must differ, but are both '{self.target}'")
        if any(corpus and corpus.misaligned_pairs for corpus in (self.valid, self.test)):
            raise ValueError("misaligned_pairs is allowed only for a client, not for 'valid' or 'test'")
        if not self.target_clients and self.valid is None:
            raise ValueError(
                f"no client has the target language '{self.target}' (clients: {', '.join(self.clients)}): "
                f"set 'language: {self.target}' on a client, or set 'valid' and 'test'"
            )
        return self

    @property
    def shared_language(self) -> str:
        """The language that every corpus is paired with."""
        return self.into or self.from_ or ""

    @property
    def language_pair(self) -> LanguagePair:
        """The target's language pair."""
        return self.get_language_pair(self.target)

    def get_language_pair(self, language: str) -> LanguagePair:
        """The direction in which a corpus in `language` is trained."""
        return (
            LanguagePair(self.from_, language) if self.from_ else LanguagePair(language, self.shared_language)
        )

    @property
    def target_clients(self) -> list[str]:
        return [name for name, corpus in self.clients.items() if corpus.language == self.target]

    @property
    def languages(self) -> set[str]:
        """The target language and every client's language."""
        return {self.target, *(corpus.language or name for name, corpus in self.clients.items())}

    @property
    def corpora(self) -> list[Corpus]:
        return [corpus for corpus in (*self.clients.values(), self.valid, self.test) if corpus is not None]

    def map_paths(self, convert: Callable[[str], str]) -> Self:
        """A copy with `convert` applied to each local path."""

        def convert_fields(settings: Settings, *keys: str) -> Settings:
            paths = {key: getattr(settings, key) for key in keys}
            return settings.model_copy(update={key: convert(path) for key, path in paths.items() if path})

        is_directory = Path(self.model.name).is_absolute()
        return self.model_copy(
            update={
                "model": convert_fields(self.model, *self.model.server_paths, *["name"] * is_directory),
                "scoring": convert_fields(self.scoring, "spbleu_model"),
                "clients": {name: corpus.map_paths(convert) for name, corpus in self.clients.items()},
                "valid": self.valid and self.valid.map_paths(convert),
                "test": self.test and self.test.map_paths(convert),
            }
        )
