"""A site's policy. Only the site's operator sets it, and no server message can change it."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from fedmt.config.base import Settings
from fedmt.config.schema import Hardware, Name


class Privacy(Settings):
    clip: PositiveFloat  # the clipping norm of an update
    noise: PositiveFloat  # the noise multiplier: the noise's standard deviation is `noise * clip`
    delta: Annotated[float, Field(gt=0, lt=1)] = 1e-5
    most_epsilon: PositiveFloat | None = None  # the privacy budget: no update that exceeds it is sent


class SitePolicy(Settings):
    other: Name  # the shared language
    model: str | None = None  # the only pretrained model that the site may load
    hardware: Hardware = Hardware()
    privacy: Privacy | None = None
