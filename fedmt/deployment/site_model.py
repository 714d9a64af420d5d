"""A finished run's model at a site, as a run directory that translates the site's language."""

import filecmp
import math
import tempfile
from pathlib import Path

from fedmt.clients.policy import apply_site_policy
from fedmt.compute.tensor_files import save_tensors
from fedmt.config.corpus import Corpus
from fedmt.config.loader import dump_run_config
from fedmt.config.schema import Config
from fedmt.config.site_policy import SitePolicy
from fedmt.core.filesystem import write_atomically
from fedmt.deployment.directories import SiteDirectory, write_document
from fedmt.models.spec import ModelSpec
from fedmt.protocol.messages import GoodbyeRequest
from fedmt.protocol.tensor_encoding import EncodedTensor
from fedmt.storage.run_directory import RunDirectory

_PERSONALIZATION_HEADER = """\
# Fine-tunes this model on this site's corpus. It has seen all of those, so scoring needs new pairs:
#   fedmt train personalize.yaml valid=FILE test=FILE
"""
_PERSONALIZATION_SETTINGS = {
    "model": "./",
    "strategy": {"name": "target-only", "optimizer": {"base_lr": 0.002}},
    "budget": {"batches": 300},
    "validation": {"times": 10},
    "runtime": "local",
}


def store_model(
    site: SiteDirectory,
    corpus: Corpus,
    policy: SitePolicy,
    request: GoodbyeRequest,
    parameters: EncodedTensor,
) -> Path:
    """Its settings are built here, so that the server can name no file or model of this machine."""
    spec = apply_site_policy(ModelSpec.model_validate_json(request.model_spec_json), policy)
    name = site.settings.name
    raw_settings = {
        "target": corpus.language or name,
        "into" if request.is_into_shared_language else "from": policy.other,
        "clients": {name: corpus.model_dump(mode="json", exclude_defaults=True)},
    }
    model = spec.settings.model_dump(mode="json") | dict.fromkeys(spec.settings.server_paths)
    config = Config.model_validate(raw_settings | {"model": model})
    chunks = parameters.to_tensor().split([math.prod(shape) for _, shape in request.layout])
    tensors = {
        key: chunk.reshape(shape).clone() for (key, shape), chunk in zip(request.layout, chunks, strict=True)
    }

    site.model_directory.mkdir(exist_ok=True)
    number = max(
        (int(path.name) for path in site.model_directory.iterdir() if path.name.isdecimal()), default=0
    )
    latest, destination = (RunDirectory(site.model_directory / str(value)) for value in (number, number + 1))
    with tempfile.TemporaryDirectory(dir=site.model_directory, prefix=".") as temporary_directory:
        (run := RunDirectory(Path(temporary_directory) / "run")).path.mkdir()
        save_tensors(tensors, run.model_file)
        if latest.model_file.exists() and filecmp.cmp(latest.model_file, run.model_file, shallow=False):
            return latest.path  # the server did not get the previous confirmation
        write_atomically(run.vocabulary_file, spec.vocabulary)
        write_atomically(run.metadata_file, request.metadata.model_dump_json(indent=2))
        write_atomically(run.config_file, dump_run_config(config, destination.path))
        write_document(
            run.path / "personalize.yaml", raw_settings | _PERSONALIZATION_SETTINGS, _PERSONALIZATION_HEADER
        )
        run.path.rename(destination.path)
    return destination.path
