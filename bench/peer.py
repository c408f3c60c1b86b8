"""Runs one job on Polars, chDB or Spark several times, and prints the seconds of each run and the peak
memory. The engine "digest" prints some aggregates of a Delta table instead."""

import json
import os
import resource
import shutil
import sys
import time
from pathlib import Path

job = json.loads(sys.argv[1])
IN, out, extension = job["In"], Path(job["Out"]), job["Extension"]


def finish(answer):
    print(json.dumps(answer), flush=True)
    os._exit(0)  # deltalake may abort while Python shuts down


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def write_polars(frame, directory):
    path = directory / ("part" + extension)
    if job["PartitionBy"]:
        path = pl.PartitionBy(directory, key=job["PartitionBy"], include_key=False)
    options = {"mkdir": True, "lazy": True}
    if extension == ".jsonl":
        return frame.sink_ndjson(path, **options)
    if extension == ".parquet":
        return frame.sink_parquet(path, compression="snappy", **options)
    if extension == ".txt":
        return frame.sink_csv(path, include_header=False, quote_style="never", **options)
    return frame.sink_csv(path, compression="zstd" if extension.endswith(".zst") else "uncompressed", **options)


if job["Engine"] == "digest":
    import polars as pl
    from deltalake import DeltaTable, QueryBuilder

    sums = QueryBuilder().register("t", DeltaTable(str(out / "0"))).execute(f"select count(*), {job['Code']} from t")
    finish({"Digest": str(pl.DataFrame(sums.read_all()).row(0))})

elif job["Engine"] == "polars":
    import polars as pl

    c = pl.col
    if extension == ".delta":
        import deltalake  # noqa: F401, so that its import is not timed

    def run():
        frame = eval(job["Code"])
        if extension == ".delta":
            frame.sink_delta(str(out / "0"))
        else:
            pl.collect_all([write_polars(frame, out / str(i)) for i in range(job["Outputs"])], engine="streaming")

elif job["Engine"] == "chdb":
    from chdb import session

    clickhouse = session.Session()
    clickhouse.query(
        "SET output_format_parquet_compression_method = 'snappy', output_format_json_quote_64bit_integers = 0, "
        "date_time_input_format = 'best_effort', date_time_output_format = 'iso', session_timezone = 'UTC'"
    )

    def run():
        kind = {".jsonl": "JSONEachRow", ".parquet": "Parquet", ".txt": "LineAsString"}.get(extension, "CSVWithNames")
        out.mkdir(parents=True)
        clickhouse.query(f"INSERT INTO FUNCTION file('{out}/part{extension}', {kind}) {job['Code']}")

else:
    from pyspark.sql import SparkSession, functions as F

    settings = {"spark.driver.bindAddress": "127.0.0.1", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false", "spark.driver.memory": "2g"}
    if extension == ".delta":
        settings |= {
            "spark.databricks.delta.snapshotPartitions": "1",
            "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
            "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        }
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    schema = spark.read.json(IN, samplingRatio=0.001).schema if "schema(schema)" in job["Code"] else None
    IN = str(Path(IN).parent)

    def run():
        kind = {".csv": "csv", ".jsonl": "json", ".txt": "text", ".delta": "delta"}[extension]
        eval(job["Code"]).write.option("header", True).format(kind).save(str(out / "0"))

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
