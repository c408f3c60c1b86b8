package main

import "strings"

const (
	requestPattern  = `"(?P<method>[A-Z]+) (?P<path>\S+) [^"]*" (?P<status>\d+) `
	combinedPattern = `^(\S+) \S+ \S+ \[[^\]]+\] "\S+ (\S+) [^"]*" (\d+) \S+ "[^"]*" "[^"]*"$`
	filterPattern   = `POST /api/v[0-9]+/(users|orders)/[0-9]*7 `
)

// otherJobs vary the input and the steps.
var otherJobs = []job{
	toJSON.withoutSpark("CSV to JSON Lines, onto a RAM disk", "orders", 0).with(func(j *job) { j.inMemory = true }),
	filter.withoutSpark("The CSV filter on one file", "orders-one", 1.5),
	filter.withoutSpark("The CSV filter on 1 KiB", "orders-tiny", 0),
	filter.withoutSpark("The CSV filter on ten times the input", "orders-tenfold", 1.5),
	filter.withoutSpark("200 columns", "orders-wide", 1.5),
	filter.withoutSpark("Every cell quoted", "orders-quoted", 1.5).with(func(j *job) {
		j.chdb = strings.Replace(j.sql, sqlCSV, clickHouseOrders("String"), 1)
	}),
	filter.withoutSpark("CRLF", "orders-crlf", 1.5),
	{
		name: "Mostly non-ASCII text", data: "orders-unicode", target: 1.5, task: "notes", argument: "電話",
		flags:  []string{"--where", `note contains "電話"`, "--select", "id, note"},
		sql:    "SELECT id, note FROM " + sqlCSV + " WHERE contains(note, '電話')",
		polars: polarsCSV + `.filter(c("note").str.contains("電話", literal=True)).select("id", "note")`,
	},
	jsonFilter.withoutSpark("JSON with shuffled keys", "events-shuffled", 1.5),
	jsonFilter.withoutSpark("JSON records of 20 KiB", "events-large", 1.5),
	{
		name: "Regex filter", data: "access", target: 1.5, task: "matches", argument: filterPattern,
		flags: []string{"--where", "line matches `" + filterPattern + "`"}, output: ".txt",
		sql:    "FROM " + sqlLines + " WHERE regexp_matches(line, '" + filterPattern + "')",
		polars: `pl.scan_lines(IN).filter(c("line").str.contains(r'` + filterPattern + `'))`,
	},
	{
		name: "Parse by regex", data: "access",
		flags:  []string{"--parse", requestPattern, "--where", "status == 500", "--select", "method, path"},
		sql:    "SELECT m.method, m.path FROM (SELECT regexp_extract(line, '" + requestPattern + "', ['method', 'path', 'status']) AS m FROM " + sqlLines + ") WHERE m.status = '500'",
		polars: `pl.scan_lines(IN).select(c("line").str.extract_groups(r'` + requestPattern + `').struct.unnest()).filter(c("status") == "500").select("method", "path")`,
	},
	{
		name: "Parse combined log", data: "access", target: 1.5,
		flags:  []string{"--parse", "combined", "--where", "status == 500", "--select", "path"},
		sql:    "SELECT m.path FROM (SELECT regexp_extract(line, '" + combinedPattern + "', ['host', 'path', 'status']) AS m FROM " + sqlLines + ") WHERE m.status = '500'",
		polars: `pl.scan_lines(IN).select(c("line").str.extract_groups(r'` + combinedPattern + `').struct.unnest()).filter(c("3") == "500").select(path="2")`,
	},
	{
		name: "Parse logfmt", data: "logfmt", target: 1.5,
		flags:  []string{"--parse", "logfmt", "--where", `level == "error"`, "--select", "took, user"},
		sql:    `SELECT regexp_extract(line, 'took=(\S*)', 1) AS took, regexp_extract(line, 'user=(\S*)', 1) AS user FROM ` + sqlLines + ` WHERE regexp_extract(line, 'level=(\S*)', 1) = 'error'`,
		polars: `pl.scan_lines(IN).filter(c("line").str.extract(r"level=(\S*)") == "error").select(took=c("line").str.extract(r"took=(\S*)"), user=c("line").str.extract(r"user=(\S*)"))`,
	},
	jsonFilter.withoutSpark("Parse JSON", "events", 1.5).with(func(j *job) {
		j.flags, j.task = append([]string{"--format", "lines", "--parse", "json"}, j.flags...), ""
	}),
	filter.withoutSpark("Parse CSV", "orders-bare", 1.5).with(func(j *job) {
		names := strings.TrimSpace(orderHeader)
		list := "['" + strings.ReplaceAll(names, ",", "', '") + "']"
		j.flags, j.task = append([]string{"--parse", "csv:" + names}, j.flags...), ""
		j.sql = strings.Replace(j.sql, sqlCSV, "read_csv('IN', header=false, names="+list+")", 1)
		j.polars = strings.Replace(j.polars, polarsCSV, "pl.scan_csv(IN, has_header=False, new_columns="+list+")", 1)
	}),
	{
		name: "Time parsing and windows", data: "orders", target: 1.5, task: "minutes",
		flags: []string{"--group-by", "status", "--agg", "n = count()", "--window", "1m", "--time", "ts"},
		sql:   "SELECT time_bucket(INTERVAL 1 MINUTE, ts) AS window_start, status, count(*) AS n FROM read_csv('IN', types={'ts': 'TIMESTAMP'}) GROUP BY ALL",
		polars: polarsCSV + `.group_by(c("ts").str.to_datetime("%Y-%m-%dT%H:%M:%SZ").dt.truncate("1m").alias("window_start"), "status")` +
			`.agg(n=pl.len())`,
		compared: "window_start::TIMESTAMP, status, n",
	},
	{
		name: "Distinct", data: "orders", target: 1.5, task: "distinct",
		flags: []string{"--select", "customer", "--distinct", "customer"},
		sql:   "SELECT DISTINCT customer FROM " + sqlCSV, polars: polarsCSV + `.select("customer").unique()`,
	},
	{
		name: "Sort", data: "orders", target: 1.5,
		flags:    []string{"--select", "id, customer, price", "--sort", "-price,id"},
		sql:      "SELECT id, customer, price FROM " + sqlCSV + " ORDER BY price DESC, id",
		polars:   polarsCSV + `.select("id", "customer", "price").sort(["price", "id"], descending=[True, False])`,
		compared: "row_number() OVER (), id, customer, " + money("price"),
	},
	{
		name: "Lookup", data: "orders", target: 1.5, task: "lookup", argument: "TABLE",
		flags:  []string{"--lookup", "TABLE", "--on", "category", "--select", "id, department"},
		sql:    "SELECT id, department FROM " + sqlCSV + " LEFT JOIN read_csv('TABLE') USING (category)",
		polars: polarsCSV + `.join(pl.scan_csv("TABLE"), on="category", how="left").select("id", "department")`,
	},
	{
		name: "Whole files", data: "documents", target: 1.5, task: "sizes",
		flags: []string{"--format", "files", "--select", "path, size = len(content)"},
		sql:   "SELECT filename AS path, length(content) AS size FROM read_text('IN')",
	},
	sumByCategory.withoutSpark("Zstandard in", "orders-zstd", 1.5),
	filter.withoutSpark("Zstandard out", "orders", 1.5).with(func(j *job) { j.output = ".csv.zst" }),
	{
		name: "1,000 partitions", data: "orders", target: 1.5, partitionBy: "category", task: "partitions",
		flags: []string{"--select", "id, category, qty"},
		sql:   "SELECT id, category, qty FROM " + sqlCSV, polars: polarsCSV + `.select("id", "category", "qty")`, compared: "id, category, qty",
	},
	filter.withoutSpark("Standard input to standard output", "orders-one", 1.5).with(func(j *job) { j.stdin, j.polars = true, "" }),
	filter.withoutSpark("Three outputs at once", "orders", 1.5).with(func(j *job) { j.outputs, j.sql = 3, "" }),
	contains("Googlebot").withoutSpark("A real access log, repeated", "real-access", 1.5),
	{
		name: "Real orders, repeated", data: "real-orders", target: 1.5, task: "statuses",
		flags:  []string{"--group-by", "status", "--agg", "n = count(), last = max(customer)"},
		sql:    "SELECT status, count(*) AS n, max(customer) AS last FROM " + sqlCSV + " GROUP BY ALL",
		polars: polarsCSV + `.group_by("status").agg(n=pl.len(), last=c("customer").max())`,
	},
	{
		name: "Real JSON Lines, repeated", data: "real-json", target: 1.5, task: "questions", argument: "percent",
		flags: []string{"--where", `answer contains "percent"`, "--select", "question"}, output: ".jsonl",
		sql:    "SELECT question FROM read_ndjson('IN') WHERE contains(answer, 'percent')",
		polars: `pl.scan_ndjson(IN).filter(c("answer").str.contains("percent", literal=True)).select("question")`,
	},
}
