"""Loads files into a new Delta table with Polars or Spark several times, and prints the seconds of each
run and the peak memory. The engine "digest" prints some aggregates of the table instead."""

import json
import os
import resource
import shutil
import sys
import time
from pathlib import Path

job = json.loads(sys.argv[1])
IN, out = job["In"], job["Out"]


def finish(answer):
    print(json.dumps(answer), flush=True)
    os._exit(0)  # deltalake may abort while Python shuts down


if job["Engine"] == "digest":
    import polars as pl
    from deltalake import DeltaTable, QueryBuilder

    sums = QueryBuilder().register("t", DeltaTable(out)).execute(f"select count(*), {job['Code']} from t")
    finish(str(pl.DataFrame(sums.read_all()).row(0)))

elif job["Engine"] == "polars":
    import deltalake  # noqa: F401, so that its import is not timed
    import polars as pl

    def run():
        eval(job["Code"]).sink_delta(out)

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

else:
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.master("local[*]").config(map={
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.driver.memory": "2g",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    }).getOrCreate()
    schema = spark.read.json(IN, samplingRatio=0.001).schema if IN.endswith(".jsonl") else None

    def run():
        eval(job["Code"]).write.format("delta").save(out)

    def peak():
        status = Path(f"/proc/{spark.sparkContext._gateway.proc.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0])


seconds = []
for _ in range(job["Runs"]):
    shutil.rmtree(out, ignore_errors=True)
    start = time.perf_counter()
    run()
    seconds.append(time.perf_counter() - start)
    if len(seconds) > 1 and sum(seconds) > job["EnoughSeconds"]:
        break
finish({"Seconds": seconds, "PeakKiB": peak()})
