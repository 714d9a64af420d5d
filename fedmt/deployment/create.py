"""Creating the server and site directories from a configuration, and adding or revoking sites."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fedmt.config.corpus import PUBLIC_PREFIX
from fedmt.config.loader import convert_validation_errors, load_config, read_config_file
from fedmt.config.schema import Config
from fedmt.core.filesystem import write_atomically
from fedmt.corpus.held_out import load_held_out_sets, reject_misaligned_sets
from fedmt.corpus.held_out_files import HeldOutSets, write_held_out_set
from fedmt.corpus.languages import CorpusLanguages
from fedmt.deployment import keys
from fedmt.deployment.compose import write_server_compose, write_site_compose
from fedmt.deployment.cost_estimate import LINK_MEGABITS_PER_SECOND, estimate_site_cost
from fedmt.deployment.directories import Address, ServerDirectory, SiteDirectory, write_document
from fedmt.deployment.site_corpus import write_site_corpus
from fedmt.errors import FedmtError, format_suggestion
from fedmt.strategies.stage import load_strategy, plan_stages


class _RoundDefaults(NamedTuple):
    rule: str
    round_count: int
    budget_multiplier: float  # local steps learn less per batch than server steps
    transfer: str


_STATEFUL_DEFAULTS = _RoundDefaults("stateful-steps", 500, 1.5, "int3")
# A client's state has 16 bytes per parameter, too many to write in each round for a whole pretrained model.
_STATELESS_DEFAULTS = _RoundDefaults("steps", 300, 3, "int8")
_SITE_HEADER = """\
# This site's policy, which the server cannot change. Paths are relative to this file.
# To add noise to every update, set for example  privacy: {clip: 1, noise: 4, most_epsilon: 20}
"""


def create_deployment(
    config_source: str | Path,
    overrides: Sequence[str],
    output_directory: Path,
    raw_address: Mapping[str, Any],
    should_generate_site_keys: bool,
    log_message: Callable[[str], None],
) -> None:
    with convert_validation_errors():
        address = Address.model_validate(raw_address)
    config = _apply_deployment_defaults(load_config(config_source, overrides), log_message)
    server = ServerDirectory(output_directory / "server")
    cost = estimate_site_cost(config, plan_stages(load_strategy(config), config))
    if any(file.is_file() for file in output_directory.rglob("*")):
        raise FedmtError(f"{output_directory} already contains files: choose another --out")
    held_out_sets = _read_held_out_sets(config)
    try:
        server.site_key_directory.mkdir(parents=True, exist_ok=True)
        keys.generate_certificates(
            address.host, server.ca_file, server.certificate_file, server.private_key_file
        )
        write_server_compose(server.path, address.port)
        for name, corpus in config.clients.items():
            site = SiteDirectory(output_directory / "sites" / name)
            languages = CorpusLanguages(corpus.language or name, config.shared_language)
            corpus_settings = write_site_corpus(corpus, languages, site, log_message)
            _write_site_directory(site, name, corpus_settings, config, server, address)
            if should_generate_site_keys:
                server.get_key_file(name).write_bytes(keys.generate_site_key(site.private_key_file))
        _write_server_config(config, held_out_sets, server)
        write_document(server.settings_file, {"address": address.model_dump(), "run": 1})
    except BaseException:
        # The directory contained no files before, so all of these were written above.
        for file in [file for file in output_directory.rglob("*") if file.is_file()]:
            file.unlink()
        raise
    log_message(
        f"each site will send and receive about {max(cost.megabytes, 1):,.0f} MB in all, and be busy for "
        f"about {max(cost.hours, 0.1):,.1f} hours with one CPU core and {LINK_MEGABITS_PER_SECOND} Mbit/s"
    )


def create_site_key(site: SiteDirectory) -> None:
    site_name = site.settings.name  # raises unless this is a site directory
    if site.private_key_file.exists():
        raise FedmtError(
            f"the site '{site_name}' already has a key: delete {site.private_key_file} to generate another"
        )
    site.public_key_file.write_bytes(keys.generate_site_key(site.private_key_file))


def add_site(
    server: ServerDirectory,
    name: str,
    public_key_file: Path | None,
    language: str | None,
    output_directory: Path | None,
) -> bool:
    """Registers a site's public key, writes its directory, or both. Returns whether the client is new."""
    address, raw_settings = server.settings.address, read_config_file(server.config_file)
    is_new_client = name not in raw_settings["clients"]
    if not public_key_file and not output_directory:
        raise FedmtError("pass --key with the site's public key, or --out to write a directory for the site")
    if is_new_client and not (output_directory or language):
        raise FedmtError(
            f"there is no client '{name}': {format_suggestion(name, raw_settings['clients'])} "
            "To add a new client, pass --language"
        )
    if output_directory and output_directory.exists():
        raise FedmtError(f"{output_directory} already exists: choose another --out")
    if is_new_client:
        raw_settings["clients"][name] = _build_placeholder_corpus(language or name)
    with convert_validation_errors():
        config = Config.model_validate(raw_settings)
    if public_key_file:
        serialized_key = keys.serialize_public_key(keys.read_public_key(public_key_file))
        if any(
            file.read_bytes() == serialized_key
            for file in server.site_key_directory.glob("*.pub")
            if file != server.get_key_file(name)
        ):
            raise FedmtError(f"{public_key_file} is another site's key: each site needs a distinct key")
        write_atomically(server.get_key_file(name), serialized_key)
    if output_directory:
        corpus_settings = {"language": config.clients[name].language, "files": "corpus/pairs.tsv"}
        _write_site_directory(SiteDirectory(output_directory), name, corpus_settings, config, server, address)
    if is_new_client:
        _save_changed_clients(server, raw_settings)
    return is_new_client


