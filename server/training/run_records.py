"""A run's config.yaml, run.json and vocabulary.json, which change as clients join or get step limits."""

from fedmt.config.loader import dump_run_config
from fedmt.core.filesystem import write_atomically
from fedmt.core.version import __version__
from fedmt.corpus.public import list_credits
from fedmt.models.registry import get_model_family
from fedmt.server.training.run_initializer import InitializedRun
from fedmt.storage.schemas import RunMetadata


class RunRecords:
    def __init__(self, run: InitializedRun) -> None:
        self._run = run
        self._written_values: object = None
        self.metadata = RunMetadata(
            fedmt=__version__,
            credits=list_credits(run.config.corpora),
            licence=get_model_family(run.config.model).read_license(),
            parameters=len(run.state.parameters),
        )

    def write_changes(self) -> None:
        run, directory = self._run, self._run.directory
        records, limits = run.client_manager.get_records(), dict(run.step_limits.limits)
        if (records, limits) == self._written_values:
            return
        # First, since a resumed run extends the vocabulary only for languages that config.yaml lacks.
        write_atomically(directory.vocabulary_file, run.pool.spec.vocabulary)
        config = run.config.model_copy(update={"step_limits": limits})
        write_atomically(directory.config_file, dump_run_config(config, directory.path))
        self.metadata.clients = {name: records[name] for name in config.clients if name in records}
        write_atomically(directory.metadata_file, self.metadata.model_dump_json(indent=2))
        self._written_values = records, limits
