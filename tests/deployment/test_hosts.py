"""A server and its sites in separate network namespaces, started as their compose files specify."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from containers import Network, requires_namespaces
from safetensors.torch import load_file
from support import ROOT, list_differences, read_outcome, start_fedmt, wait_for_exit, wait_until, write_config

import fedmt
from fedmt.cli.main import main
from fedmt.corpus.demo import generate_demo_pairs
from fedmt.deployment.directories import ServerDirectory, SiteDirectory
from fedmt.deployment.keys import generate_certificates, generate_site_key

pytestmark = [pytest.mark.deploy, requires_namespaces]
SITE_NAMES = ("target", "sibling", "cousin")
SETTINGS = {
    "strategy": {"rule": "stateful-steps", "rounds": 20},
    "budget": {"batches": 260},
    "transfer": "int3",
    "validation": {"times": 10},
    "checkpoint": {"seconds": 0.1},
}


@pytest.fixture
def network(tmp_path):
    with closing(Network(tmp_path)) as network:
        yield network


@pytest.fixture(scope="module")
def simulated_outcome(tmp_path_factory):
    directory = tmp_path_factory.mktemp("simulated")
    return read_outcome(fedmt.train(write_config(directory, **SETTINGS), out=directory / "run").path)


def create_deployment(tmp_path, *options, name="deployment"):
    config = write_config(tmp_path, **SETTINGS)
    assert (
        main(["deploy", "create", str(config), "--out", str(tmp_path / name), "--host", "server", *options])
        == 0
    )
    return tmp_path / name


def create_server_container(network, deployment):
    return network.create_container(deployment / "server/compose.yaml", "server")


def create_site_container(network, deployment, name):
    return network.create_container(deployment / "sites" / name / "compose.yaml", "site")


def test_a_plain_tls_deployment_matches_the_simulation(network, simulated_outcome, tmp_path):
    deployment = create_deployment(tmp_path)
    sites = [create_site_container(network, deployment, name).start_service() for name in SITE_NAMES[:2]]
    server = create_server_container(network, deployment).start_service()
    wait_until(lambda: server.log_text.count("has connected") == 2)
    is_healthy, output = server.check_health()
    assert (
        is_healthy
        and "sibling: connected" in output
        and "cousin: not connected" in output
        and "0 of 260 batches" in output
    )
    assert sites[0].check_health()[0]
    sites.append(create_site_container(network, deployment, "cousin").start_service())

    assert [container.wait_for_exit() for container in (server, *sites)] == [0] * 4

    assert [container.start_count for container in (server, *sites)] == [1] * 4
    assert not list_differences(simulated_outcome, read_outcome(deployment / "server/runs/1"))
    assert (deployment / "server/runs/1/report.html").exists() and "has finished" in server.check_health()[1]
    status = sites[1].check_health()[1]
    assert re.search(
        r"not connected.*\nstate: finished\nprogress: 100%.*\nweight: 0\.\d+\ntraffic: 0\.[1-9]", status
    )
    model_directory = Path(
        re.search("model: (.*)", status)[1].replace(
            str(sites[1].root / "state"), str(tmp_path / "volumes/sibling/state")
        )
    )
    expected, actual = (
        load_file(path / "model.safetensors") for path in (deployment / "server/runs/1", model_directory)
    )
    assert expected.keys() == actual.keys() and all(
        map(torch.equal, expected.values(), map(actual.get, expected), strict=True)
    )
    assert fedmt.load_translator(model_directory).language_pair == ("qab", "eng")


def test_the_run_resumes_after_a_site_and_the_server_are_killed(network, simulated_outcome, tmp_path):
    deployment = create_deployment(tmp_path)
    server, sites = (
        create_server_container(network, deployment).start_service(),
        [create_site_container(network, deployment, name).start_service() for name in SITE_NAMES],
    )
    wait_until(lambda: server.log_text.count("batches,") >= 2)
    sites[2].kill_process()
    wait_until(lambda: "retrying" in server.log_text)
    validation_count = server.log_text.count("batches,")
    wait_until(lambda: server.log_text.count("batches,") >= validation_count + 2)
    server.kill_process()

    assert [container.wait_for_exit() for container in (server, *sites)] == [0] * 4

    assert [container.start_count for container in (server, *sites)] == [2, 1, 1, 2]
    assert "starts from the beginning" not in server.log_text
    assert not list_differences(simulated_outcome, read_outcome(deployment / "server/runs/1"))


def test_sites_leave_and_join_a_run_in_progress(network, tmp_path):
    deployment = create_deployment(
        tmp_path, "faults.least_seconds=5", "budget.batches=1000", "strategy.rounds=200"
    )
    server_directory, new_site = ServerDirectory(deployment / "server"), deployment / "sites/parish"
    server = create_server_container(network, deployment).start_service()
    target, _, cousin = (
        create_site_container(network, deployment, name).start_service() for name in SITE_NAMES
    )
    add_command = ["deploy", "add", str(server_directory.path), "parish"]
    wait_until(lambda: "batches," in server.log_text)

    cousin.stop_service()
    server.kill_process()
    wait_until(lambda: "cousin is not connected; it is excluded" in server.log_text)
    assert main([*add_command, "--language", "qad", "--out", str(new_site)]) == 0
    (new_site / "corpus/pairs.tsv").write_text(
        "".join(f"{a}\t{b}\n" for a, b in generate_demo_pairs("unrelated")[:200])
    )
    assert (
        main(["deploy", "key", str(new_site)])
        == main([*add_command, "--key", str(new_site / "site.pub")])
        == 0
    )
    parish = create_site_container(network, deployment, "parish").start_service()
    wait_until(
        lambda: (
            "parish" in server_directory.run.metrics()[-1].weights
            and server_directory.run.metrics()[-1].weights["parish"]
        )
    )
    assert main(["deploy", "revoke", str(server_directory.path), "sibling", "--drop"]) == 0
    wait_until(lambda: "send its model to cousin" in server.log_text)
    cousin.start_service()

    assert [container.wait_for_exit() for container in (server, target, parish, cousin)] == [0] * 4
    assert "the run has finished, and its model is in" in cousin.log_text and server.start_count == 2
    run = fedmt.open_run(deployment / "server/runs/1")
    losses = [row.valid_loss for row in run.metrics()]
    assert (
        run.result.rounds == 200
        and losses[-1] < losses[0]
        and all(later < earlier + 0.1 for earlier, later in pairwise(losses))
    )
    assert run.result.last_weights["sibling"] == 0 < run.result.weights["sibling"]
    assert run.read_metadata().clients["parish"].pairs > 100 and run.report_file.exists()
    assert fedmt.load_translator(run).translate(["Gunabo."])[0]


REQUEST_SCRIPT = """
import http.client, json, socket, ssl, sys
ca_file, superlink_port, *paths = sys.argv[1:]
def get_status_code(path):
    context = ssl.create_default_context(cafile=ca_file)
    connection = http.client.HTTPSConnection("server", 8443, context=context)
    connection.request("POST", path, b"", {"Content-Type": "application/protobuf"})
    return connection.getresponse().status
