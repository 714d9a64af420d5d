"""The in-process, Ray and `flwr run` executors: equal models, and their network and process footprint."""

import ipaddress
import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from support import (
    ROOT,
    TINY,
    is_alive,
    list_differences,
    read_outcome,
    run_fedmt,
    start_fedmt,
    wait_for_exit,
    wait_until,
    write_config,
)

import fedmt

BIN_DIRECTORY = Path(sys.executable).parent
DNS_PORT = 53
UNSHARE_NETWORK = ["unshare", "--map-root-user", "--net"]
requires_strace = pytest.mark.skipif(
    not all(map(shutil.which, ("strace", "ip", "unshare")))
    or subprocess.run([*UNSHARE_NETWORK, "true"]).returncode != 0,
    reason="needs strace, iproute2 and network namespaces",
)


def create_clean_environment(home):
    """An environment with an empty home directory and no Flower, Ray or fedmt settings."""
    home.mkdir()
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("FLWR_", "RAY_", "HF_", "XDG_", "FEDMT_"))
    }
    return variables | {"HOME": str(home)}


def train_with_strace(tmp_path, *arguments):
    """The completed process, and each address that the run's processes bind, connect or send to."""
    trace_file = tmp_path / "trace"
    strace_command = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=bind,connect,sendto,sendmsg,sendmmsg",
        "-o",
        trace_file,
    ]
    prefix = [*UNSHARE_NETWORK, "sh", "-c", 'ip link set lo up && exec "$@"', "-", *strace_command]
    completed = run_fedmt(
        "train",
        *arguments,
        "--out",
        tmp_path / "run",
        prefix=prefix,
        environment=create_clean_environment(tmp_path / "home"),
    )
    assert completed.returncode == 0, completed.stderr
    calls = re.findall(
        r'(\w+)\(.*?port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"',
        trace_file.read_text(errors="replace"),
    )
    return completed, {(call, address.removeprefix("::ffff:"), int(port)) for call, port, address in calls}


def find_external_calls(calls):
    return {
        (call, address, port)
        for call, address, port in calls
        if not ipaddress.ip_address(address).is_loopback or port == DNS_PORT
    }


@requires_strace
def test_ray_uses_only_loopback_writes_only_the_cache_and_gives_the_same_model(tiny_run, tmp_path):
    _, calls = train_with_strace(tmp_path, write_config(tmp_path), "runtime=ray")
    assert {"bind", "connect"} <= {call for call, _, _ in calls}
    assert not find_external_calls(calls)
    assert [entry.name for entry in (tmp_path / "home").iterdir()] == [".cache"]
    assert not list_differences(read_outcome(tiny_run.path), read_outcome(tmp_path / "run"))


@pytest.mark.slow
@requires_strace
def test_the_demo_uses_only_loopback_and_weights_the_sibling_highest(tmp_path):
    completed, calls = train_with_strace(tmp_path, "demo")
    assert calls and not find_external_calls(calls)
    result = fedmt.open_run(tmp_path / "run").result
    helpers = sorted(result.weights.keys() - {"target"}, key=result.weights.get)
    assert helpers[-1] == "sibling"
    assert result.test.chrf > 90
    assert "Sample translations" in completed.stdout


WITHOUT_LINUX_CALLS = """
import os, sys

for name in ("memfd_create", "sched_getaffinity", "sched_setaffinity", "fork", "killpg", "getloadavg"):
    vars(os).pop(name, None)


def reject_proc(event, arguments):
    if event == "open" and str(arguments[0]).startswith("/proc/") and "/fd/" in str(arguments[0]):
        raise FileNotFoundError(arguments[0])


sys.addaudithook(reject_proc)
"""


