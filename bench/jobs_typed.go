package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
)

const readingHeader = "station;temp\n"

// stations has 413 names whose lengths are like those of the One Billion Row Challenge.
var stations = sync.OnceValue(func() (names []string) {
	words := vocabulary()
	for i := range 413 {
		name := strings.ToUpper(words[i][:1]) + words[i][1:] + []string{"", "a", "on", "ía"}[i%4]
		if i%8 == 0 {
			name += " " + words[1000+i]
		}
		names = append(names, name)
	}
	return names
})

func reading(dst []byte, random *rand.Rand, _ int) []byte {
	station := random.IntN(len(stations()))
	tenths := int(random.NormFloat64()*100) + station%350 - 30
	return fmt.Appendf(dst, "%s;%.1f\n", stations()[station], float64(tenths)/10)
}

// amongCustomers gives orders one of so many customers.
func amongCustomers(count int) recordMaker {
	return orders("\n", func(cells []string, random *rand.Rand) []string {
		cells[2] = fmt.Sprint("c", random.IntN(count))
		return cells
	})
}

func fromParquet(j *job) {
	j.sql, j.polars = strings.Replace(j.sql, "read_csv", "read_parquet", 1), strings.Replace(j.polars, "scan_csv", "scan_parquet", 1)
}

// typedJobs are those that depend most on typed vectors.
var typedJobs = []job{
	{
		name: "One Billion Row Challenge, on 40 million", data: "readings", target: 3,
		flags:  []string{"--group-by", "station", "--agg", "n = count(), low = min(temp), mean = avg(temp), high = max(temp)"},
		sql:    "SELECT station, count(*) AS n, min(temp) AS low, avg(temp) AS mean, max(temp) AS high FROM read_csv('IN', delim=';') GROUP BY ALL",
		polars: `pl.scan_csv(IN, separator=";").group_by("station").agg(n=pl.len(), low=c("temp").min(), mean=c("temp").mean(), high=c("temp").max())`,
		chdb: "SELECT station, count() AS n, min(temp) AS low, avg(temp) AS mean, max(temp) AS high " +
			"FROM file('IN', CustomSeparatedWithNames, 'station String, temp Float64') GROUP BY ALL " +
			"SETTINGS format_custom_field_delimiter = ';', format_custom_escaping_rule = 'CSV'",
		compared: "station, n, " + money("low") + ", round(mean::DOUBLE * n::INT, 1), " + money("high"),
	},
	{
		name: "1 million groups: count, min, max, avg", data: "orders-million", target: 2,
		flags:    []string{"--group-by", "customer", "--agg", "n = count(), low = min(price), high = max(price), mean = avg(price)"},
		sql:      "SELECT customer, count(*) AS n, min(price) AS low, max(price) AS high, avg(price) AS mean FROM " + sqlCSV + " GROUP BY ALL",
		polars:   polarsCSV + `.group_by("customer").agg(n=pl.len(), low=c("price").min(), high=c("price").max(), mean=c("price").mean())`,
		compared: "customer, n, " + money("low") + ", " + money("high") + ", round(mean::DOUBLE * n::INT, 2)",
	},
	sumBy("customer", "customers").withoutSpark("7 million groups", "orders-unique", 1.5),
	{
		name: "Distinct customers by category", data: "orders", target: 1.5,
		flags:  []string{"--group-by", "category", "--agg", "n = count(), customers = count_distinct(customer)"},
		sql:    "SELECT category, count(*) AS n, count(DISTINCT customer) AS customers FROM " + sqlCSV + " GROUP BY ALL",
		polars: polarsCSV + `.group_by("category").agg(n=pl.len(), customers=c("customer").n_unique())`,
	},
	{
		name: "Text functions and rounding", data: "orders", target: 2,
		flags:    []string{"--select", "id, who = upper(customer), state = lower(status), kind = substr(category, 9), total = round(price * qty * 1.2, 3)"},
		sql:      "SELECT id, upper(customer) AS who, lower(status) AS state, category[10:] AS kind, round(price * qty * 1.2, 3) AS total FROM " + sqlCSV,
		polars:   polarsCSV + `.select("id", who=c("customer").str.to_uppercase(), state=c("status").str.to_lowercase(), kind=c("category").str.slice(9), total=(c("price") * c("qty") * 1.2).round(3))`,
		chdb:     "SELECT id, upperUTF8(customer) AS who, lowerUTF8(status) AS state, substringUTF8(category, 10) AS kind, round(price * qty * 1.2, 3) AS total FROM " + clickHouseCSV,
		compared: "id, who, state, kind, round(total::DOUBLE, 3)",
	},
	sumBy("category", "columns").withoutSpark("Parquet in: count and sum", "orders-parquet", 1).with(fromParquet),
	job{
		flags: []string{"--where", `status == "COMPLETE" and price > 100`}, output: ".parquet",
		sql:    "FROM " + sqlCSV + " WHERE status = 'COMPLETE' AND price > 100",
		polars: polarsCSV + `.filter((c("status") == "COMPLETE") & (c("price") > 100))`,
	}.named("Parquet to Parquet, filtered", "orders-parquet", 1.5).with(fromParquet),
	toJSON.withoutSpark("CSV to Parquet", "orders", 2).with(func(j *job) {
		j.output, j.task = ".parquet", "parquet"
		j.chdb = "SELECT * FROM " + clickHouseOrders("DateTime64(6)")
		// In Parquet the time must be a time.
		j.sql, j.polars = "FROM "+sqlCSV, `pl.scan_csv(IN, schema_overrides={"ts": pl.Datetime("us", "UTC")})`
	}),
	{
		name: "Nested JSON to Parquet", data: "events", target: 2, output: ".parquet",
		sql: "FROM read_ndjson('IN', columns={id: 'BIGINT', ts: 'VARCHAR', type: 'VARCHAR', \"user\": 'STRUCT(id BIGINT, country VARCHAR)', " +
			"tags: 'VARCHAR[]', amount: 'DOUBLE', message: 'VARCHAR', ok: 'BOOLEAN'})",
		polars: `pl.scan_ndjson(IN, schema={"id": pl.Int64, "ts": pl.String, "type": pl.String, "user": pl.Struct({"id": pl.Int64, "country": pl.String}), ` +
			`"tags": pl.List(pl.String), "amount": pl.Float64, "message": pl.String, "ok": pl.Boolean})`,
		chdb: "SELECT * FROM file('IN', JSONEachRow, 'id Int64, ts String, type String, user Tuple(id Int64, country String), " +
			"tags Array(String), amount Float64, message String, ok Bool')",
		compared: "id, ts, type, \"user\"::VARCHAR, tags::VARCHAR, " + money("amount") + ", message, ok",
	},
}