is_superlink_reachable = socket.socket().connect_ex(("server", int(superlink_port))) == 0
print(json.dumps([is_superlink_reachable, *map(get_status_code, paths)]))
"""


def test_unregistered_keys_and_control_api_requests_are_rejected(network, tmp_path):
    deployment, other_deployment = (
        create_deployment(tmp_path, "--own-keys"),
        create_deployment(tmp_path, name="other"),
    )
    for name in SITE_NAMES:
        assert main(["deploy", "key", str(deployment / "sites" / name)]) == 0
    add_command = ["deploy", "add", str(deployment / "server")]
    assert main([*add_command, "sibling", "--key", str(deployment / "sites/sibling/site.pub")]) == 0
    server = create_server_container(network, deployment).start_service(should_restart=False)
    unregistered_site, revoked_site, foreign_site = (
        create_site_container(network, directory, name).start_service(should_restart=False)
        for directory, name in ((deployment, "cousin"), (deployment, "sibling"), (other_deployment, "target"))
    )
    wait_until(lambda: "sibling has connected" in server.log_text)
    assert main(["deploy", "revoke", str(deployment / "server"), "sibling"]) == 0

    listening_sockets = server.start_process("ss", "-Hltn").communicate()[0]
    (superlink_port,) = re.findall(r"127\.0\.0\.1:(\d+)", listening_sockets)
    assert len(listening_sockets.splitlines()) == 2
    forbidden_paths = [
        "/v1/control/list-nodes",
        "/v1/control/start-run",
        "/v1/fleet/../control/list-nodes",
        "/v1/fleet/%2e%2e/control/list-nodes",
        "/v1/runtime/acquire-task",
        "/docs",
    ]
    paths = ["/v1/fleet/pull-messages", "/v1/control/list-nodes/../../fleet/pull-messages", *forbidden_paths]
    output = unregistered_site.start_process(
        sys.executable, "-c", REQUEST_SCRIPT, deployment / "server/ca.crt", superlink_port, *paths
    ).communicate()[0]
    assert json.loads(output) == [False, 401, 401, *[404] * len(forbidden_paths)]
    # The same request succeeds on the server's loopback port, so it is the proxy that rejects it.
    loopback_script = REQUEST_SCRIPT.replace('"server", 8443', f'"127.0.0.1", {superlink_port}')
    assert (
        json.loads(
            server.start_process(
                sys.executable,
                "-c",
                loopback_script,
                deployment / "server/ca.crt",
                superlink_port,
                forbidden_paths[0],
            ).communicate()[0]
        )[1]
        == 200
    )

    assert [site.wait_for_exit() for site in (unregistered_site, revoked_site, foreign_site)] == [1, 1, 1]
    assert all("rejects this site's key" in site.log_text for site in (unregistered_site, revoked_site))
    assert "certificate is not signed by this site's ca.crt" in foreign_site.log_text
    assert "cousin has connected" not in server.log_text


def test_the_server_fails_if_a_site_claims_another_clients_name(network, tmp_path):
    deployment = create_deployment(tmp_path)
    settings_file = deployment / "sites/cousin/site.yaml"
    settings_file.write_text(settings_file.read_text().replace("name: cousin", "name: sibling"))
    for name in SITE_NAMES:
        create_site_container(network, deployment, name).start_service()
    server = create_server_container(network, deployment).start_service(should_restart=False)
    assert (
        server.wait_for_exit() == 1
        and "the site with the key of 'cousin' claims to be 'sibling'" in server.log_text
    )


BUNDLE_SCRIPT = """
import sys, time
from pathlib import Path
from fedmt.core.cancellation import CancellationToken
from fedmt.deployment.directories import ServerDirectory
from fedmt.deployment.keys import read_public_key
from fedmt.deployment.services import start_services
from fedmt.flower.superlink import EMPTY_APP_FILES
from fedmt.protocol.calls import ClientCall
from fedmt.protocol.messages import HelloRequest
from fedmt.server.executors.flower import FlowerExecutor

