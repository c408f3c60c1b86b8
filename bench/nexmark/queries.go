package nexmark

import (
	"cmp"
	"fmt"
	"strings"
)

// A Query is one of the benchmark's questions. Its pipeline is examples/nexmark/NAME.yaml.
type Query struct {
	Name string
	// SQL gives the answer in DuckDB. Flink, unless "", replaces it for Flink.
	SQL, Flink string
	// Key, unless "", lists the columns by which a later result replaces an earlier one.
	Key string
	// OwnOutput says that the pipeline writes to the folder that NEXMARK_OUT names.
	OwnOutput bool
	// Compared, unless "", is a query on results that leaves out what depends on the wall clock.
	Compared string
}

// NoFlink is the Flink of a query that Flink's SQL cannot run.
const NoFlink = "-"

const (
	inAuction = `auction a JOIN bid b ON a.id = b.auction AND b.dateTime BETWEEN a.dateTime AND a.expires`
	ofAuction = `a.itemName, a.description, a.initialBid, a.reserve, a.dateTime AS opened, a.expires, a.seller, a.category, a.extra AS auctionExtra`
	bidFields = `auction, bidder, price, channel, url, dateTime, extra`
	day       = `strftime(dateTime, '%Y-%m-%d')`
	tenSecond = `INTERVAL '10' SECOND`
)

// byLevel returns an aggregate over all bids, and over those at each level of price.
func byLevel(aggregate, name string) string {
	title := strings.ToUpper(name[:1]) + name[1:]
	return fmt.Sprintf(`%[1]s AS %[2]s, %[1]s FILTER (WHERE price < 10000) AS low%[3]s,
		%[1]s FILTER (WHERE price >= 10000 AND price < 1000000) AS middle%[3]s, %[1]s FILTER (WHERE price >= 1000000) AS high%[3]s`, aggregate, name, title)
}

// ranked returns a query's first n rows for each key, with their rank.
func ranked(query, per, by string, n int) string {
	return fmt.Sprintf(`SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY %s ORDER BY %s) AS "rank" FROM (%s)) WHERE "rank" <= %d`, per, by, query, n)
}

// first returns a query's first row for each key, with some of its columns.
func first(columns, query, per, by string) string {
	return fmt.Sprintf(`SELECT %s FROM (%s)`, columns, ranked(query, per, by, 1))
}

var (
	bidCounts  = byLevel("count(*)", "bids")
	statistics = bidCounts + ", " + byLevel("count(DISTINCT bidder)", "bidders") + ", " + byLevel("count(DISTINCT auction)", "auctions")
)

