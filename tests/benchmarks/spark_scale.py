"""Time, passes and bytes shuffled on Spark, with a 1 GB driver.

python -m tests.benchmarks.spark_scale
python -m tests.benchmarks.spark_scale --rows 5000000 --master "local-cluster[2,1,1024]"
"""

import argparse
import json
import os
import sys
import tempfile
import time
from urllib.request import ProxyHandler, build_opener

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

import uplift_frames.spark  # noqa: F401
from tests.benchmarks.measuring import print_header, print_row, resident_megabytes, timed

CALLS = {
    "`qini()`": lambda trial: trial.qini(),
    "`at_k(0.2)`": lambda trial: trial.at_k(0.2),
    "`curve(points=100)`": lambda trial: trial.curve(points=100),
    "`cutoff(...)`": lambda trial: trial.cutoff(value=40, cost=1),
    "`compare()` of two models": lambda trial: trial.compare(score=["score", "other"]),
    "`qini()` by 10 segments, `resolution=4096`": lambda trial: trial.qini(
        by="few", resolution=4096
    ),
    "`qini()` by 100 segments, `resolution=4096`": lambda trial: trial.qini(
        by="many", resolution=4096
    ),
}


def write_trial(spark, rows, path):
    frame = spark.range(rows, numPartitions=8).select(
        sql.randn(1).alias("score"),
        (sql.rand(100) < 0.5).cast("int").alias("treatment"),
        (sql.col("id") % 10).alias("few"),
        (sql.col("id") % 100).alias("many"),
    )
    chance = 0.1 + 0.05 * sql.col("treatment") * (sql.col("score") > 0).cast("int")
    outcome, other = (sql.rand(200) < chance).cast("int"), sql.col("score") + sql.randn(300)
    frame.withColumns({"outcome": outcome, "other": other}).write.parquet(path)


def totals(spark):
    """Rows read and bytes shuffled so far, from this session's own status page."""
    time.sleep(2)  # the page lags the jobs
    context = spark.sparkContext
    port = context.uiWebUrl.rpartition(":")[2]
    url = f"http://127.0.0.1:{port}/api/v1/applications/{context.applicationId}/stages"
    with build_opener(ProxyHandler({})).open(url) as page:
        stages = json.load(page)
    return [sum(stage[name] for stage in stages) for name in ("inputRecords", "shuffleWriteBytes")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--master", default="local[2]")
    options = parser.parse_args()
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.driver.memory": "1g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.showConsoleProgress": "false",
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        SparkSession.builder.master(options.master).config(map=settings).getOrCreate() as spark,
    ):
        spark.sparkContext.setLogLevel("ERROR")
        write_trial(spark, options.rows, f"{folder}/trial")
        frame = spark.read.parquet(f"{folder}/trial")
        print_header("Work", "Seconds", "Passes", "Shuffled, MB")
        for name, call in CALLS.items():
            before = totals(spark)
            seconds, _ = timed(lambda call=call: call(frame.uplift).collect())
            read, shuffled = (new - old for new, old in zip(totals(spark), before, strict=True))
            print_row(
                name, f"{seconds:.0f}", f"{read / options.rows:.0f}", f"{shuffled / 2**20:.1f}"
            )
        print(f"\n{frame.rdd.getNumPartitions()} input partitions.")
        print(f"Peak of the Python process: {resident_megabytes('VmHWM'):,.0f} MB.")


if __name__ == "__main__":
    main()
