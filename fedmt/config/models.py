"""The settings of each model family."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from fedmt.config.base import Fraction, Settings

VocabularySize = Annotated[int, Field(ge=400, le=100_000)]
Width = Annotated[int, Field(ge=8, le=4096)]


class ModelSettings(Settings):
    """Validating against this class selects the subclass by `name`."""

    server_paths: ClassVar[tuple[str, ...]] = ("start",)
    # Traits that are needed before PyTorch is imported. The behavior is in the model's ModelFamily.
    is_pretrained: ClassVar[bool] = False
    is_exportable: ClassVar[bool] = True
    supports_muon: ClassVar[bool] = False

    name: str
    start: str | None = None  # the directory of the parent run, whose model initializes this one
    label_smoothing: Fraction = 0.1
    lr_scale: PositiveFloat = 1  # multiplies every default learning rate

    @model_validator(mode="wrap")
    @classmethod
    def _validate_as_subclass(cls, raw_settings: Any, validate: Callable[[Any], Self]) -> Any:
        if isinstance(raw_settings, str):
            raw_settings = {"name": raw_settings}
        if cls is not ModelSettings or not isinstance(raw_settings, dict):
            return validate(raw_settings)
        name = str(raw_settings.get("name", "transformer"))
        if name not in FROM_SCRATCH_MODELS and (
            close_matches := get_close_matches(name, FROM_SCRATCH_MODELS, 1, 0.85)
        ):
            raise ValueError(f"unknown model '{name}': did you mean '{close_matches[0]}'?")
        return FROM_SCRATCH_MODELS.get(name, PretrainedSettings).model_validate(raw_settings)


class FromScratchSettings(ModelSettings):
    """A model that is trained from scratch, with a vocabulary built from the clients' token counts."""

    server_paths: ClassVar = ("start", "pieces")

    vocabulary: VocabularySize = 3000
    pieces: str | None = None  # a run's vocabulary.json, used instead of training a vocabulary
    dropout: Fraction = 0.1


class TransformerSettings(FromScratchSettings):
    supports_muon: ClassVar = True

    name: Literal["transformer"] = "transformer"
    vocabulary: VocabularySize = 5000
    width: Width = 128
    layers: Annotated[int, Field(ge=1, le=48)] = 2
    heads: PositiveInt = 4
    feed_forward: Annotated[int, Field(ge=1, le=16384)] = 384
    word_dropout: Fraction = 0.1  # the fraction of input and output tokens masked in training

    @model_validator(mode="after")
    def _validate_width(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width ({self.width}) must be even and a multiple of heads ({self.heads})")
        return self


class BahdanauSettings(FromScratchSettings):
    is_exportable: ClassVar = False

    name: Literal["bahdanau"] = "bahdanau"
    width: Width = 384
    embedding: Width = 256
    lr_scale: PositiveFloat = 0.5


class Lora(Settings):
    rank: PositiveInt = 16
    alpha: PositiveFloat | None = None  # defaults to 2 * rank
    modules: list[str] | None = None  # defaults to every linear layer except the output projection


class PretrainedSettings(ModelSettings):
    """Any transformers seq2seq model, by its Hugging Face hub name or its directory."""

    is_pretrained: ClassVar = True

    name: Annotated[str, Field(min_length=1)]
    revision: str | None = None  # a run stores the commit that it used
    lora: Lora | None = None
    checkpointing: bool = False  # gradient checkpointing: less memory, about 33% more time
    languages: dict[str, str] = Field(default_factory=dict)  # the model's code for a language
    related: dict[str, str] = Field(default_factory=dict)  # initializes a language that the model lacks

    @model_validator(mode="before")
    @classmethod
    def _apply_fine_tuning_defaults(cls, raw_settings: Any) -> Any:
        if not isinstance(raw_settings, dict):
            return raw_settings
        if isinstance(raw_settings.get("lora"), bool):
            raw_settings = raw_settings | {"lora": {} if raw_settings["lora"] else None}
        return {"lr_scale": 0.05 if raw_settings.get("lora") is None else 0.3} | raw_settings


FROM_SCRATCH_MODELS: dict[str, type[ModelSettings]] = {
    "transformer": TransformerSettings,
    "bahdanau": BahdanauSettings,
}