// Queries are q0 to q22.
var Queries = []Query{
	{Name: "q0", SQL: `SELECT auction, bidder, price, dateTime, extra FROM bid`},
	{Name: "q1", SQL: `SELECT auction, bidder, 0.908 * price AS price, dateTime, extra FROM bid`},
	{Name: "q2", SQL: `SELECT auction, price FROM bid WHERE mod(auction, 123) = 0`},
	{Name: "q3", SQL: `SELECT name, city, "state", a.id FROM auction a JOIN person p ON a.seller = p.id WHERE category = 10 AND "state" IN ('OR', 'ID', 'CA')`},
	{Name: "q4", Key: "category", SQL: `SELECT category, ` + roundedMean("winning") + ` AS average
		FROM (SELECT category, max(price) AS winning FROM ` + inAuction + ` GROUP BY a.id, category) GROUP BY category`},
	{
		Name: "q5", Key: "window_start",
		SQL: first("window_start, auction, bids", `SELECT pane - to_seconds(back) AS window_start, auction, sum(n)::BIGINT AS bids
			FROM (SELECT time_bucket(INTERVAL 2 SECOND, dateTime) AS pane, auction, count(*) AS n FROM bid GROUP BY ALL), range(0, 10, 2) AS r(back)
			GROUP BY ALL`, "window_start", "bids DESC, auction"),
		Flink: first("window_start, auction, bids", `SELECT window_start, window_end, auction, count(*) AS bids
			FROM HOP(TABLE bid, DESCRIPTOR(dateTime), INTERVAL '2' SECOND, `+tenSecond+`) GROUP BY window_start, window_end, auction`,
			"window_start, window_end", "bids DESC, auction"),
	},
	{Name: "q6", Key: "seller", SQL: `SELECT seller, ` + roundedMean("winning") + ` AS average FROM (` +
		ranked(`SELECT a.id, seller, max(price) AS winning, max(expires) AS expires FROM `+inAuction+` GROUP BY a.id, seller`, "seller", "expires DESC, id", 10) +
		`) GROUP BY seller`},
	{
		Name: "q7", Key: `"period"`,
		SQL: first(`"period", auction, price, bidder, dateTime, extra`, `SELECT time_bucket(`+tenSecond+`, dateTime) AS "period", * FROM bid`,
			`"period"`, "price DESC, dateTime, auction, bidder"),
		Flink: first(`window_start, auction, price, bidder, dateTime, extra`, `SELECT * FROM TUMBLE(TABLE bid, DESCRIPTOR(dateTime), `+tenSecond+`)`,
			"window_start, window_end", "price DESC, dateTime, auction, bidder"),
	},
	{
		Name: "q8",
		SQL: `SELECT DISTINCT p.id, name, time_bucket(` + tenSecond + `, p.dateTime) AS starttime FROM person p JOIN auction a
			ON p.id = a.seller AND time_bucket(` + tenSecond + `, p.dateTime) = time_bucket(` + tenSecond + `, a.dateTime)`,
		Flink: `SELECT id, name, p.window_start
			FROM (SELECT id, name, window_start, window_end FROM TUMBLE(TABLE person, DESCRIPTOR(dateTime), ` + tenSecond + `) GROUP BY id, name, window_start, window_end) p
			JOIN (SELECT seller, window_start, window_end FROM TUMBLE(TABLE auction, DESCRIPTOR(dateTime), ` + tenSecond + `) GROUP BY seller, window_start, window_end) a
			ON id = seller AND p.window_start = a.window_start AND p.window_end = a.window_end`,
	},
	{Name: "q9", Key: "id", SQL: first(
		"id, itemName, description, initialBid, reserve, opened, expires, seller, category, auctionExtra, bidder, price, dateTime, extra",
		`SELECT a.id, `+ofAuction+`, bidder, price, b.dateTime, b.extra FROM `+inAuction, "id", "price DESC, dateTime, bidder")},
	{Name: "q10", OwnOutput: true, SQL: `SELECT auction, bidder, price, dateTime, extra, ` + day + ` AS dt, strftime(dateTime, '%H%M') AS hm FROM bid`},
	{
		Name: "q11", Key: "window_start, bidder",
		SQL: `SELECT min(dateTime) AS window_start, max(dateTime) + ` + tenSecond + ` AS window_end, bidder, count(*) AS bids
			FROM (SELECT *, sum(starts) OVER (PARTITION BY bidder ORDER BY dateTime) AS session
			FROM (SELECT bidder, dateTime, coalesce(dateTime - lag(dateTime) OVER (PARTITION BY bidder ORDER BY dateTime) >= ` + tenSecond + `, true)::INT AS starts FROM bid))
			GROUP BY bidder, session`,
		Flink: `SELECT window_start, window_end, bidder, count(*) FROM SESSION(TABLE bid PARTITION BY bidder, DESCRIPTOR(dateTime), ` + tenSecond + `)
			GROUP BY window_start, window_end, bidder`,
	},
	{
		Name: "q12", Key: "window_start, bidder", Compared: `SELECT bidder, sum(bids) FROM results GROUP BY bidder`,
		SQL: `SELECT time_bucket(` + tenSecond + `, now()::TIMESTAMP) AS window_start, window_start + ` + tenSecond + ` AS window_end, bidder, count(*) AS bids FROM bid GROUP BY ALL`,
		// Flink drops the windows of processing time that are open when the input ends.
		Flink: NoFlink,
	},
	{Name: "q13", SQL: `SELECT auction, bidder, price, dateTime, "value" FROM bid JOIN side ON mod(auction, 10000) = "key"`},
	{Name: "q14", SQL: `SELECT auction, bidder, 0.908 * price AS price, dateTime, extra,
		CASE WHEN hour(dateTime) BETWEEN 8 AND 18 THEN 'dayTime' WHEN hour(dateTime) <= 6 OR hour(dateTime) >= 20 THEN 'nightTime' ELSE 'otherTime' END AS timeOfDay,
		char_length(extra) - char_length(replace(extra, 'c', '')) AS cs FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000`},
	{Name: "q15", Key: `"day"`, SQL: `SELECT ` + day + ` AS "day", ` + statistics + ` FROM bid GROUP BY ` + day},
	{
		Name: "q16", Key: `channel, "day"`,
		SQL:   `SELECT channel, ` + day + ` AS "day", strftime(max(dateTime), '%H%M') AS "minute", ` + statistics + ` FROM bid GROUP BY channel, ` + day,
		Flink: `SELECT channel, ` + day + ` AS "day", max(strftime(dateTime, '%H%M')) AS "minute", ` + statistics + ` FROM bid GROUP BY channel, ` + day,
	},
	{Name: "q17", Key: `auction, "day"`, SQL: `SELECT auction, ` + day + ` AS "day", ` + bidCounts + `, min(price) AS "least", max(price) AS most,
		` + roundedMean("price") + ` AS average, CAST(sum(price) AS BIGINT) AS total FROM bid GROUP BY auction, ` + day},
	{Name: "q18", Key: "bidder, auction", SQL: first(bidFields, "SELECT * FROM bid", "bidder, auction", "dateTime DESC, price DESC")},
	{Name: "q19", Key: `auction, "rank"`, SQL: ranked("SELECT * FROM bid", "auction", "price DESC, dateTime, bidder, extra", 10)},
	{Name: "q20", SQL: `SELECT b.*, ` + ofAuction + ` FROM bid b JOIN auction a ON b.auction = a.id WHERE category = 10`},
	{Name: "q21", SQL: `SELECT * FROM (SELECT auction, bidder, price, channel, CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1'
		WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3' ELSE regexp_extract(url, '&channel_id=([^&]*)', 1) END AS channel_id FROM bid) WHERE channel_id <> ''`},
	{
		Name:  "q22",
		SQL:   `SELECT auction, bidder, price, channel, parts[4] AS dir1, parts[5] AS dir2, parts[6] AS dir3 FROM (SELECT *, split(url, '/') AS parts FROM bid)`,
		Flink: `SELECT auction, bidder, price, channel, split_index(url, '/', 3) AS dir1, split_index(url, '/', 4) AS dir2, split_index(url, '/', 5) AS dir3 FROM bid`,
	},
}

