"""Serves the requests of engine.go, one JSON object on each line."""

import io
import json
import os
import shutil
import sys
import traceback

import pyarrow as pa
import pyarrow.json


def plain(value):
    if isinstance(value, bytes):
        return value.hex()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def lines(table):
    rows = table.to_pylist(maps_as_pydicts="strict")
    return [json.dumps(row, default=plain, separators=(",", ":"), ensure_ascii=False) for row in rows]


def arrow(rows):
    return pyarrow.json.read_json(io.BytesIO("\n".join(rows).encode()))


class Engine:
    def __init__(self, request):
        self.name, self.url, self.warehouse = request["Name"], request["Catalog"], request["Warehouse"]
        self.env = dict(variable.split("=", 1) for variable in request["Env"] or [])

    def append(self, rows):
        for _ in range(100):
            try:
                return self.write(arrow(rows))
            except Exception as error:
                if "CommitFailed" not in repr(error) + str(error):
                    raise
        raise RuntimeError("too many conflicts")

    def iceberg_options(self):
        options = {"type": "rest", "uri": self.url}
        if self.warehouse:
            options["warehouse"] = self.warehouse
        if self.env:
            options["s3.endpoint"] = self.env["AWS_ENDPOINT_URL"]
            options["s3.region"] = options["client.region"] = self.env["AWS_REGION"]
            options["s3.access-key-id"] = self.env["AWS_ACCESS_KEY_ID"]
            options["s3.secret-access-key"] = self.env["AWS_SECRET_ACCESS_KEY"]
            options["s3.path-style-access"] = "true"
        return options


class Deltalake(Engine):
    def __init__(self, request):
        super().__init__(request)
        import deltalake

        self.module = deltalake
        keys = ("AWS_ENDPOINT_URL", "AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
        self.options = {key: self.env[key] for key in keys} | {"AWS_ALLOW_HTTP": "true"} if self.env else None

    def table(self):
        return self.module.DeltaTable(self.name, storage_options=self.options)

    def read(self, columns):
        selected = ", ".join(f'"{column}"' for column in columns) if columns else "*"
        return pa.table(self.module.QueryBuilder().register("t", self.table()).execute(f"select {selected} from t").read_all())

    def write(self, data, mode="append", **options):
        self.module.write_deltalake(self.name, data, mode=mode, storage_options=self.options, **options)


class PyIceberg(Engine):
    def __init__(self, request):
        super().__init__(request)
        from pyiceberg import catalog

        self.catalog = catalog.load_catalog("test", **self.iceberg_options())

    def table(self):
        return self.catalog.load_table(self.name)

    def read(self, columns):
        data = self.table().scan(selected_fields=tuple(columns or ["*"])).to_arrow()
        return data.select(columns) if columns else data

    def write(self, data):
        if not self.catalog.table_exists(self.name):
            self.catalog.create_namespace_if_not_exists(self.name.rpartition(".")[0])
            self.catalog.create_table(self.name, data.schema)
        self.table().append(data)


class Spark(Engine):
    def __init__(self, request):
        super().__init__(request)
        from pyspark.sql import SparkSession

        self.spark = SparkSession.builder.master("local[1]").config(map={
            "spark.ui.enabled": "false",
            "spark.sql.shuffle.partitions": "1",
            "spark.databricks.delta.snapshotPartitions": "1",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension,"
            "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
            "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        }).getOrCreate()
        if not self.url:
            self.path, self.name = self.name, f"delta.`{self.name}`"
            return
        self.catalog = "rest" + self.url.rpartition(":")[2]
        self.name, key = f"{self.catalog}.{self.name}", "spark.sql.catalog." + self.catalog
        self.spark.conf.set(key, "org.apache.iceberg.spark.SparkCatalog")
        for option, value in (self.iceberg_options() | {"cache-enabled": "false"}).items():
            self.spark.conf.set(f"{key}.{option}", value)

    def table(self):
        return self.spark.table(self.name)

    def read(self, columns):
        return self.table().select(*[f"`{column}`" for column in columns or []] or "*").toArrow()

    def write(self, data):
        frame = self.spark.createDataFrame(data).coalesce(1)
        if self.url:
            frame.writeTo(self.name).append()
        else:
            frame.write.format("delta").mode("append").save(self.path)


def scope(request):
    """Returns the names that a request's code may use."""
    engine = (Spark if sys.argv[1] == "spark" else PyIceberg if request["Catalog"] else Deltalake)(request)
    return {
        "engine": engine, "name": engine.name, "table": engine.table, "append": engine.append,
        "rows": lambda columns=None: lines(engine.read(columns)),
        "pa": pa, "arrow": arrow, "lines": lines, "null": None, "result": [],
    }


# What the engines print must not get among the replies.
replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for line in sys.stdin:
    request = json.loads(line)
    try:
        names = scope(request)
        exec(request["Code"], names)
        reply = {"Result": [str(item) for item in names["result"]]}
    except Exception:
        reply = {"Error": traceback.format_exc()[:6000]}
    print(json.dumps(reply), file=replies, flush=True)
shutil.rmtree(sys.argv[2], ignore_errors=True)
os._exit(0)  # deltalake may abort while Python shuts down
