"""Loading and storing configurations, with validation errors that name the key."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from fedmt.config.corpus import Corpus
from fedmt.config.in_memory import store_in_memory_corpora
from fedmt.config.models import FROM_SCRATCH_MODELS
from fedmt.config.overrides import apply_override, parse_override
from fedmt.config.schema import Config
from fedmt.config.yaml_parsing import parse_yaml
from fedmt.core.migrations import FORMAT, DocumentKind, upgrade_document
from fedmt.core.paths import relativize_path, resolve_path
from fedmt.errors import FedmtError, format_suggestion

_MANIFEST_NAMES = ("run.json", "comparison.json")
MAX_CONFIG_BYTES = 1_000_000
_PATH_SETTINGS = (["model", "pieces"], ["model", "start"], ["scoring", "spbleu_model"])


def get_template_file() -> Path:
    return Path(str(files("fedmt.configs"))) / "template.yaml"


def list_presets() -> dict[str, Path]:
    template = get_template_file()
    return {path.stem: path for path in sorted(template.parent.glob("*.yaml")) if path != template}


def get_preset_file(name: str) -> Path:
    if name not in list_presets():
        raise FedmtError(f"unknown preset '{name}': {format_suggestion(name, list_presets())}")
    return list_presets()[name]


def load_config(config_source: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> Config:
    """Load a file, a preset or a mapping.

    Paths in a file are relative to that file. Paths in `overrides` are relative to the working directory.
    """
    if isinstance(config_source, Mapping):
        raw_settings = upgrade_document(
            "config", store_in_memory_corpora(dict(config_source)), "the configuration", FORMAT
        )
        base_directory = Path.cwd()
    else:
        path = _find_config_file(str(config_source))
        raw_settings, base_directory = read_config_file(path), path.absolute().parent
    original_base = raw_settings.pop("written_in", None)
    resolve = partial(
        resolve_path, base_directory, original_base=Path(str(original_base)) if original_base else None
    )
    if "model" in raw_settings:
        raw_settings["model"] = _resolve_model_directory(raw_settings["model"], resolve)
    for override in overrides:
        key_path, value = parse_override(override)
        raw_settings = apply_override(raw_settings, key_path, _resolve_override_paths(key_path, value))
    with convert_validation_errors():
        return Config.model_validate(_inherit_from_parent_run(raw_settings)).map_paths(resolve)


def dump_config(config: Config, directory: Path | None = None) -> str:
    """All settings, so that new defaults cannot affect a stored run. Paths are relative to `directory`."""
    stored_config = config.map_paths(partial(relativize_path, directory)) if directory else config
    return yaml.safe_dump(
        {"format": FORMAT} | stored_config.model_dump(mode="json"), sort_keys=False, allow_unicode=True
    )


def dump_run_config(config: Config, run_directory: Path) -> str:
    """A run's config.yaml, which stays valid whether the run moves with its corpora or without them."""
    run_directory, stored_sets, paths = run_directory.resolve(), {}, list[str]()
    for name in "valid", "test":
        corpus = getattr(config, name)
        if (
            corpus
            and corpus.source
            and any(Path(corpus.source).with_name(file).exists() for file in _MANIFEST_NAMES)
        ):
            stored_sets[name] = Corpus.model_validate(describe_stored_set(run_directory, name, config))
    config = config.model_copy(update=stored_sets)
    config.map_paths(lambda path: paths.append(path) or path)  # type: ignore[func-returns-value]
    # model.start and model.pieces are read only when a run starts.
    required_paths = set(paths) - {getattr(config.model, key) for key in config.model.server_paths}
    is_external = any(
        Path(path).is_absolute() and not Path(path).is_relative_to(run_directory) for path in required_paths
    )
    origin = yaml.safe_dump({"written_in": str(run_directory)}, allow_unicode=True) if is_external else ""
    return dump_config(config, run_directory) + origin


def describe_stored_set(run_directory: Path, name: str, config: Config) -> dict[str, Any]:
    """The corpus settings that read a run's copy of its set `valid` or `test`."""
    source_suffix, translation_suffix = config.language_pair.orient_sides(
        "src", "ref", config.shared_language
    )
    return {
        "source": str(run_directory / f"{name}.{source_suffix}"),
        "translation": str(run_directory / f"{name}.{translation_suffix}"),
        "check_alignment": False,  # checked when that run started
    }


