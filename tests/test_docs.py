"""Runs every example of README.md and the user docs, and resolves their links."""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
import torch
import yaml
from doc_examples import (
    PAGES,
    USER_PAGES,
    Example,
    extract_anchors,
    extract_blocks,
    extract_inline_commands,
    extract_relative_links,
    extract_table_rows,
)
from doc_workspace import TINY_SETTINGS, build_preset_stand_in, shrink_config, write_workspace, write_yaml
from support import ROOT, TESTS, TINY

import fedmt
from fedmt.check import check
from fedmt.cli.main import main
from fedmt.config.loader import load_config
from fedmt.deployment.directories import ServerDirectory, SiteDirectory
from fedmt.strategies.stage import load_strategy, plan_stages

# Commands that cannot run here, each with the test or the line of .ci/ that covers it.
COVERED_ELSEWHERE = {
    r"make demo$": "test_the_demo_uses_only_loopback_and_weights_the_sibling_highest",
    r"make test$": "make test",
    r"source \.venv/bin/activate$": "make setup",
    r"docker compose (up|cp) ?": "test_the_root_compose_file_trains_the_demo",
    r"fedmt deploy (serve|join) \.$": "test_a_plain_tls_deployment_matches_the_simulation",
    r"fedmt train .* ray\.address=": "test_an_existing_cluster_is_joined_and_keeps_running",
    r"flwr run ": "test_flwr_run_gives_the_same_model",
}
# GUIDE_TEST runs all the blocks of this page in order, with a small NLLB.
GUIDE_PAGE, GUIDE_TEST = "nllb-guide.md", "test_guide_commands_produce_an_export_from_a_spreadsheet"

# Applied to every example that is run. doc_workspace.py replaces the corpora and the presets.
SUBSTITUTIONS = {
    r"budget\.batches=\d+": "budget.batches=20",
    r"budget\.minutes=\d+": "budget.minutes=0.002",
    r"seeds: 3": "seeds: 1",
    r"num_rounds=50": "num_rounds=3",
    r"\bPRESET\b": "meritopt-sami",
    r"\b(report) DIR\b": r"\1 runs/mine",
    r"\bRUN\b": "runs/mine",
    r"\bcompare FILE\b": "compare kirundi-headline",
}

BLOCKS = [block for page in USER_PAGES for block in extract_blocks(page)]
INLINE_COMMANDS = [command for page in USER_PAGES for command in extract_inline_commands(page)]
PLUGIN_FILE = ROOT / "examples/plugin/best_alone.py"


def is_covered_elsewhere(command):
    return any(re.match(pattern, command) for pattern in COVERED_ELSEWHERE)


def classify_example(example):
    """The kind of test that runs `example`, or None if there is none."""
    commands = [command for command in example.command_lines if not is_covered_elsewhere(command)]
    match example.language:
        case "sh" | "yaml" if example.page_name == GUIDE_PAGE:
            is_run = example.language == "yaml" or all(line.startswith("fedmt ") for line in commands)
            return "covered elsewhere" if is_run else None
        case "sh" | "inline" if not commands:
            return "covered elsewhere"
        case "inline" if re.fullmatch(r"fedmt (deploy )?[a-z]+( --help)?", example.text):
            return "command name"
        case "sh" | "inline" if all(command.startswith("fedmt deploy ") for command in commands):
            return "deployment"
        case "sh" | "inline" if all(command.startswith("fedmt compare ") for command in commands):
            return "comparison"
        case "sh" | "inline":
            runnable = r"(PYTHONPATH=\S+ |echo \"[^\"]*\" \| )?fedmt |sacrebleu |optuna "
            return "shell" if all(re.match(runnable, command) for command in commands) else None
        case "text":
            return "synopsis" if all(command.startswith("fedmt ") for command in commands) else None
        case "yaml":
            keys = yaml.safe_load(example.text).keys()
            return "comparison file" if "base" in keys else "site policy" if "privacy" in keys else "config"
        case "python" if "(Strategy):" in example.text:
            return "plug-in"
        case "python" if "flower_strategies" in example.text:
            return "flower strategy"
        case "python" if example.text.startswith("import fedmt\n"):
            return "python"
    return None


def list_examples(kind):
    examples = [example for example in BLOCKS + INLINE_COMMANDS if classify_example(example) == kind]
    assert examples, f"the docs have no example of kind {kind!r}"
    block_lines = {line for block in BLOCKS for line in block.command_lines}
    return list({example.text: example for example in examples if example.text not in block_lines}.values())


def parametrize_examples(kind):
    return pytest.mark.parametrize("example", list_examples(kind), ids=str)


def apply_substitutions(text):
    for pattern, replacement in SUBSTITUTIONS.items():
        text = re.sub(pattern, replacement, text)
    return text


