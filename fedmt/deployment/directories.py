"""The layout and the settings files of the server directory and of a site directory."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import Field

from fedmt.config.base import Settings
from fedmt.config.corpus import Corpus
from fedmt.config.loader import convert_validation_errors, load_config, read_settings
from fedmt.config.schema import Config, Name
from fedmt.config.site_policy import SitePolicy
from fedmt.core.filesystem import write_atomically
from fedmt.core.migrations import FORMAT, DocumentKind, upgrade_document
from fedmt.errors import FedmtError
from fedmt.storage.run_directory import RunDirectory


class Address(Settings):
    host: Annotated[str, Field(pattern=r"^[A-Za-z0-9.:-]+$", max_length=253)]
    port: Annotated[int, Field(ge=1024, le=65535)] = 8443

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class ServerSettings(Settings):
    """server.yaml"""

    address: Address
    run: Annotated[int, Field(ge=1)] = 1  # the number of the run to train


class SiteSettings(SitePolicy):
    """site.yaml"""

    name: Name
    server: Address
    corpus: Corpus


class ServerDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path = path.absolute()
        self.settings_file, self.config_file = path / "server.yaml", path / "config.yaml"
        self.ca_file, self.certificate_file = path / "ca.crt", path / "server.crt"
        self.private_key_file = path / "server.key"
        self.site_key_directory, self.status_file = path / "sites", path / "status.json"

    @property
    def settings(self) -> ServerSettings:
        return _read_settings_file(ServerSettings, "server", self.settings_file)

    @property
    def config(self) -> Config:
        return load_config(self.config_file)

    @property
    def run(self) -> RunDirectory:
        return RunDirectory(self.path / "runs" / str(self.settings.run))

    def get_key_file(self, site_name: str) -> Path:
        return self.site_key_directory / f"{site_name}.pub"


class SiteDirectory:
    """A site writes only to `state_directory`."""

    def __init__(self, path: Path, state_directory: Path | None = None) -> None:
        self.path = path = path.absolute()
        self.settings_file, self.ca_file = path / "site.yaml", path / "ca.crt"
        self.private_key_file, self.public_key_file = path / "site.key", path / "site.pub"
        self.corpus_directory = path / "corpus"
        self.state_directory = (state_directory or path / "state").absolute()
        self.accountant_file = self.state_directory / "privacy.json"
        self.status_file = self.state_directory / "status.json"
        self.training_state_directory = self.state_directory / "training"
        self.model_directory = self.state_directory / "models"

    @cached_property
    def settings(self) -> SiteSettings:
        return _read_settings_file(SiteSettings, "site", self.settings_file)


def write_yaml(file: Path, content: object, header: str = "") -> None:
    write_atomically(file, header + yaml.safe_dump(content, sort_keys=False, allow_unicode=True))


def write_document(file: Path, content: dict[str, Any], header: str = "") -> None:
    write_yaml(file, {"format": FORMAT} | content, header)


def _read_settings_file[SettingsType: Settings](
    settings_type: type[SettingsType], document_kind: DocumentKind, file: Path
) -> SettingsType:
    if not file.is_file():
        raise FedmtError(f"{file.parent} is not a {document_kind} directory: it has no {file.name}")
    with convert_validation_errors(file.name):
        return settings_type.model_validate(upgrade_document(document_kind, read_settings(file), file))
