"""One suite for every frame: `adapter` is pandas, polars or lazy, and `any_adapter` adds Spark."""

import importlib.util
import os
import shutil
import socket
import sys
import warnings
from collections import defaultdict
from functools import partial

# Workers that each start a thread per core slow one another down. These are read on import.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("POLARS_MAX_THREADS", "1")

import matplotlib
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, settings

import uplift_frames

matplotlib.use("Agg")

LOCAL = ["pandas", "polars", "lazy"]
SPARK = [pytest.param(name, marks=pytest.mark.spark) for name in ("classic", "connect")]

# On small frames the time goes into planning and compiling, not into the rows.
SPARK_ECONOMIES = {
    "spark.driver.extraJavaOptions": (
        "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m "
        "-XX:+UseSerialGC -XX:MetaspaceSize=512m -Xms2g -Xmn1g"
    ),
    "spark.broadcast.compress": "false",
    "spark.buffer.pageSize": "1m",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.shuffle.compress": "false",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.optimizer.excludedRules": (
        "org.apache.spark.sql.catalyst.optimizer.ConvertToLocalRelation"
    ),
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.subexpressionElimination.enabled": "false",
    "spark.sql.ui.explainMode": "simple",
}
ADAPTERS = ("adapter", "any_adapter", "spark_adapter")
BOUND_TO_VERSIONS = ("backends", "ranking", "rules", "run")
BOUND_TO_VERSIONS += ("test_expressions.py", "test_input.py", "test_plots.py")
"""The folders and files that lean on pandas, polars or matplotlib, and not on formulas."""


def pytest_addoption(parser):
    parser.addoption("--every-case", action="store_true", help="leave out no case to save time")


def pytest_configure(config):
    settings.register_profile(
        "seeded",
        derandomize=True,
        deadline=None,
        database=None,
        max_examples=100 if config.getoption("--every-case") else 20,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


def parameters_of(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def shared_out(item):
    """The parameters whose values take turns."""
    names = [name for marker in item.iter_markers("in_turn") for name in marker.args]
    on_spark = item.get_closest_marker("spark") and item.get_closest_marker("either_client")
    return [*names, *ADAPTERS] if on_spark else names


def is_a_formula_on_spark(item):
    """Formulas know no backend, and `run/test_spark.py` holds every method to polars' numbers."""
    on_spark = item.get_closest_marker("spark") and "any_adapter" in parameters_of(item)
    return on_spark and item.path.parent.name in ("core", "checks", "inference", "methods")


def taking_turns(items):
    """Of the cases that differ only in those parameters, one is kept: the first, the second, ...

    The test's name says which begins, so tests of one case are shared out too.
    """
    alike = defaultdict(lambda: defaultdict(list))
    for item in items:
        turning = shared_out(item)
        others = tuple(id(v) for name, v in parameters_of(item).items() if name not in turning)
        alike[item.function, bool(turning)][others if turning else item].append(item)
    kept = {
        cases[(turn + len(function.__name__)) % len(cases)]
        for (function, _), groups in alike.items()
        for turn, cases in enumerate(groups.values())
    }
    return [item for item in items if item in kept]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("--every-case"):
        items[:] = taking_turns([item for item in items if not is_a_formula_on_spark(item)])
    for item in items:
        if item.get_closest_marker("spark"):
            # One worker, and so one JVM. xdist starts the largest group first.
            item.add_marker(pytest.mark.xdist_group("spark"))
        # pandas goes through polars, so on the lowest versions it stands for the other adapters.
        adapter = next((parameters_of(item)[n] for n in ADAPTERS if n in parameters_of(item)), None)
        place = {item.path.parent.name, item.path.name}
        repeats = "run" not in place and adapter in ("polars", "lazy")
        if repeats or (adapter != "pandas" and place.isdisjoint(BOUND_TO_VERSIONS)):
            item.add_marker(pytest.mark.any_version)


class Adapter:
    """Runs a method on its own kind of frame, and gives the result back as a polars table."""

    def __init__(self, name, session=None):
        self.name, self.session = name, session

    def frame(self, data):
        table = pl.DataFrame(data)
        if self.session is not None:
            from uplift_frames._backends.spark import to_spark

            return to_spark(table, self.session)
        if self.name == "pandas":
            return pd.DataFrame({column.name: column.to_numpy() for column in table})
        return table.lazy() if self.name == "lazy" else table

    def table(self, result):
        if self.session is not None:
            return pl.DataFrame(result.toArrow())
        if self.name == "pandas":
            return pl.from_pandas(result)
        return result.collect() if self.name == "lazy" else result

    def run(self, method, data, *arguments, **keywords):
        frame = self.frame(data)
        result = getattr(frame.uplift, method)(*arguments, **keywords)
        assert type(result) is type(frame)
        return self.table(result)

    def __getattr__(self, method):
        if method not in uplift_frames.__all__:
            raise AttributeError(method)
        return partial(self.run, method)


@pytest.fixture(params=LOCAL)
def adapter(request):
    return Adapter(request.param)


@pytest.fixture(params=[*LOCAL, *SPARK])
def any_adapter(request, monkeypatch):
    return make_adapter(request, monkeypatch)


@pytest.fixture(params=SPARK)
def spark_adapter(request, monkeypatch):
    return make_adapter(request, monkeypatch)


@pytest.fixture
def eager():
    return Adapter("polars")


def make_adapter(request, monkeypatch):
    if request.param in LOCAL:
        return Adapter(request.param)
    sessions = request.getfixturevalue("spark_sessions")
    if request.param == "connect":
        monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    return Adapter(request.param, sessions[request.param])


@pytest.fixture(scope="session")
def spark_sessions():
    """One local JVM, used directly and through its own Connect server on the loopback address."""
    if not (importlib.util.find_spec("pyspark") and shutil.which("java")):
        stop = pytest.fail if os.environ.get("REQUIRE_SPARK") else pytest.skip
        stop("needs pyspark and Java")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pyspark's own, on import
        from pyspark.sql import SparkSession
        from pyspark.sql.connect.session import SparkSession as ConnectSession

        import uplift_frames.spark  # noqa: F401

        options = SPARK_ECONOMIES | {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": "2g",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": str(port),
        }
        classic = SparkSession.builder.master("local[1]").config(map=options).getOrCreate()
        classic.sparkContext.setLogLevel("ERROR")
        connect = ConnectSession(f"sc://127.0.0.1:{port}")
    yield {"classic": classic, "connect": connect}
    connect.stop()
    classic.stop()


@pytest.fixture
def quiet():
    """For tests of numbers on frames so small that they rightly draw warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", uplift_frames.UpliftWarning)
        yield