class CommandIntercepted(Exception):
    """Ends a command early. `args` are those of the intercepted call."""


def raise_intercepted(*arguments, **_):
    raise CommandIntercepted(*arguments)


def assert_command_parses(command, monkeypatch):
    """Pass `command` through the real argument parser, which exits on an error, without running it."""
    parse_arguments = argparse.ArgumentParser.parse_intermixed_args
    with monkeypatch.context() as patch, pytest.raises(CommandIntercepted):
        patch.setattr(
            argparse.ArgumentParser,
            "parse_intermixed_args",
            lambda parser, words: raise_intercepted(parse_arguments(parser, words)),
        )
        main(shlex.split(command)[1:])


@pytest.fixture(scope="module")
def workspace_template(tmp_path_factory):
    directory = tmp_path_factory.mktemp("docs")
    write_workspace(directory)
    return directory


@pytest.fixture(scope="module")
def stored_run(tmp_path_factory):
    """The docs' RUN and runs/mine. Its strategy writes an optuna.db."""
    strategy = {"name": "fedavg-optuna", "rounds": 2, "weighting": {"start": 0, "trials": 3}}
    return fedmt.train(
        TINY | TINY_SETTINGS | {"strategy": strategy}, out=tmp_path_factory.mktemp("stored") / "run"
    )


@pytest.fixture
def workspace(workspace_template, tmp_path, monkeypatch):
    directory = shutil.copytree(workspace_template, tmp_path / "workspace")
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture
def run_command(workspace, monkeypatch, capfd):
    """Runs a `fedmt` shell line in this process, checks its exit status, and returns its standard output."""

    def run_shell_line(command, expected_status=0):
        match = re.fullmatch(
            r'(?:PYTHONPATH=(?P<path>\S+) )?(?:echo "(?P<input>[^"]*)" \| )?'
            r"fedmt (?P<arguments>.*?)(?: > (?P<output_file>\S+))?",
            command,
        )
        if match["path"]:
            monkeypatch.syspath_prepend(ROOT / match["path"])
        input_file = workspace.parent / "stdin"
        input_file.write_text(f"{match['input'] or ''}\n", "utf-8")
        capfd.readouterr()
        with input_file.open(encoding="utf-8") as stdin, monkeypatch.context() as patch:
            patch.setattr(sys, "stdin", stdin)
            status = main(shlex.split(match["arguments"]))
        captured = capfd.readouterr()
        assert status == expected_status, captured.err
        if match["output_file"]:
            Path(match["output_file"]).write_text(captured.out, "utf-8")
        return captured.out

    return run_shell_line


def run_program(command, directory):
    """Run a console script of this environment, and return its standard output."""
    program, *arguments = shlex.split(command)
    executable = shutil.which(program, path=Path(sys.executable).parent)
    return subprocess.check_output([executable, *arguments], cwd=directory, text=True, timeout=120)


def list_finished_runs():
    return set(Path().rglob("result.json"))


def test_every_example_has_a_test():
    assert [str(example) for example in BLOCKS + INLINE_COMMANDS if not classify_example(example)] == []


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("", "fedmt train demo"),
        ("toml", "key = 1"),
        ("sh", "fedmt train demo\nmake unknown"),
        ("text", "some output"),
        ("python", "print(1)"),
    ],
)
def test_a_block_that_no_rule_covers_is_detected(language, text):
    assert classify_example(Example("usage.md", language, text)) is None


def test_the_commands_covered_elsewhere_are_documented_and_their_tests_exist(monkeypatch):
    commands = [command for example in BLOCKS + INLINE_COMMANDS for command in example.command_lines]
    test_source = "".join(
        file.read_text("utf-8") for file in TESTS.rglob("test_*.py") if file != Path(__file__)
    )
    ci_source = "".join(file.read_text("utf-8") for file in (ROOT / ".ci").iterdir())
    for pattern, coverage in COVERED_ELSEWHERE.items():
        assert any(re.match(pattern, command) for command in commands), pattern
        assert f"def {coverage}(" in test_source or coverage in ci_source, coverage
    assert f"def {GUIDE_TEST}(" in test_source
    for command in filter(is_covered_elsewhere, commands):
        if command.startswith("fedmt "):
            assert_command_parses(command, monkeypatch)


@parametrize_examples("synopsis")
def test_synopsis_matches_the_argument_parser(example, monkeypatch):
    for synopsis in example.command_lines:
        assert_command_parses(re.sub(r"\[.*?\]|\.\.\.", "", synopsis), monkeypatch)
        full_command = re.sub(r"\bN\b", "2", re.sub(r"[\[\]]|\.\.\.", "", synopsis))
        alternatives = [word.split("|") for word in full_command.split()]
        for index in range(max(map(len, alternatives))):
            words = [choices[index % len(choices)] for choices in alternatives]
            assert_command_parses(" ".join(words), monkeypatch)