@contextmanager
def convert_validation_errors(*key_prefix: str) -> Iterator[None]:
    """Convert pydantic's ValidationError to a FedmtError with one line per invalid key."""
    try:
        yield
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            key = ".".join(map(str, (*key_prefix, *problem["loc"]))) or "configuration"
            cause = problem["msg"].removeprefix("Value error, ")
            if problem["type"] not in ("value_error", "missing"):
                cause += f" (got {problem['input']!r:.60})"
            lines.append(f"{key}: {cause}")
        raise FedmtError("\n".join(lines)) from None


def _resolve_model_directory(model: Any, resolve: Callable[[str], str]) -> Any:
    if isinstance(model, dict) and "name" in model:
        return model | {"name": _resolve_model_directory(model["name"], resolve)}
    if not isinstance(model, str) or model in FROM_SCRATCH_MODELS:
        return model
    directory = Path(resolve(model))
    return str(directory.resolve()) if directory.is_dir() else model


def _inherit_from_parent_run(raw_settings: dict[str, Any]) -> dict[str, Any]:
    """If `model` names a run directory, inherit its model settings and its held-out sets.

    A new split could hold out pairs that the parent model was trained on.
    """
    model = raw_settings.get("model")
    model = model if isinstance(model, dict) else {"name": model}
    directory = Path(str(model.get("name")))
    if not (directory.is_absolute() and (directory / "run.json").is_file()):
        return raw_settings
    parent_config = load_config(directory / "config.yaml")
    parent_model = parent_config.model.model_dump(mode="json")
    inherited_settings = raw_settings | {
        "model": parent_model | model | {"name": parent_model["name"], "start": str(directory)}
    }
    languages = raw_settings.get("target"), raw_settings.get("into") or raw_settings.get("from")
    has_held_out_sets = (directory / "test.src").exists()  # a site's copy of a deployment's model has none
    if languages != (parent_config.target, parent_config.shared_language) or not has_held_out_sets:
        return inherited_settings
    for name in "valid", "test":
        inherited_settings[name] = raw_settings.get(name) or describe_stored_set(
            directory, name, parent_config
        )
    return inherited_settings


def _find_config_file(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    if Path(name).suffix or Path(name).name != name:
        raise FedmtError(f"configuration file {name} does not exist; `fedmt init` prints a template")
    return get_preset_file(name)


def read_config_file(path: Path) -> dict[str, Any]:
    """Without a `format` key, a file that fedmt stored has format 1, and a user's file the current format."""
    is_run_config = path.name == "config.yaml" and path.with_name("run.json").exists()
    is_stored = (
        is_run_config
        or (path.name == "config.yaml" and path.with_name("server.yaml").exists())
        or (path.absolute().parent.parent / "comparison.json").exists()
    )
    kind: DocumentKind = "run_config" if is_run_config else "config"
    try:
        return upgrade_document(kind, read_settings(path), path, 1 if is_stored else FORMAT)
    except KeyError, TypeError:
        raise FedmtError(f"{path} is corrupted: it lacks settings that every run stores") from None


def read_settings(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise FedmtError(f"{path} is not a configuration: its size exceeds {MAX_CONFIG_BYTES:,} bytes")
    raw_settings = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(raw_settings, dict):
        raise FedmtError(f"{path} is not a configuration: expected a mapping with target, into and clients")
    return raw_settings


def _resolve_override_paths(key_path: list[str], value: Any) -> Any:
    """Resolve the paths in an override's `value` against the working directory."""
    if value is not None and (key_path in (["valid"], ["test"]) or key_path[:-1] == ["clients"]):
        with convert_validation_errors(*key_path):
            return Corpus.model_validate(value).resolve_paths(Path.cwd()).model_dump(mode="json")
    if key_path in (["model"], ["model", "name"]):
        return _resolve_model_directory(value, partial(resolve_path, Path.cwd()))
    if key_path in _PATH_SETTINGS and isinstance(value, str):
        return str(Path(value).expanduser().absolute())
    return value
