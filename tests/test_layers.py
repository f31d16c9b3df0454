"""Imports run one way, as docs/architecture.md draws them."""

import ast
from graphlib import TopologicalSorter

import pytest

from tests.trials import ROOT

PACKAGE = ROOT / "uplift_frames"
BELOW = "_errors _files _core _rules _request _engines _trial _ranking _run _hosts"
ALLOWED = {layer: set(BELOW.split()[: place + 1]) for place, layer in enumerate(BELOW.split())}
ALLOWED |= {"_plots": {"_errors", "_plots"}}
ALLOWED |= {"_report": {"_errors", "_files", "_rules", "_plots", "_report"}}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", ALLOWED)
def test_a_layer_imports_only_those_below_it(layer):
    names = [name for path in PACKAGE.glob(f"{layer}/**/*.py") for name in imports(path)]
    used = {name.split(".")[1] for name in names if name.startswith("uplift_frames.")}
    assert used <= ALLOWED[layer]


@pytest.mark.parametrize("host", ["pandas", "polars", "spark"])
def test_hosts_do_not_import_each_other(host):
    own = [n for n in imports(PACKAGE / "_hosts" / f"{host}.py") if "._hosts." in n]
    assert not {name.split(".")[2] for name in own} & {"pandas", "polars", "spark"}


def test_the_modules_of_compat_import_each_other_in_no_circle():
    inside = "uplift_frames.compat."
    graph = {
        path.stem: {name.split(".")[2] for name in imports(path) if name.startswith(inside)}
        for path in PACKAGE.glob("compat/*.py")
    }
    order = list(TopologicalSorter(graph).static_order())  # raises on a circle
    assert order.index("_sklift_scorer") < order.index("sklift")


@pytest.mark.parametrize("unstable", ["collect_batches(", "QueryOptFlags", "pl.Int128"])
def test_what_polars_calls_unstable_is_used_once(unstable):
    sources = "".join(path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    assert sources.count(unstable) == 1


def test_no_layer_above_the_engines_asks_which_engine_it_has():
    def asks(node):
        if isinstance(node, ast.Attribute):
            return node.attr in ("remote", "streamed", "few") and "rows" in ast.unparse(node.value)
        return isinstance(node, ast.Name) and node.id in ("PolarsRows", "SparkRows")

    paths = [
        path for layer in ("_trial", "_ranking", "_run") for path in PACKAGE.glob(f"{layer}/*.py")
    ]
    trees = {path.name: ast.parse(path.read_text(encoding="utf-8")) for path in paths}
    assert len(trees) > 10
    assert [name for name, tree in trees.items() if any(map(asks, ast.walk(tree)))] == []