@parametrize_examples("command name")
def test_command_name_exists(example, capsys):
    with pytest.raises(SystemExit) as exit_info:
        main([*example.text.split()[1:], "--help"])
    assert exit_info.value.code == 0
    assert example.text.removesuffix(" --help") in capsys.readouterr().out


@parametrize_examples("shell")
def test_shell_example_runs(example, run_command, stored_run):
    shutil.copytree(stored_run.path, "runs/mine")
    # The examples of --resume and `fedmt report` have to write these again.
    for name in ("result.json", "report.html"):
        Path("runs/mine", name).unlink()
    for command in map(apply_substitutions, example.command_lines):
        if is_covered_elsewhere(command):
            continue
        if command.startswith("sacrebleu "):
            scores = json.loads(run_program(command, stored_run.path))
            expected_scores = [stored_run.result.test.bleu, stored_run.result.test.chrf]
            assert [score["score"] for score in scores] == pytest.approx(expected_scores, abs=0.06)
            continue
        if command.startswith("optuna "):
            assert "MINIMIZE" in run_program(command, Path.cwd())
            continue
        earlier_runs = list_finished_runs()
        output = run_command(command)
        assert output.strip()
        match re.search(r"fedmt (\w+)", command)[1]:
            case "train":
                (result_file,) = list_finished_runs() - earlier_runs
                assert fedmt.open_run(result_file.parent).result.batches > 0
            case "translate":
                assert len(output.splitlines()) == 1
            case "report":
                assert Path(output.strip()).is_file()
            case "init":
                load_config("mine.yaml")
                write_yaml("mine.yaml", shrink_config(yaml.safe_load(output)))
            case "check" if "--print" in command:
                assert {len(line.split("\t")) for line in output.splitlines()} == {2}