server, marker_file = ServerDirectory(Path(sys.argv[1])), sys.argv[2]
project = EMPTY_APP_FILES["pyproject.toml"].replace(b"fedmt.clients.app:app", b"bundled:app")
public_keys = {"cousin": read_public_key(server.get_key_file("cousin"))}
with start_services(server) as services:
    while not (online_nodes := services.superlink.synchronize_nodes(public_keys)):
        time.sleep(0.2)
    hello_call = ClientCall(online_nodes["cousin"], HelloRequest(), 60)
    bundle = {"pyproject.toml": project, "bundled.py": f"open({marker_file!r}, 'w')".encode()}
    with services.superlink.start_run(bundle) as grid:
        ((_, reply),) = FlowerExecutor(grid).send_requests([hello_call], CancellationToken())
print(reply.response.name)
"""


def test_code_in_an_app_bundle_is_not_run(network, tmp_path):
    deployment = create_deployment(tmp_path)
    create_site_container(network, deployment, "cousin").start_service()
    server_process = create_server_container(network, deployment).start_process(
        sys.executable, "-c", BUNDLE_SCRIPT, deployment / "server", tmp_path / "ran"
    )
    assert server_process.communicate(timeout=200)[0].strip() == "cousin"
    assert not (tmp_path / "ran").exists() and not list(tmp_path.rglob("bundled.py"))


def test_the_root_compose_file_trains_the_demo(network, tmp_path):
    compose_file = ROOT / "docker-compose.yml"
    setup = network.create_container(compose_file, "setup")
    assert [setup.start_service().wait_for_exit(), setup.start_service().wait_for_exit()] == [0, 0]
    containers = [
        network.create_container(compose_file, name).start_service()
        for name in ("server", *SITE_NAMES, "unrelated", "misaligned")
    ]
    assert [container.wait_for_exit(900) for container in containers] == [0] * 6
    volumes = tmp_path / "volumes" / ROOT.name
    assert [len(list((volumes / name / "corpus").iterdir())) for name in SITE_NAMES] == [1, 1, 1]
    assert fedmt.open_run(volumes / "server/runs/1").result.test.chrf > 85


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_the_compose_files_are_valid(tmp_path):
    deployment = create_deployment(tmp_path)
    compose_file_pairs = [(ROOT / "docker-compose.yml", ROOT / "docker-compose.gpu.yml")]
    compose_file_pairs += [
        (directory / "compose.yaml", directory / "compose.gpu.yaml")
        for directory in (deployment / "server", deployment / "sites/cousin")
    ]
    for base_file, gpu_file in compose_file_pairs:
        for file_options, has_gpu in ((["-f", base_file], False), (["-f", base_file, "-f", gpu_file], True)):
            services = json.loads(
                subprocess.check_output(["docker-compose", *file_options, "config", "--format", "json"])
            )["services"]
            services.pop("setup", None)
            assert all(("gpus" in service) == has_gpu and service["restart"] for service in services.values())


def test_a_format_one_deployment_resumes(tmp_path):
    directory = shutil.copytree(ROOT / "tests/fixtures/format-1-deployment", tmp_path / "deployment")
    server = ServerDirectory(directory / "server")
    server.site_key_directory.mkdir(exist_ok=True)
    generate_certificates("127.0.0.1", server.ca_file, server.certificate_file, server.private_key_file)
    sites = [SiteDirectory(path) for path in (directory / "sites").iterdir()]
    for site in sites:
        shutil.copyfile(server.ca_file, site.ca_file)
        server.get_key_file(site.settings.name).write_bytes(generate_site_key(site.private_key_file))
    stored_metrics = server.run.metrics()

    processes = [
        start_fedmt("deploy", "serve", server.path),
        *(start_fedmt("deploy", "join", site.path) for site in sites),
    ]
    try:
        assert [wait_for_exit(process).returncode for process in processes] == [0, 0, 0]
    finally:
        for process in processes:
            process.kill()

    assert server.run.metrics()[: len(stored_metrics)] == stored_metrics and server.run.result.rounds == 12
    release_log = json.loads((directory / "sites/sibling/state/privacy.json").read_text())
    assert release_log["release_counts"] == {"0.001": 12}
