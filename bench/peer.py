"""Runs one job on Polars or Spark several times, and prints the seconds of each run and the peak memory."""

import json
import resource
import shutil
import sys
import time
from pathlib import Path

job = json.loads(sys.argv[1])
IN, out, extension = job["In"], Path(job["Out"]), job["Extension"]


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


if job["Engine"] == "polars":
    import polars as pl

    c = pl.col

    def run():
        frame = eval(job["Code"])
        pl.collect_all([write_polars(frame, out / str(i)) for i in range(job["Outputs"])], engine="streaming")

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

else:
    from pyspark.sql import SparkSession, functions as F

    spark = (
        SparkSession.builder.master("local[*]")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.driver.memory", "2g")
        .getOrCreate()
    )
    IN = str(Path(IN).parent)

    def run():
        kind = {".csv": "csv", ".jsonl": "json", ".txt": "text"}[extension]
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
print(json.dumps({"Seconds": seconds, "PeakKiB": peak()}))
