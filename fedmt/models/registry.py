"""The family of each kind of model settings."""

import pkgutil

from fedmt.config.models import BahdanauSettings, ModelSettings, PretrainedSettings, TransformerSettings
from fedmt.models.family import ModelFamily

# By address, since importing transformers takes seconds.
_FAMILIES: dict[type[ModelSettings], str] = {
    TransformerSettings: "fedmt.models.from_scratch:TransformerFamily",
    BahdanauSettings: "fedmt.models.from_scratch:BahdanauFamily",
    PretrainedSettings: "fedmt.models.pretrained.family:PretrainedFamily",
}


def get_model_family(settings: ModelSettings) -> ModelFamily[ModelSettings]:
    family: ModelFamily[ModelSettings] = pkgutil.resolve_name(_FAMILIES[type(settings)])(settings)
    return family
