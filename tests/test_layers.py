"""The import rules of docs/architecture.md. They include imports in functions and under TYPE_CHECKING."""

import ast
from graphlib import TopologicalSorter

import pytest
from support import ROOT

# A package may import those on its own line and above.
LAYERS = [
    {"errors", "core", "configs"},
    {"config"},
    {"compute", "corpus", "storage"},
    {"tokenization", "strategies", "observer"},
    {"models", "protocol"},
    {"inference", "flower"},
    {"clients", "server"},
    {"comparison", "deployment", "exporting"},
    {"reporting", "serving"},
    {"api", "check"},
    {"cli", "__init__", "__main__"},
]
LEVELS = {package: level for level, packages in enumerate(LAYERS) for package in packages}


def read_imports(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def get_module_name(file):
    parts = file.relative_to(ROOT).with_suffix("").parts
    return ".".join(("fedmt", *parts[parts[0] == "fedmt" :]))


def get_package(module):
    return module.split(".")[1]


def resolve_module(name):
    """The module that an imported name is, or is defined in."""
    parent = name.rpartition(".")[0]
    return next(
        module for module in (name, f"{name}.__init__", parent, f"{parent}.__init__") if module in IMPORTS
    )


IMPORTS = {
    get_module_name(file): set(read_imports(file))
    for directory in ("fedmt", "strategies", "clients", "server")
    for file in (ROOT / directory).rglob("*.py")
}
DEPENDENCIES = {
    module: {resolve_module(name) for name in names if name.startswith("fedmt.")}
    for module, names in IMPORTS.items()
}
EDGES = [(module, dependency) for module in DEPENDENCIES for dependency in DEPENDENCIES[module]]


def test_no_package_imports_a_higher_layer():
    assert len(EDGES) > 300
    assert [edge for edge in EDGES if LEVELS[get_package(edge[1])] > LEVELS[get_package(edge[0])]] == []


def test_the_server_and_the_clients_do_not_import_each_other():
    assert [edge for edge in EDGES if set(map(get_package, edge)) == {"clients", "server"}] == []


def test_there_is_no_import_cycle_between_modules_or_packages():
    packages = {package: set() for package in LEVELS}
    for importer, imported in (map(get_package, edge) for edge in EDGES):
        packages[importer] |= {imported} - {importer}
    assert len(list(TopologicalSorter(DEPENDENCIES).static_order())) == len(IMPORTS)
    assert len(list(TopologicalSorter(packages).static_order())) == len(LEVELS)


@pytest.mark.parametrize(
    ("library", "allowed_prefix"),
    [("flwr", "fedmt.flower."), ("ray", "fedmt.server.executors.ray."), ("unittest", "-")],
)
def test_a_library_is_imported_only_by_its_adapter(library, allowed_prefix):
    importers = [
        module for module, names in IMPORTS.items() if library in {name.split(".")[0] for name in names}
    ]
    assert [module for module in importers if not module.startswith(allowed_prefix)] == []


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("core", ("torch",)),
        ("config", ("torch",)),
        ("protocol", ("fedmt.flower",)),
        ("strategies", ("os", "pathlib", "fedmt.core.filesystem", "fedmt.storage", "fedmt.corpus")),
    ],
)
def test_a_package_avoids_what_its_job_excludes(package, forbidden):
    names = {name for module in IMPORTS if get_package(module) == package for name in IMPORTS[module]}
    assert (
        names
        and [name for name in names if f"{name}.".startswith(tuple(f"{item}." for item in forbidden))] == []
    )


@pytest.mark.parametrize("directory", ["fedmt", "server"])
def test_at_most_eight_modules_are_outside_the_subpackages(directory):
    assert len(list((ROOT / directory).glob("*.py"))) <= 8
