"""Format versions of stored documents, and the pure steps that upgrade them.

A step is frozen once released: it must not call code or read defaults that may change later.
"""

from collections.abc import Callable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from fedmt.errors import FedmtError

FORMAT = 3

Document = dict[str, Any]
DocumentKind = Literal[
    "checkpoint",
    "comparison",
    "comparison_data",
    "config",
    "delivery",
    "metrics",
    "privacy",
    "result",
    "run",
    "run_config",
    "server",
    "site",
    "site_status",
    "status",
    "vocabulary_extension",
]


def upgrade_document(
    kind: DocumentKind, document: Document, file: Path | str, default_version: int = 1
) -> Document:
    """`document` in the current format, without its `format` key, which most of format 1 lack."""
    content = {key: value for key, value in document.items() if key != "format"}
    version = document.get("format", default_version)
    check_format(version, file)
    return migrate_document(kind, content, version)


def check_format(version: object, file: Path | str) -> None:
    if type(version) is not int or version < 1:
        raise FedmtError(f"{file} has the format {version!r:.20}, expected a positive integer")
    if version > FORMAT:
        raise FedmtError(
            f"{file} has format {version}, and this fedmt reads formats up to {FORMAT}: upgrade fedmt"
        )


def migrate_document(kind: DocumentKind, document: Document, version: int) -> Document:
    """Apply the steps from `version` to the current format. `document` is not modified."""
    for step_version in range(version, FORMAT):
        if step := _STEPS.get((kind, step_version)):
            document = step(document)
    return document


def _rename_keys(document: Document, names: Mapping[str, str]) -> Document:
    return {names.get(key, key): value for key, value in document.items()}


def _migrate_checkpoint_1(checkpoint: Document) -> Document:
    """`checkpoint` maps "progress" to its parsed JSON, and other names to tensors."""
    tensor_names = {
        "average": "ema_parameters",
        "best": "best_parameters",
        "moments.mean": "optimizer_state.first_moment",
        "moments.square": "optimizer_state.second_moment",
        "moments.velocity": "optimizer_state.momentum_buffer",
        "moments.total": "optimizer_state.squared_norm_sum",
        "moments.merit": "optimizer_state.validation_gradient_ema",
    }
    progress_names = {
        "data": "data_fingerprints",
        "thirds": "cost_units",
        "cursors": "batch_cursors",
        "all_weights": "total_weight_sums",
        "recent_weights": "recent_weight_sums",
    }
    stage_names = {
        "start": "start_cost_units",
        "planned": "planned_budget",
        "steps": "local_steps",
        "memory": "weighting_state",
        "stale": "validations_without_improvement",
        "done": "is_done",
    }
    weighting_names = {
        "slopes": "mean_weight_gradients",
        "centre": "gradient_mean",
        "square": "gradient_variance",
    }
    stage = _rename_keys(checkpoint["progress"]["stage"], stage_names)
    if stage["weighting_state"].keys() == {*weighting_names, "weights"}:  # cheap-merit's, and no plug-in's
        stage["weighting_state"] = _rename_keys(stage["weighting_state"], weighting_names)
    progress = _rename_keys(checkpoint["progress"], progress_names) | {
        "stage": stage,
        "parameter_layout": None,
        "are_fingerprints_outdated": True,
        "keeps_stored_sets": True,
    }
    plugin_names = {
        name: name.replace("moments.", "optimizer_state.", 1)
        for name in checkpoint
        if name.startswith("moments.")
    }
    return _rename_keys(checkpoint, plugin_names | tensor_names) | {"progress": progress}


def _migrate_run_config_1(config: Document) -> Document:
    model = config["model"]
    # Text that was not Unicode was read as Windows-1252 in any language.
    clients = {name: corpus | {"encoding": "cp1252"} for name, corpus in config["clients"].items()}
    changes: Document = {"clients": clients}
    if model["name"] != "transformer":
        changes["strategy"] = _replace_muon_with_adam(config["strategy"])
    # These were absolute paths into a parent run or a comparison. The run has its own copies.
    for name in "valid", "test":
        corpus = config[name]
        if (
            corpus
            and corpus["source"]
            and PureWindowsPath(corpus["source"]).parent == PureWindowsPath(model["start"] or "")
        ):
            suffixes = ("ref", "src") if config["from"] else ("src", "ref")
            files = {"source": f"{name}.{suffixes[0]}", "translation": f"{name}.{suffixes[1]}"}
            changes[name] = corpus | files | {"check_alignment": False}
    if PureWindowsPath(model.get("pieces") or "").name == "vocabulary.json":
        changes["model"] = model | {"pieces": "vocabulary.json"}
    return config | changes


def _replace_muon_with_adam(settings: Any, key: str = "") -> Any:
    """Format 1 stored `muon` where Adam ran at a quarter of its `base_lr`."""
    if isinstance(settings, list):
        return [_replace_muon_with_adam(item) for item in settings]
    if not isinstance(settings, dict):
        return settings
    if key == "optimizer" and settings.get("name") == "muon":
        shared = {name: value for name, value in settings.items() if name != "momentum"}
        return shared | {"name": "adam", "base_lr": settings["base_lr"] / 4}
    return {name: _replace_muon_with_adam(value, name) for name, value in settings.items()}


# By kind and the version that the step reads. A kind without a step did not change in that version.
_STEPS: dict[tuple[DocumentKind, int], Callable[[Document], Document]] = {
    ("checkpoint", 1): _migrate_checkpoint_1,
    ("comparison_data", 1): lambda fingerprints: {"fingerprints": fingerprints, "are_outdated": True},
    ("privacy", 1): lambda counts: {"release_counts": counts},
    ("run_config", 1): _migrate_run_config_1,
}
