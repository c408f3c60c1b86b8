package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

const groupByHeader = "id1,id2,id3,id4,id5,id6,v1,v2,v3\n"

// groupByRow makes rows like those of db-benchmark's table of 10 million, with 100 small groups.
func groupByRow(dst []byte, random *rand.Rand, _ int) []byte {
	upTo := func(n int) int { return 1 + random.IntN(n) }
	return fmt.Appendf(dst, "id%03d,id%03d,id%010d,%d,%d,%d,%d,%d,%.6f\n",
		upTo(100), upTo(100), upTo(100_000), upTo(100), upTo(100), upTo(100_000), upTo(5), upTo(15), 100*random.Float64())
}

// question returns a job that has results a, b and so on, and the count by which the last of a
// daemon's running totals is known. Each result is spelled for streamer, DuckDB and Polars.
func question(number int, title, keys string, results ...[3]string) job {
	j := job{name: fmt.Sprintf("db-benchmark %d: %s", number, title), data: "group-by", target: 1.5, compared: keys + ", n"}
	agg, sql, polars := "n = count()", "count(*) AS n", "n=pl.len()"
	for i, result := range results {
		name := string(rune('a' + i))
		agg, sql, polars = agg+", "+name+" = "+result[0], sql+", "+result[1]+" AS "+name, polars+", "+name+"="+result[2]
		j.approximate = append(j.approximate, name)
	}
	j.flags = []string{"--group-by", keys, "--agg", agg}
	j.sql = "SELECT " + keys + ", " + sql + " FROM " + sqlCSV + " GROUP BY ALL"
	j.polars = polarsCSV + `.group_by("` + strings.ReplaceAll(keys, ", ", `", "`) + `").agg(` + polars + ")"
	return j
}

func sumOf(v string) [3]string {
	return [3]string{"sum(" + v + ")", "sum(" + v + ")", `c("` + v + `").sum()`}
}
func meanOf(v string) [3]string {
	return [3]string{"avg(" + v + ")", "avg(" + v + ")", `c("` + v + `").mean()`}
}

var groupByJobs = []job{
	question(1, "sum by 100 keys", "id1", sumOf("v1")),
	question(2, "sum by 10,000 pairs", "id1, id2", sumOf("v1")),
	question(3, "sum and mean by 100,000 keys", "id3", sumOf("v1"), meanOf("v3")),
	question(4, "three means by 100 numbers", "id4", meanOf("v1"), meanOf("v2"), meanOf("v3")),
	question(5, "three sums by 100,000 numbers", "id6", sumOf("v1"), sumOf("v2"), sumOf("v3")),
	question(6, "median and deviation", "id4, id5",
		[3]string{"percentile(v3, 0.5)", "quantile_cont(v3, 0.5)", `c("v3").median()`}, [3]string{"stddev(v3)", "stddev(v3)", `c("v3").std()`},
	).with(func(j *job) {
		j.chdb = strings.NewReplacer("quantile_cont(v3, 0.5)", "quantileExactInclusive(0.5)(v3)", "stddev(", "stddevSamp(").Replace(j.clickHouseSQL())
	}),
	question(7, "range by 100,000 keys", "id3", [3]string{"max(v1) - min(v2)", "max(v1) - min(v2)", `c("v1").max() - c("v2").min()`}),
	{
		name: "db-benchmark 8: the two largest of 100,000 keys", data: "group-by", target: 1.5, compared: "id6, round(v3::DOUBLE, 6)",
		flags:  []string{"--select", "id6, v3", "--top", "2", "--by", "-v3", "--per", "id6"},
		sql:    "SELECT id6, unnest(max(v3, 2)) AS v3 FROM " + sqlCSV + " GROUP BY id6",
		polars: polarsCSV + `.group_by("id6").agg(c("v3").top_k(2)).explode("v3")`,
		chdb:   "SELECT id6, -arrayJoin(groupArraySorted(2)(-v3)) AS v3 FROM " + clickHouseCSV + " GROUP BY id6 SETTINGS prefer_column_name_to_alias = 1",
	},
	question(9, "correlation squared", "id2, id4", [3]string{
		"(count() * sum(v1 * v2) - sum(v1) * sum(v2)) ** 2 / ((count() * sum(v1 * v1) - sum(v1) ** 2) * (count() * sum(v2 * v2) - sum(v2) ** 2))",
		"pow(corr(v1, v2), 2)", `pl.corr("v1", "v2") ** 2`,
	}),
	question(10, "sum by six keys", "id1, id2, id3, id4, id5, id6", sumOf("v3")),
}
