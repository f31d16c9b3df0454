"""Imports run one way, as docs/architecture.md draws them."""

import ast
import sys
from graphlib import TopologicalSorter

import pytest

import uplift_frames
from tests.trials import ROOT

PACKAGE = ROOT / "uplift_frames"
LAYERS = [
    *("_version", "_core", "_errors", "_files", "_progress", "_rules", "_study"),
    *("_backends", "_trial"),
    *("_ranking", "_inference", "_checks", "_run", "_rule", "_methods", "_plots", "_report"),
    *(
        "_expressions",
        "_binding",
        "_accessor",
        "datasets",
        "metrics",
        "__init__",
        "compat",
        "spark",
    ),
]
"""From the bottom up. Each may import itself and those before it."""
MODULES = {".".join(p.relative_to(PACKAGE).with_suffix("").parts): p for p in PACKAGE.rglob("*.py")}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_imports(module):
    """The modules of the package that this one imports, also inside its functions."""
    found = set()
    for library, *parts in (name.split(".") for name in imports(MODULES[module])):
        if library == "uplift_frames":
            names = (".".join(each) for each in (parts, parts[:-1]))
            found.add(next((name for name in names if name in MODULES), "__init__"))
    return found


def layer_of(module):
    return module.partition(".")[0]


def test_the_layers_are_exactly_those_in_the_package():
    assert set(map(layer_of, MODULES)) == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    modules = [module for module in MODULES if layer_of(module) == layer]
    assert modules
    used = {layer_of(other) for module in modules for other in own_imports(module)}
    assert used <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_no_imports_form_a_circle():
    graph = {module: own_imports(module) for module in MODULES}
    order = list(TopologicalSorter(graph).static_order())  # raises on a circle
    assert order.index("_core.tally") < order.index("_methods.at_k")


def test_the_core_imports_only_numpy_scipy_and_itself():
    core = [module for module in MODULES if layer_of(module) == "_core"]
    libraries = {layer_of(name) for module in core for name in imports(MODULES[module])}
    assert libraries - sys.stdlib_module_names == {"numpy", "scipy", "uplift_frames"}
    assert {layer_of(other) for module in core for other in own_imports(module)} == {"_core"}


@pytest.mark.parametrize("adapter", ["pandas", "polars", "spark"])
def test_adapters_do_not_import_each_other(adapter):
    assert not own_imports(f"_run.{adapter}") & {"_run.pandas", "_run.polars", "_run.spark"}


@pytest.mark.parametrize("unstable", ["collect_batches(", "QueryOptFlags", "pl.Int128"])
def test_what_polars_calls_unstable_is_used_once(unstable):
    sources = "".join(path.read_text(encoding="utf-8") for path in MODULES.values())
    assert sources.count(unstable) == 1


def test_no_statistical_layer_asks_which_backend_it_has():
    def asks(node):
        if isinstance(node, ast.Attribute):
            return node.attr in ("streamed", "few") and "rows" in ast.unparse(node.value)
        return isinstance(node, ast.Name) and node.id in ("PolarsBackend", "SparkBackend")

    layers = ("_trial", "_ranking", "_inference", "_checks", "_methods")
    sources = {
        m: p.read_text(encoding="utf-8") for m, p in MODULES.items() if layer_of(m) in layers
    }
    assert len(sources) > 10
    assert [m for m, text in sources.items() if any(map(asks, ast.walk(ast.parse(text))))] == []


def test_a_plain_call_stays_within_a_few_dozen_files():
    frame, entered = uplift_frames.datasets.make_campaign(2_000), set()
    sys.setprofile(lambda call, *_: entered.add(call.f_code.co_filename))
    try:
        frame.uplift.at_k(0.2)
    finally:
        sys.setprofile(None)
    assert 10 < sum(name.startswith(str(PACKAGE)) for name in entered) <= 42