def test_ray_needs_no_linux_only_call_and_workers_have_the_callers_priority(tiny_run, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_LINUX_CALLS)
    faults = [{"client": "cousin", "kind": "sleep", "seconds": 2, "marker_file": tmp_path / "reached"}]
    arguments = ["train", write_config(tmp_path), "runtime=ray", "--out", tmp_path / "run"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    process = start_fedmt(*arguments, faults=faults, prefix=["nice", "-n", "2"], environment=environment)
    wait_until(lambda: (tmp_path / "reached").exists() or process.poll() is not None)
    driver = psutil.Process(process.pid)
    workers = [child for child in driver.children(recursive=True) if "Actor" in " ".join(child.cmdline())]
    assert [worker.nice() for worker in workers] == [driver.nice()] * 2
    assert wait_for_exit(process).returncode == 0
    assert not list_differences(read_outcome(tiny_run.path), read_outcome(tmp_path / "run"))


@pytest.mark.parametrize("worker_count", [1, 5])
def test_the_worker_count_does_not_change_the_result(worker_count, tiny_run, tmp_path):
    run = fedmt.train(TINY, [f"hardware.workers={worker_count}"], out=tmp_path / "run")
    assert not list_differences(read_outcome(tiny_run.path), read_outcome(run.path))


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["meritopt", "fedmeta", "perfedavg"])
def test_other_strategies_give_the_same_model_on_ray(strategy, tmp_path):
    arguments = ["train", write_config(tmp_path), f"strategy.name={strategy}", "budget.batches=240", "--out"]
    for runtime in ("ray", "local"):
        completed = run_fedmt(*arguments, tmp_path / runtime, f"runtime={runtime}")
        assert completed.returncode == 0, completed.stderr
    assert not list_differences(read_outcome(tmp_path / "ray"), read_outcome(tmp_path / "local"))


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_service(home, port, *arguments):
    """Run a Flower or Ray command on loopback, and kill it and its descendants on exit."""
    environment = create_clean_environment(home) | {
        "PATH": f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}",
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    environment["RAY_TMPDIR"] = tempfile.mkdtemp(dir="/tmp")  # short enough for Ray's sockets
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    process = psutil.Popen(list(map(str, arguments)), env=environment, cwd=home, stdout=subprocess.DEVNULL)
    try:
        wait_until(lambda: is_listening(port))
        yield process, environment
    finally:
        for member in [process, *process.children(recursive=True)]:
            if is_alive(member):
                member.kill()
        process.wait()
        shutil.rmtree(environment["RAY_TMPDIR"], ignore_errors=True)


def test_flwr_run_gives_the_same_model(tiny_run, tmp_path):
    port, home = find_free_port(), tmp_path / "home"
    superlink = [
        "flower-superlink",
        "--simulation",
        "--insecure",
        "--disable-runtime-dependency-installation",
    ]
    with run_service(home, port, *superlink, "--host", "127.0.0.1", "--port", port) as (_, environment):
        (home / ".flwr").mkdir(exist_ok=True)
        (home / ".flwr/config.toml").write_text(
            f'[superlink.test]\naddress = "127.0.0.1:{port}"\ninsecure = true\n'
        )
        app = shutil.copytree(ROOT / "examples/flower-app", tmp_path / "app")
        settings = f"config='{write_config(tmp_path)}' out='{tmp_path / 'run'}'"
        federation_config = "num-supernodes=3 client-resources-num-cpus=1"
        arguments = [
            "flwr",
            "run",
            app,
            "test",
            "--run-config",
            settings,
            "--federation-config",
            federation_config,
            "--stream",
        ]
        completed = subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=280)
    assert (tmp_path / "run/result.json").exists(), completed.stdout + completed.stderr
    assert not list_differences(read_outcome(tiny_run.path), read_outcome(tmp_path / "run"))


