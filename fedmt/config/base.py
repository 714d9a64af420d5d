"""The base class of all settings."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fedmt.errors import format_suggestion

Fraction = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """Frozen, typed settings that reject an unknown key and suggest the closest valid one."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, raw_settings: Any) -> Any:
        if isinstance(raw_settings, dict):
            known_keys = [field.alias or name for name, field in cls.model_fields.items()]
            for key in raw_settings:
                if key not in known_keys:
                    raise ValueError(f"unknown key '{key}': {format_suggestion(str(key), known_keys)}")
        return raw_settings
