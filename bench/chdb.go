package main

import "strings"

const (
	clickHouseCSV   = "file('IN', CSVWithNames)"
	clickHouseLines = "file('IN', LineAsString, 'line String')"
	// leftOut is the job.chdb of a job that chDB does not run.
	leftOut = "-"
)

func clickHouseOrders(timeType string) string {
	return "file('IN', CSVWithNames, 'id Int64, ts " + timeType + ", customer String, status String, category String, qty Int64, price Float64, note String')"
}

var toClickHouse = strings.NewReplacer(
	sqlCSV, clickHouseCSV, "read_parquet('IN')", "file('IN', Parquet)", sqlLines, clickHouseLines,
	"read_csv('TABLE')", "file('TABLE', CSVWithNames)", "contains(", "position(", "regexp_matches(", "match(",
)

// clickHouseSQL returns job.chdb, or else a translation of the job's SQL, or "" if there is none.
func (j job) clickHouseSQL() string {
	sql := toClickHouse.Replace(j.sql)
	switch {
	case j.chdb == leftOut || j.stdin || j.partitionBy != "":
		return ""
	case j.chdb != "":
		return j.chdb
	case strings.Contains(sql, "read_") || strings.Contains(sql, "regexp_"):
		return ""
	case strings.HasPrefix(sql, "FROM"):
		return "SELECT * " + sql
	}
	return sql
}

func (b *bench) chDB(t trial) (timing, error) {
	return b.python(t, b.polarsPython, "chdb", t.clickHouseSQL())
}
