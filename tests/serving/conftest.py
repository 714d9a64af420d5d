import re
import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import yaml
from support import start_fedmt, wait_for_exit


@pytest.fixture(scope="session")
def served_runs(trained_run, tmp_path_factory):
    """The trained model as Kirundi into English, and a copy that claims the other direction."""
    directory = tmp_path_factory.mktemp("served")
    for name, key in (("into", "into"), ("from", "from")):
        run = shutil.copytree(trained_run.path, directory / name)
        for file in (run / "config.yaml", run / "vocabulary.json"):
            file.write_text(re.sub(r"\bqaa\b(?<=[ :]qaa)", "run", file.read_text()))
        config = yaml.safe_load((run / "config.yaml").read_text()) | {"into": None, "from": None, key: "eng"}
        (run / "config.yaml").write_text(yaml.safe_dump(config))
    return [directory / "into", directory / "from"]


@pytest.fixture(scope="session")
def start_server(served_runs):
    @contextmanager
    def run_server(*options, **process_options):
        process = start_fedmt("serve", *served_runs, "--port", 0, *options, **process_options)
        server = SimpleNamespace(process=process)
        try:
            lines = iter(process.stderr.readline, "")
            port = next(match[1] for line in lines if (match := re.search(r":(\d+)/ ", line)))
            server.url = f"http://127.0.0.1:{port}"
            yield server
        finally:
            process.terminate()
            server.result = wait_for_exit(process)

    return run_server