@pytest.mark.slow
def test_an_existing_cluster_is_joined_and_keeps_running(tiny_run, tmp_path):
    port = find_free_port()
    head_command = [
        "ray",
        "start",
        "--head",
        "--block",
        "--include-dashboard=false",
        "--port",
        port,
    ]
    with run_service(tmp_path / "home", port, *head_command, "--num-cpus", 2) as (cluster, environment):
        arguments = ["train", write_config(tmp_path), "runtime=ray", "--out"]
        joined = run_fedmt(
            *arguments, tmp_path / "joined", f"ray.address=127.0.0.1:{port}", environment=environment
        )
        assert joined.returncode == 0, joined.stderr
        assert run_fedmt(*arguments, tmp_path / "private", environment=environment).returncode == 0
        assert is_alive(cluster) and is_listening(port)
        assert any("raylet" in child.name() for child in cluster.children())
    assert not list_differences(read_outcome(tiny_run.path), read_outcome(tmp_path / "joined"))


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_rays_processes_ports_and_directory_are_released_on_exit(signal_number, tmp_path):
    faults = [
        {
            "client": "cousin",
            "kind": "sleep",
            "seconds": 300 if signal_number else 2,
            "marker_file": tmp_path / "reached",
        }
    ]
    process = start_fedmt(
        "train", write_config(tmp_path), "runtime=ray", "--out", tmp_path / "run", faults=faults
    )
    wait_until((tmp_path / "reached").exists)
    descendants = psutil.Process(process.pid).children(recursive=True)
    (ray_directory,) = {
        path
        for child in descendants
        for path in re.findall(r"(/[\w/]*fedmt-\w+)/session", str(child.cmdline()))
    }
    listening_addresses = [
        connection.laddr
        for child in descendants
        for connection in child.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert listening_addresses and {
        address.ip.removeprefix("::ffff:") for address in listening_addresses
    } == {"127.0.0.1"}

    if signal_number:
        # A terminal sends SIGINT to the whole process group.
        (os.killpg if signal_number == signal.SIGINT else os.kill)(process.pid, signal_number)
    assert wait_for_exit(process).returncode == {None: 0, signal.SIGKILL: -9}.get(
        signal_number, 128 + (signal_number or 0)
    )

    wait_until(
        lambda: not any(map(is_alive, descendants)) and not Path(ray_directory).exists(), timeout_seconds=10
    )
    wait_until(
        lambda: not any(is_listening(address.port) for address in listening_addresses), timeout_seconds=10
    )


@pytest.mark.slow
def test_the_private_cluster_rejects_a_caller_without_its_token(tmp_path):
    import grpc

    faults = [{"client": "cousin", "kind": "sleep", "seconds": 300, "marker_file": tmp_path / "reached"}]
    process = start_fedmt(
        "train", write_config(tmp_path), "runtime=ray", "--out", tmp_path / "run", faults=faults
    )
    try:
        wait_until((tmp_path / "reached").exists)
        (gcs_server,) = [
            child for child in psutil.Process(process.pid).children() if child.name() == "gcs_server"
        ]
        (port,) = {
            connection.laddr.port
            for connection in gcs_server.net_connections()
            if connection.status == psutil.CONN_LISTEN
        }
        with grpc.insecure_channel(f"127.0.0.1:{port}") as channel, pytest.raises(grpc.RpcError) as rejection:
            channel.unary_unary("/ray.rpc.NodeInfoGcsService/GetClusterId")(b"", timeout=20)
        assert rejection.value.code() == grpc.StatusCode.UNAUTHENTICATED
    finally:
        process.terminate()
        wait_for_exit(process)


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_fedmt_runs_when_installed_outside_the_checkout(origin, tmp_path):
    subprocess.run(["git", "clone", "-q", ROOT, tmp_path / "clone"], check=True)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    source = f"git+file://{tmp_path / 'clone'}"
    if origin == "wheel":
        subprocess.run([*pip, "wheel", *offline, "--wheel-dir", tmp_path, tmp_path / "clone"], check=True)
        (source,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", *offline, "--target", tmp_path / "site", source], check=True)
    assert {entry.name.partition("-")[0] for entry in (tmp_path / "site").iterdir()} == {"bin", "fedmt"}

    code = (
        "import sys, json, fedmt; fedmt.train('demo', ['budget.batches=40', 'validation.times=1']);"
        "print(json.dumps([module.__file__ for name, module in sys.modules.items()"
        " if name.startswith('fedmt')]))"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    module_files = json.loads(
        subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=tmp_path)
    )
    assert all(Path(file).is_relative_to(tmp_path / "site") for file in module_files)
    assert (tmp_path / "runs/demo-meritfed/report.html").exists()
