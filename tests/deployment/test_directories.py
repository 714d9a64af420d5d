"""The directories that `fedmt deploy create`, `key`, `add` and `revoke` write."""

import shutil
import zipfile

import openpyxl
import pytest
from support import TINY, write_config

from fedmt.cli.main import main
from fedmt.corpus.demo import generate_demo_pairs
from fedmt.corpus.held_out import read_evaluation_set
from fedmt.deployment.directories import ServerDirectory, SiteDirectory


def run_deploy(*arguments):
    return main(["deploy", *map(str, arguments)])


@pytest.fixture
def deployment(tmp_path):
    assert (
        run_deploy("create", write_config(tmp_path), "--out", tmp_path / "deployment", "--host", "192.0.2.1")
        == 0
    )
    return tmp_path / "deployment"


def test_each_directory_contains_only_its_corpus_and_private_key(deployment):
    def find_directories_containing(text):
        return {
            file.relative_to(deployment).parts[:2]
            for file in deployment.rglob("*")
            if file.is_file() and text in file.read_text()
        }

    assert find_directories_containing(generate_demo_pairs("cousin")[0][0]) == {("sites", "cousin")}
    private_key_files = [
        file for file in deployment.rglob("*") if file.is_file() and "PRIVATE KEY" in file.read_text()
    ]
    assert (
        len({file.read_text() for file in private_key_files})
        == len({file.parent for file in private_key_files})
        == len(private_key_files)
        == 4
    )
    assert {file.stat().st_mode & 0o777 for file in private_key_files} == {0o600}
    assert not find_directories_containing(str(deployment.parent))
    config = ServerDirectory(deployment / "server").config
    assert (config.transfer, config.strategy["rounds"], config.budget.batches) == ("int3", 500, 90)


def write_shared_corpus(directory, layout, pairs):
    """One file with the pairs of several owners. Returns each owner's corpus settings."""
    if layout == "sheets":
        workbook = openpyxl.Workbook()
        for name, rows in pairs.items():
            sheet = workbook.create_sheet(name)
            for row in [("qaa", "eng"), *rows]:
                sheet.append(row)
        workbook.save(directory / "all.xlsx")
        return {name: {"files": "all.xlsx", "sheet": name} for name in pairs}
    if layout == "columns":
        rows = [[f"{name} {side}" for name in pairs for side in "ab"]]
        rows += [[side for pair in row for side in pair] for row in zip(*pairs.values(), strict=True)]
        settings = {name: {"columns": [f"{name} a", f"{name} b"]} for name in pairs}
    else:
        rows = [("qaa", "eng", "owner"), *((*pair, name) for name in pairs for pair in pairs[name])]
        settings = {name: {"exclude": {"owner": sorted(pairs.keys() - {name})}} for name in pairs}
    with zipfile.ZipFile(directory / "all.zip", "w") as archive:
        archive.writestr("all.tsv", "".join("\t".join(row) + "\n" for row in rows))
    return {name: {"files": "all.zip"} | settings[name] for name in pairs}


@pytest.mark.parametrize("layout", ["sheets", "columns", "exclude"])
def test_a_site_gets_only_its_own_rows_of_a_shared_file(layout, tmp_path):
    pairs = {
        name: generate_demo_pairs("target")[40 * index :][:40]
        for index, name in enumerate(("qaa", "parish", "test"))
    }
    corpora = write_shared_corpus(tmp_path, layout, pairs)
    clients = {name: corpora[name] | {"language": "qaa"} for name in ("qaa", "parish")}
    config_file = write_config(tmp_path, clients=clients, test=corpora["test"])
    assert run_deploy("create", config_file, "--out", tmp_path / "deployment", "--host", "localhost") == 0

    for name in clients:
        site = SiteDirectory(tmp_path / "deployment/sites" / name)
        assert (
            list(read_evaluation_set(site.settings.corpus.resolve_paths(site.path), "qaa", "eng"))
            == pairs[name]
        )
        files = [file for file in site.path.rglob("*") if file.is_file()]
        assert not any(map(zipfile.is_zipfile, files))
        content = "".join(file.read_text() for file in files)
        assert not [pair for owner in pairs.keys() - {name} for pair in pairs[owner] if pair[0] in content]


def test_a_corpus_that_is_not_on_this_machine_keeps_its_settings(tmp_path, capsys):
    corpus_settings = {
        "language": "qac",
        "max_pairs": 9,
        "files": ["demo:cousin", {"files": "remote.xlsx", "sheet": "A"}],
    }
    config_file = write_config(tmp_path, clients=TINY["clients"] | {"cousin": corpus_settings})
    assert run_deploy("create", config_file, "--out", tmp_path / "deployment", "--host", "localhost") == 0
    corpus = SiteDirectory(tmp_path / "deployment/sites/cousin").settings.corpus
    assert [(part.files, part.sheet) for part in corpus.iterate_parts()] == [
        (("corpus/pairs-1.jsonl",), None),
        (("./corpus/remote.xlsx",), "A"),
    ]
    assert corpus.max_pairs == 9 and "sites/cousin/corpus/remote.xlsx" in capsys.readouterr().err


def test_a_deployment_is_never_overwritten(deployment, tmp_path, capsys):
    private_key = (deployment / "server/server.key").read_bytes()
    arguments = ["create", tmp_path / "tiny.yaml", "--out", deployment, "--host", "example.org"]
    assert [
        run_deploy(*arguments),
        run_deploy(*arguments, "--once"),
        run_deploy("key", deployment / "sites/cousin"),
    ] == [1, 0, 1]
    assert (deployment / "server/server.key").read_bytes() == private_key
    assert (
        run_deploy(*arguments[:3], tmp_path / "other", "--host", "a b {") == 1
        and "host" in capsys.readouterr().err
    )


def test_a_site_can_be_added_with_a_locally_generated_key_and_revoked(deployment, tmp_path, tiny_run, capsys):
    server, site = ServerDirectory(deployment / "server"), SiteDirectory(tmp_path / "new")
    shutil.copytree(tiny_run.path, server.run.path)
    assert run_deploy("add", server.path, "parish", "--language", "qab", "--out", site.path) == 0
    assert run_deploy("join", site.path) == 1 and "has no key yet" in capsys.readouterr().err
    assert run_deploy("key", site.path) == 0
    assert run_deploy("add", server.path, "parish", "--key", site.private_key_file) == 1
    assert run_deploy("add", server.path, "cousin", "--key", site.public_key_file) == 0
    assert run_deploy("add", server.path, "parish", "--key", site.public_key_file) == 1
    assert run_deploy("revoke", server.path, "cousin") == 0
    assert run_deploy("add", server.path, "parish", "--key", site.public_key_file) == 0
    assert server.config.clients["parish"].language == site.settings.corpus.language == "qab"
    assert server.run.path.name == "2"
    capsys.readouterr()
    assert run_deploy("status", server.path) == 1
    assert "cousin: has no key\n" in (output := capsys.readouterr().out) and "parish: not connected" in output
    assert (
        run_deploy("revoke", server.path, "cousin", "--drop") == 0 and "cousin" not in server.config.clients
    )
