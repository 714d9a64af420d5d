"""Federated machine translation for low-resource languages."""

from typing import TYPE_CHECKING, Any

from fedmt.core.version import __version__ as __version__
from fedmt.errors import FedmtError

if TYPE_CHECKING:
    from fedmt.api import (
        compare,
        evaluate,
        export,
        load_translator,
        open_run,
        report,
        serve,
        train,
        translate,
    )

__all__ = [
    "FedmtError",
    "compare",
    "evaluate",
    "export",
    "load_translator",
    "open_run",
    "report",
    "serve",
    "train",
    "translate",
]


def __getattr__(name: str) -> Any:
    """Import the API lazily, since importing any submodule executes this module."""
    if name not in __all__:
        raise AttributeError(f"module 'fedmt' has no attribute '{name}'")
    from fedmt import api

    return getattr(api, name)
