"""What a site does with the server's last message, and what it tells its operator."""

import pytest
import torch
from safetensors.torch import load_file
from support import write_config

import fedmt
from fedmt.cli.main import main
from fedmt.config.models import PretrainedSettings
from fedmt.config.site_policy import SitePolicy
from fedmt.corpus.demo import generate_demo_pairs
from fedmt.deployment.directories import SiteDirectory
from fedmt.deployment.site_model import store_model
from fedmt.deployment.site_monitor import SiteMonitor
from fedmt.deployment.status import get_site_status
from fedmt.models.spec import ModelSpec
from fedmt.protocol.messages import ExclusionRequest, GoodbyeRequest
from fedmt.protocol.tensor_encoding import EncodedTensor


@pytest.fixture
def site(tmp_path, capsys):
    assert (
        main(["deploy", "create", str(write_config(tmp_path)), "--out", str(tmp_path / "out"), "--host", "a"])
        == 0
    )
    assert "MB in all, and be busy for about" in capsys.readouterr().err
    (site := SiteDirectory(tmp_path / "out/sites/sibling")).state_directory.mkdir()
    return site


def deliver_model(site, run, **spec_changes):
    tensors = load_file(run.model_file)
    spec = ModelSpec.from_config(run.config, run.vocabulary_file.read_text(), run.config.hardware)
    request = GoodbyeRequest(
        model_spec_json=spec.model_copy(update=spec_changes).model_dump_json(),
        is_into_shared_language=True,
        layout=[(name, tensor.shape) for name, tensor in tensors.items()],
        metadata=run.read_metadata().model_copy(update={"clients": {}}),
    )
    parameters = EncodedTensor.from_tensor(
        torch.cat([tensor.flatten() for tensor in tensors.values()]), "float32"
    )
    return store_model(
        site, site.settings.corpus.resolve_paths(site.path), SitePolicy(other="eng"), request, parameters
    )


def test_a_site_translates_and_personalizes_with_its_copy(site, trained_run, tmp_path):
    directory = deliver_model(site, trained_run)
    assert deliver_model(site, trained_run) == directory == site.state_directory / "models/1"
    new_pairs = generate_demo_pairs("sibling")[-40:]
    assert all(fedmt.load_translator(directory).translate([source for source, _ in new_pairs]))

    with pytest.raises(fedmt.FedmtError, match="set `valid` and `test` to pairs that it has not seen"):
        fedmt.train(directory / "personalize.yaml", out=tmp_path / "rejected")
    for name, pairs in (("valid", new_pairs[:20]), ("test", new_pairs[20:])):
        (tmp_path / f"{name}.tsv").write_text("".join(f"{source}\t{english}\n" for source, english in pairs))
    overrides = [
        f"valid={tmp_path}/valid.tsv",
        f"test={tmp_path}/test.tsv",
        "budget.batches=30",
        "validation.times=1",
    ]
    run = fedmt.train(directory / "personalize.yaml", overrides, out=tmp_path / "personal")
    assert run.config.language_pair == ("qab", "eng")
    assert run.metrics()[-1].valid_loss < run.result.start_valid_loss


def test_the_server_cannot_name_a_model_for_the_site_to_load(site, tiny_run):
    with pytest.raises(fedmt.FedmtError, match="the site's `model` is not set"):
        deliver_model(site, tiny_run, settings=PretrainedSettings(name="other/model"))


def test_an_exclusion_is_logged_and_shown_and_traffic_survives_a_restart(site):
    messages, request = [], ExclusionRequest(reason="timed out\n\x1b[31m")
    for _ in range(2):
        with (monitor := SiteMonitor(site, messages.append)).run_heartbeat():
            monitor.record_connection()
            monitor.record_request(request)
            monitor.record_reply(request, 1_000_000, 200_000)
    lines, _ = get_site_status(site)
    assert lines[1].endswith("because it timed out") and messages[-1].endswith("because it timed out")
    assert lines[2] == "traffic: 0.4 MB sent, 2.0 MB received"