// columns are those of each kind of event, in SQL. TIME stands for the type of a time.
var columns = map[string]string{
	"person":  `id BIGINT, name STRING, emailAddress STRING, creditCard STRING, city STRING, "state" STRING, dateTime TIME, extra STRING`,
	"auction": `id BIGINT, itemName STRING, description STRING, initialBid BIGINT, reserve BIGINT, dateTime TIME, expires TIME, seller BIGINT, category BIGINT, extra STRING`,
	"bid":     `auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, dateTime TIME, extra STRING`,
}

// toFlink rewrites SQL in Flink's dialect.
var toFlink = strings.NewReplacer(`"`, "`", "dateTime", "`dateTime`", "strftime", "date_format", "%Y-%m-%d", "yyyy-MM-dd", "%H", "HH", "%M", "mm", " TIME,", " TIMESTAMP_LTZ(3),")

// FlinkSQL returns the query in Flink's dialect.
func (q Query) FlinkSQL() string { return toFlink.Replace(cmp.Or(q.Flink, q.SQL)) }

// FlinkTables returns the statements that declare the events below dir to Flink.
func FlinkTables(dir string) (statements []string) {
	for _, kind := range Kinds {
		// Flink reads the files in any order, so the watermark must allow for that.
		statements = append(statements, toFlink.Replace(fmt.Sprintf(`CREATE TABLE %s (%s, WATERMARK FOR dateTime AS dateTime - INTERVAL '1' DAY)`, kind, columns[kind]))+
			fmt.Sprintf(` WITH ('connector' = 'filesystem', 'path' = '%s/%s', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601')`, dir, kind))
	}
	return append(statements, fmt.Sprintf("CREATE TABLE side (`key` BIGINT, `value` STRING) "+
		"WITH ('connector' = 'filesystem', 'path' = '%s/side.csv', 'format' = 'csv', 'csv.ignore-parse-errors' = 'true')", dir))
}

// roundedMean rounds the mean of whole numbers to two places, halves up. round(avg(x), 2) would
// round the nearest float, which may lie just below a half.
func roundedMean(column string) string {
	return "floor((sum(" + column + ") * 200 + count(*)) / (2.0 * count(*))) / 100"
}