@parametrize_examples("comparison")
def test_comparison_command_gives_a_valid_plan(example, tmp_path, monkeypatch):
    """With the real presets: planning validates every run's settings, and reads no corpus."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fedmt.comparison.runner.run_plan", raise_intercepted)
    for command in example.command_lines:
        with pytest.raises(CommandIntercepted):
            main(shlex.split(apply_substitutions(command))[1:])


def assert_comparison_finished():
    (table_file,) = Path("runs").glob("*/results.csv")
    row_count = len(table_file.read_text("utf-8").splitlines()) - 1
    assert row_count == len(list_finished_runs()) > 1  # with one seed, each run is a row
    assert table_file.with_name("report.html").is_file()


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        command
        for example in list_examples("comparison")
        if example.language == "sh"
        for command in example.command_lines
    ],
)
def test_comparison_command_runs(command, run_command):
    # A smaller budget leaves the later stages of `fedmeta` and `pooled-then-target` no round.
    run_command(f"{command} budget.batches=800 --seeds 1")
    assert_comparison_finished()


@parametrize_examples("comparison file")
def test_comparison_file_gives_a_valid_plan(example, tmp_path, monkeypatch):
    monkeypatch.setattr("fedmt.comparison.runner.run_plan", raise_intercepted)
    (tmp_path / "comparison.yaml").write_text(example.text, "utf-8")
    with pytest.raises(CommandIntercepted):
        fedmt.compare(tmp_path / "comparison.yaml", out=tmp_path / "out")


@pytest.mark.slow
@parametrize_examples("comparison file")
def test_comparison_file_runs(example, run_command):
    Path("comparison.yaml").write_text(apply_substitutions(example.text), "utf-8")
    run_command("fedmt compare comparison.yaml")
    assert_comparison_finished()


def write_config_example(example):
    """A fragment is completed from the stand-in for the preset `kirundi`."""
    write_yaml("example.yaml", build_preset_stand_in("kirundi") | yaml.safe_load(example.text))
    return load_config("example.yaml")


@parametrize_examples("config")
def test_config_example_passes_the_check(example, workspace):
    config = write_config_example(example)
    assert plan_stages(load_strategy(config), config)
    diagnostics = check("example.yaml")
    assert not diagnostics.errors
    assert diagnostics.clients.keys() == config.clients.keys()


@pytest.mark.slow
@parametrize_examples("config")
def test_config_example_trains(example, workspace):
    config = write_config_example(example)
    result = fedmt.train("example.yaml").result
    assert result.batches > 0
    assert result.weights.keys() == config.clients.keys()


def test_strategy_settings_table_is_valid():
    example_strategies = {
        "any": ["meritfed", "fedmeta"],
        "any with one stage": ["meritfed", "fedavg"],
        "any that ends on the target": ["reptile", "fedmeta", "pooled-then-target"],
        "the pooled baselines": ["pooled", "pooled-then-target"],
    }
    rows = extract_table_rows(ROOT / "docs/strategies.md", ["Strategy", "Purpose", "Setting"])
    assert rows
    for strategy_cell, _, setting_cell, *_ in rows:
        if strategy_cell:  # an empty cell repeats the one above
            names = re.findall(r"`(.*?)`", strategy_cell) or example_strategies[strategy_cell]
        for key, value in re.findall(r"`([\w.]+): (.*?)`", setting_cell):
            for name in names:
                config = load_config("kirundi", [f"strategy.name={name}", f"strategy.{key}={value}"])
                assert plan_stages(load_strategy(config), config), (name, key)


def test_deployment_commands_run(run_command):
    """Runs each documented command once, in an order that an operator could use."""
    commands = {command for example in list_examples("deployment") for command in example.command_lines}
    server = ServerDirectory(Path("federation/server"))
    placeholders = {"SERVER": str(server.path), "NAME": "newcomer", "CODE": "nyn", "DIR": "new-site"}

    def run_documented_command(pattern, expected_status=0):
        (command,) = (command for command in commands if re.search(pattern, command))
        commands.remove(command)
        return run_command(
            " ".join(placeholders.get(word, word) for word in command.split()), expected_status
        )

    run_documented_command("deploy create")
    assert {path.name for path in Path("federation/sites").iterdir()} == server.config.clients.keys()
    run_documented_command("deploy add .* --out")
    with chdir("new-site"):
        run_documented_command("deploy key")
        run_documented_command("deploy add .* --key")
        assert server.config.clients["newcomer"].language == "nyn"
        assert server.get_key_file("newcomer").read_bytes() == Path("site.pub").read_bytes()
        run_documented_command("deploy revoke")
        assert not server.get_key_file("newcomer").exists()
    with chdir(server.path):
        assert run_documented_command("deploy status", expected_status=1)  # the server is not running
    assert not commands


@parametrize_examples("site policy")
def test_site_policy_example_loads(example, run_command):
    run_command("fedmt deploy create mine.yaml --host localhost --out federation")
    site = SiteDirectory(Path("federation/sites/kin"))
    with site.settings_file.open("a", encoding="utf-8") as file:
        file.write(example.text)
    assert site.settings.privacy.model_dump() == yaml.safe_load(example.text)["privacy"]


@parametrize_examples("python")
def test_python_example_runs(example, workspace, capsys):
    exec(apply_substitutions(example.text), {})
    assert list_finished_runs()
    assert capsys.readouterr().out.strip()


@parametrize_examples("plug-in")
def test_plugin_example_is_the_file_that_a_shell_example_trains(example):
    assert example.text == PLUGIN_FILE.read_text("utf-8")
    assert any(f"strategy.name={PLUGIN_FILE.stem}:" in block.text for block in list_examples("shell"))


@parametrize_examples("flower strategy")
def test_flower_strategy_example_runs(example):
    # fedmt.flower disables Flower's telemetry, so it is imported before the example imports flwr.
    from fedmt.flower import ArrayRecord, Message, MetricRecord, RecordDict
    from fedmt.flower.patches import set_message_id, set_task_identity

    class StandInGrid:
        """Node 1 moves the model's weight towards the validation labels, and node 2 away from them."""

        def get_node_ids(self):
            return [1, 2]

        def push_messages(self, messages):
            self.replies = {}
            for index, message in enumerate(messages):
                set_message_id(message, str(index))
                self.replies[str(index)] = self.create_reply(message)
            return list(self.replies)

        def pull_messages(self, message_ids):
            return [self.replies[message_id] for message_id in message_ids]

        def create_reply(self, message):
            state_dict = message.content["arrays"].to_torch_state_dict()
            state_dict["weight"] += 0.1 if message.metadata.dst_node_id == 1 else -0.1
            content = {"arrays": ArrayRecord(state_dict), "metrics": MetricRecord({"num-examples": 1})}
            return Message(RecordDict(content), reply_to=message)

    set_task_identity()
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(model.weight)
    namespace = {
        "model": model,
        "loss": torch.nn.MSELoss(),
        "valid_inputs": torch.ones(4, 1),
        "valid_labels": torch.ones(4, 1),
        "grid": StandInGrid(),
    }
    exec(apply_substitutions(example.text), namespace)
    assert namespace["strategy"].weights[1] > namespace["strategy"].weights[2]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    broken_links = []
    for link in extract_relative_links(page):
        path, _, anchor = link.partition("#")
        linked_file = (page.parent / path).resolve() if path else page
        if not linked_file.exists() or (anchor and anchor not in extract_anchors(linked_file)):
            broken_links.append(link)
    assert not broken_links


def test_documented_image_tags_have_the_current_version():
    tags = re.findall(r"\bfedmt:(\d[\d.]*)", (ROOT / "docs/deployment.md").read_text("utf-8"))
    assert set(tags) == {fedmt.__version__}
