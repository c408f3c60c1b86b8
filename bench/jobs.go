package main

import (
	"cmp"
	"slices"
)

// A job is one task, written out for each engine. IN stands for the input files.
// An engine whose code is empty does not run the job.
type job struct {
	name, data string
	// target is the goal for the fastest peer's time divided by streamer's. It is 0 for a job
	// whose ratio is only reported, such as one whose speed depends on a third-party library.
	target float64

	flags              []string
	sql, polars, spark string
	// chdb is needed only if clickHouseSQL cannot translate sql.
	chdb string
	// task names the job in bench/library, and argument is passed to it as -with.
	task, argument string
	// output is the extension of the output files. The default is .csv.
	output string
	// compared lists, in SQL, the columns by which outputs are compared. The default is all, as text.
	compared string
	// approximate lists further columns, whose last digits may differ.
	approximate []string

	s3, stdin bool
	// inMemory puts the output on a RAM disk.
	inMemory bool
	// outputs is how many copies are written.
	outputs     int
	partitionBy string
}

const (
	sqlCSV    = "read_csv('IN')"
	sqlLines  = `read_csv('IN', columns={'line': 'VARCHAR'}, delim=E'\x01', quote='', escape='', header=false, auto_detect=false)`
	sparkCSV  = `spark.read.csv(IN, header=True, escape='"', schema="id long, ts string, customer string, status string, category string, qty int, price decimal(9,2), note string")`
	polarsCSV = "pl.scan_csv(IN)"
)

// money rounds a column to cents, since engines differ in the last digits of a sum.
func money(column string) string { return "round(" + column + "::DOUBLE, 2)" }

// named returns the job with a name, a dataset and a target.
func (j job) named(name, data string, target float64) job {
	j.name, j.data, j.target = name, data, target
	return j
}

// withoutSpark is like named, but leaves Spark out, because its runs take long.
func (j job) withoutSpark(name, data string, target float64) job {
	j.spark = ""
	return j.named(name, data, target)
}

// with returns a changed copy of the job.
func (j job) with(change func(*job)) job {
	change(&j)
	return j
}

func (j job) extension() string { return cmp.Or(j.output, ".csv") }

func contains(text string) job {
	return job{
		flags: []string{"--where", `line contains "` + text + `"`}, output: ".txt",
		task: "contains", argument: text,
		sql:    "FROM " + sqlLines + " WHERE contains(line, '" + text + "')",
		polars: `pl.scan_lines(IN).filter(c("line").str.contains("` + text + `", literal=True))`,
		spark:  `spark.read.text(IN).filter(F.col("value").contains("` + text + `"))`,
	}
}

var (
	filter = job{
		flags:    []string{"--where", `status == "COMPLETE" and price > 100`, "--select", "id, customer, price"},
		task:     "filter",
		sql:      "SELECT id, customer, price FROM " + sqlCSV + " WHERE status = 'COMPLETE' AND price > 100",
		polars:   polarsCSV + `.filter((c("status") == "COMPLETE") & (c("price") > 100)).select("id", "customer", "price")`,
		spark:    sparkCSV + `.filter("status = 'COMPLETE' and price > 100").select("id", "customer", "price")`,
		compared: "id, customer, " + money("price"),
	}
	jsonFilter = job{
		flags: []string{"--where", `type == "purchase"`, "--select", "id, user_id = user.id, amount"}, output: ".jsonl", task: "purchases",
		sql: "SELECT id, \"user\".id AS user_id, amount FROM read_ndjson('IN', " +
			"columns={id: 'BIGINT', type: 'VARCHAR', \"user\": 'STRUCT(id BIGINT)', amount: 'DOUBLE'}) WHERE type = 'purchase'",
		polars: `pl.scan_ndjson(IN, schema={"id": pl.Int64, "type": pl.String, "user": pl.Struct({"id": pl.Int64}), "amount": pl.Float64})` +
			`.filter(c("type") == "purchase").select("id", c("user").struct.field("id").alias("user_id"), "amount")`,
		spark: `spark.read.json(IN, mode="FAILFAST", schema="id long, type string, user struct<id: long>, amount double")` +
			`.filter("type = 'purchase'").selectExpr("id", "user.id as user_id", "amount")`,
		chdb:     "SELECT id, user.id AS user_id, amount FROM file('IN', JSONEachRow, 'id Int64, type String, user Tuple(id Int64), amount Float64') WHERE type = 'purchase'",
		compared: "id, user_id, " + money("amount"),
	}
	toJSON = job{
		flags: []string{"--types", "id:int,ts:time,qty:int,price:number"}, output: ".jsonl", task: "json",
		// The peers leave the time as text, which is faster and comes out the same.
		sql: "FROM read_csv('IN', types={'ts': 'VARCHAR'})", polars: polarsCSV, spark: sparkCSV,
		chdb:     "SELECT * FROM " + clickHouseOrders("String"),
		compared: "id, ts::TIMESTAMPTZ, customer, status, category, qty, " + money("price") + ", note",
	}
	sumByCategory = sumBy("category", "categories")
)

func sumBy(key, task string) job {
	return job{
		task:     task,
		flags:    []string{"--group-by", key, "--agg", "n = count(), total = sum(price)"},
		sql:      "SELECT " + key + ", count(*) AS n, sum(price) AS total FROM " + sqlCSV + " GROUP BY ALL",
		polars:   polarsCSV + `.group_by("` + key + `").agg(n=pl.len(), total=c("price").sum())`,
		spark:    sparkCSV + `.groupBy("` + key + `").agg(F.count("*").alias("n"), F.sum("price").alias("total"))`,
		compared: key + ", n, " + money("total"),
	}
}

func onS3(j *job) { j.s3, j.sql, j.chdb = true, "", leftOut }

// mainJobs are those for which streamer promises a ratio.
var mainJobs = []job{
	contains("/checkout/").named("Access log: lines containing a text", "access", 2.5),
	filter.named("CSV: filter and select", "orders", 2.5),
	sumByCategory.named("CSV: count and sum by category", "orders", 2.5),
	toJSON.named("CSV to JSON Lines, four columns typed", "orders", 2.5),
	jsonFilter.named("JSON Lines: filter and select", "events", 2.5),
	{
		name: "Word count", data: "text", target: 2.5, task: "words",
		flags:  []string{"--explode", `word = split(line, " ")`, "--group-by", "word", "--agg", "n = count()"},
		sql:    "SELECT word, count(*) AS n FROM (SELECT unnest(string_split(line, ' ')) AS word FROM " + sqlLines + ") GROUP BY ALL",
		polars: `pl.scan_lines(IN).select(word=c("line").str.split(" ")).explode("word").group_by("word").agg(n=pl.len())`,
		chdb:   "SELECT arrayJoin(splitByChar(' ', line)) AS word, count() AS n FROM " + clickHouseLines + " GROUP BY word",
		spark:  `spark.read.text(IN).select(F.explode(F.split("value", " ")).alias("word")).groupBy("word").agg(F.count("*").alias("n"))`,
	},
	filter.named("20,000 CSV files of 2 KiB: filter", "orders-small", 10),
	sumByCategory.named("Gzipped CSV: count and sum", "orders-gzip", 0.8),
	filter.withoutSpark("5,000 S3 objects of 2 KiB: filter", "orders-objects", 4).with(onS3),
	filter.withoutSpark("CSV from S3: filter", "orders", 1.5).with(onS3),
}

func allJobs() []job { return slices.Concat(mainJobs, typedJobs, groupByJobs, otherJobs) }
