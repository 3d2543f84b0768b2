"""The public API is what docs/reference.md lists, and the modules behind it import in one direction."""

import ast
import inspect
import re
from graphlib import CycleError, TopologicalSorter
from importlib import import_module
from importlib.util import resolve_name

import grimp
import pytest

import telemetry_core
from support import ROOT


def read_reference():
    """Each section is headed by a module, and each of its rows starts with a name."""
    _, *parts = re.split(r"^## `(.+)`$", (ROOT / "docs/reference.md").read_text(), flags=re.M)
    rows = (re.findall(r"^\| `(\w+)` \| \S", section, re.M) for section in parts[1::2])
    return dict(zip(parts[::2], rows, strict=True))


PUBLIC = read_reference()


@pytest.fixture(scope="module")
def graph():
    """Every import, including those inside functions and under TYPE_CHECKING."""
    graph = grimp.build_graph("telemetry_core", "telemetry_plugins", cache_dir=None)
    for node in ast.walk(ast.parse(inspect.getsource(telemetry_core.configure))):
        if isinstance(node, ast.ImportFrom):  # the facade loads the pipeline, which logs through the facade
            imported = resolve_name("." * node.level + (node.module or ""), "telemetry_core")
            graph.remove_import(importer="telemetry_core", imported=imported)
    return graph


@pytest.mark.parametrize("module", PUBLIC)
def test_a_module_exports_what_the_reference_lists(module):
    assert sorted(import_module(module).__all__) == sorted(PUBLIC[module])


@pytest.mark.parametrize("module", PUBLIC)
def test_a_module_and_its_classes_and_functions_have_docstrings(module):
    loaded = import_module(module)
    exported = {name: getattr(loaded, name) for name in loaded.__all__}
    defined = {name: it for name, it in exported.items() if inspect.isclass(it) or inspect.isfunction(it)}
    assert [name for name, it in {module: loaded, **defined}.items() if not has_docstring(it)] == []


def has_docstring(it):
    """A named tuple that has none is given its signature instead."""
    return bool(it.__doc__) and not it.__doc__.startswith(f"{it.__name__}(")


def test_every_other_module_is_marked_private(graph):
    unlisted = graph.find_descendants("telemetry_core") - PUBLIC.keys()
    assert sorted(module for module in unlisted if "._" not in module) == []


def test_the_built_in_plugins_reach_private_names_only_through_their_support_module():
    private = [
        f"{file.relative_to(ROOT)}: {module} {name or ''}"
        for file in sorted((ROOT / "plugins").rglob("*.py"))
        for module, name in imports_in(file)
        if module.partition(".")[0] == "telemetry_core" and not is_public(module, name)
        if file.name not in ("_support.py", "bytecode.py")
    ]
    assert private == []


def imports_in(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ((node.module, alias.name) for alias in node.names)


def is_public(module, name):
    if name is None:
        return module in PUBLIC
    return name in PUBLIC.get(module, ()) or f"{module}.{name}" in PUBLIC


def test_no_modules_import_in_a_circle(graph):
    assert find_circle(graph, lambda module: module) is None


def test_no_sub_packages_import_in_a_circle(graph):
    assert find_circle(graph, lambda module: ".".join(module.split(".")[:2])) is None


def find_circle(graph, group_of):
    """A chain of groups in which each imports the next, and the last is the first."""
    sorter = TopologicalSorter()
    for module in sorted(graph.modules):
        importers = {group_of(importer) for importer in graph.find_modules_that_directly_import(module)}
        sorter.add(group_of(module), *sorted(importers - {group_of(module)}))
    try:
        sorter.prepare()
    except CycleError as error:
        return " -> ".join(error.args[1])
    return None