def revoke_site(server: ServerDirectory, name: str, should_drop_client: bool) -> None:
    _ = server.settings  # raises unless this is a server directory
    raw_settings = read_config_file(server.config_file)
    if name not in raw_settings["clients"]:
        raise FedmtError(f"there is no client '{name}': {format_suggestion(name, raw_settings['clients'])}")
    if should_drop_client:
        del raw_settings["clients"][name]
        with convert_validation_errors():
            Config.model_validate(raw_settings)
        _save_changed_clients(server, raw_settings)
    server.get_key_file(name).unlink(missing_ok=True)


def _save_changed_clients(server: ServerDirectory, raw_settings: dict[str, Any]) -> None:
    """A run in progress adopts the change. After a finished run, it applies to the next."""
    settings = server.settings
    if server.run.is_finished:
        write_document(server.settings_file, settings.model_dump() | {"run": settings.run + 1})
    write_document(server.config_file, raw_settings)


def _apply_deployment_defaults(config: Config, log_message: Callable[[str], None]) -> Config:
    """Few rounds of local steps, and quantized transfers, which reduce network traffic."""
    defaults, changes = _STATELESS_DEFAULTS, dict[str, Any]()
    if config.strategy["name"] == "meritfed" and not config.strategy.keys() & {"rounds", "rule"}:
        if not config.model.is_pretrained or getattr(config.model, "lora", None):
            defaults = _STATEFUL_DEFAULTS
        budget_batches = int(defaults.budget_multiplier * config.budget.batches)
        changes["strategy"] = config.strategy | {"rule": defaults.rule, "rounds": defaults.round_count}
        changes["budget"] = config.budget.model_copy(update={"batches": budget_batches})
        log_message(
            f"meritfed will take local steps: strategy.rule is {defaults.rule}, strategy.rounds is "
            f"{defaults.round_count}, and budget.batches is {budget_batches:,}"
        )
    if config.transfer == "auto":
        is_stateful = all(
            stage.rule.keeps_state for stage in load_strategy(config.model_copy(update=changes)).plan()
        )
        changes["transfer"] = (_STATEFUL_DEFAULTS if is_stateful else _STATELESS_DEFAULTS).transfer
    if config.budget.minutes:
        raise FedmtError(
            "a deployment's throughput is not known in advance: set budget.batches instead of budget.minutes"
        )
    return config.model_copy(update=changes)


def _read_held_out_sets(config: Config) -> HeldOutSets:
    """The sets are split off here, so that the server needs none of the target's training pairs."""
    reject_misaligned_sets(config)
    try:
        return load_held_out_sets(config)
    except FedmtError as error:
        raise FedmtError(
            f"the target's corpus must be on this machine, unless `valid` and `test` are set: {error}"
        ) from None


def _write_server_config(config: Config, held_out_sets: HeldOutSets, server: ServerDirectory) -> None:
    """Writes config.yaml, and the held-out sets that it refers to."""
    raw_settings = config.model_dump(mode="json", exclude={"runtime", "ray"})
    for name, corpus in config.clients.items():
        raw_settings["clients"][name] = _build_placeholder_corpus(corpus.language or name)
        paths = [path for part in corpus.iterate_parts() for path in part.list_paths()]
        # Public files are listed only for their credits.
        if public_paths := [path for path in paths if path.startswith(PUBLIC_PREFIX)]:
            raw_settings["clients"][name]["files"] = public_paths
    for name in "valid", "test":
        held_out_corpus = write_held_out_set(held_out_sets, name, config, server.path)
        raw_settings[name] = held_out_corpus.map_paths(lambda path: Path(path).name).model_dump(
            exclude_defaults=True
        )
    write_document(server.config_file, raw_settings)


def _build_placeholder_corpus(language: str) -> dict[str, Any]:
    """The server never opens a client's files."""
    return {"language": language, "files": "at-its-own-site"}


def _write_site_directory(
    site: SiteDirectory,
    name: str,
    corpus_settings: dict[str, Any],
    config: Config,
    server: ServerDirectory,
    address: Address,
) -> None:
    site.corpus_directory.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(server.ca_file, site.ca_file)
    write_site_compose(site.path)
    raw_settings = {
        "name": name,
        "server": address.model_dump(),
        "corpus": corpus_settings,
        "other": config.shared_language,
        "model": config.model.name if config.model.is_pretrained else None,
        "hardware": {
            "device": "auto",
            "threads": config.hardware.threads,
            "precision": config.hardware.precision,
        },
    }
    write_document(site.settings_file, raw_settings, _SITE_HEADER)
