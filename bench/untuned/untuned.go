// Package untuned draws ordinary pipelines at random, each with its equivalents in DuckDB and
// Polars. They show how fast the jobs are that no one has tuned for.
package untuned

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// A Job reads trips. IN stands for their files.
type Job struct {
	// Input and Output are csv, jsonl or parquet.
	Input, Output string
	Flags         []string
	SQL, Polars   string
	// Exact lists, in SQL, the columns that all engines must give alike. Those of Approximate may
	// differ in their last digits.
	Exact, Approximate []string
}

// A column is a term that has a name.
type column struct {
	name string
	term
}

func (c column) reference() term { return field(c.name, c.kind) }

// A generator draws one job.
type generator struct {
	Job
	*rand.Rand
	columns []column // those that the next step can use
}

// Draw returns the job that has a number, among those of a seed.
func Draw(seed uint64, number int) Job {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, uint64(number)))}
	g.read(pick(g, []string{"csv", "csv", "jsonl", "parquet"}))
	g.filter(some(g, conditions, g.IntN(3)))
	g.compute(some(g, computed, g.IntN(4)))
	pick(g, []func(){g.project, g.project, g.project, g.group, g.group, g.group, g.group, g.distinct, g.top, g.sort})()
	g.Output = pick(g, []string{"csv", "csv", "jsonl", "parquet"})
	time := `c("ts").str.to_datetime("%Y-%m-%d %H:%M:%S")`
	if g.Input == "parquet" {
		time = `c("ts")`
	}
	g.Polars = strings.ReplaceAll(g.Polars, polarsTime, time)
	return g.Job
}

func pick[T any](g *generator, choices []T) T { return choices[g.IntN(len(choices))] }

// some returns up to n different choices.
func some[T any](g *generator, choices []T, n int) (chosen []T) {
	for _, i := range g.Perm(len(choices))[:min(n, len(choices))] {
		chosen = append(chosen, choices[i])
	}
	return chosen
}

// list joins what a function makes of each item.
func list[T any](items []T, separator string, spell func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = spell(item)
	}
	return strings.Join(parts, separator)
}

func names(columns []column) string {
	return list(columns, ", ", func(c column) string { return c.name })
}
func quoted(columns []column) string {
	return `"` + strings.ReplaceAll(names(columns), ", ", `", "`) + `"`
}

// definitions returns how the three engines define columns.
func definitions(columns []column) (streamer, sql, polars string) {
	return list(columns, ", ", func(c column) string { return c.name + " = " + c.streamer }),
		list(columns, ", ", func(c column) string { return c.sql + " AS " + c.name }),
		list(columns, ", ", func(c column) string { return c.name + "=" + c.polars })
}

// read gives the peers the schema of JSON, which is their fastest way.
func (g *generator) read(format string) {
	g.Input, g.SQL, g.Polars = format, "FROM read_"+format+"('IN')", "pl.scan_"+format+"(IN)"
	if format == "jsonl" {
		g.SQL = "FROM read_ndjson('IN', columns={id: 'BIGINT', ts: 'TIMESTAMP', city: 'VARCHAR', route: 'VARCHAR', rider: 'BIGINT', " +
			"seats: 'BIGINT', fare: 'DOUBLE', rating: 'DOUBLE', paid: 'BOOLEAN', remark: 'VARCHAR'})"
		g.Polars = `pl.scan_ndjson(IN, schema={"id": pl.Int64, "ts": pl.String, "city": pl.String, "route": pl.String, "rider": pl.Int64, ` +
			`"seats": pl.Int64, "fare": pl.Float64, "rating": pl.Float64, "paid": pl.Boolean, "remark": pl.String})`
	}
	for _, f := range fields {
		g.columns = append(g.columns, column{f.streamer, f})
	}
}

func (g *generator) filter(all []term) {
	if len(all) > 0 {
		g.Flags = append(g.Flags, "--where", list(all, " and ", func(t term) string { return t.streamer }))
		g.SQL += " WHERE " + list(all, " AND ", func(t term) string { return t.sql })
		g.Polars += ".filter(" + list(all, " & ", func(t term) string { return t.polars }) + ")"
	}
}

func (g *generator) compute(terms []term) {
	if len(terms) == 0 {
		return
	}
	var added []column
	for i, t := range terms {
		added = append(added, column{fmt.Sprint("x", i), t})
	}
	streamer, sql, polars := definitions(added)
	g.Flags, g.SQL, g.Polars = append(g.Flags, "--set", streamer), "SELECT *, "+sql+" "+g.SQL, g.Polars+".with_columns("+polars+")"
	g.columns = append(added, g.columns...)
}

// choose returns up to n columns that pass a test. The computed ones come first, since no one
// computes what they do not use.
func (g *generator) choose(n int, suits func(column) bool) []column {
	made := len(g.columns) - len(fields)
	all := slices.Concat(g.columns[:made], some(g, g.columns[made:], len(fields)))
	all = slices.DeleteFunc(all, func(c column) bool { return !suits(c) })
	return all[:min(n, len(all))]
}

func isKey(c column) bool { return c.kind != fraction }

// compare sets how the output's columns are compared.
func (g *generator) compare(columns ...column) {
	for _, c := range columns {
		if c.kind == fraction {
			g.Approximate = append(g.Approximate, c.name)
		} else {
			g.Exact = append(g.Exact, c.name+map[kind]string{text: "::VARCHAR", whole: "::DOUBLE", truth: "::BOOLEAN"}[c.kind])
		}
	}
}

func (g *generator) keep(columns []column) {
	g.Flags = append(g.Flags, "--select", names(columns))
	g.SQL, g.Polars = "SELECT "+names(columns)+" FROM ("+g.SQL+")", g.Polars+".select("+quoted(columns)+")"
	g.compare(columns...)
}

// withID returns the id of a trip, some columns, and up to n others.
func (g *generator) withID(n int, columns ...column) []column {
	others := g.choose(n, func(c column) bool { return !slices.Contains(columns, c) })
	return slices.Concat([]column{{"id", field("id", whole)}}, columns, others)
}

func (g *generator) project() { g.keep(g.withID(3 + g.IntN(5))) }

func (g *generator) group() {
	keys := g.choose(1+g.IntN(2), isKey)
	results := []column{{"n", term{"count()", "count(*)", "pl.len()", whole}}}
	for i, c := range g.choose(1+g.IntN(3), func(c column) bool { return !slices.Contains(keys, c) }) {
		results = append(results, column{fmt.Sprint("a", i), pick(g, aggregates[c.kind]).of(c.reference())})
	}
	streamer, sql, polars := definitions(results)
	g.Flags = append(g.Flags, "--group-by", names(keys), "--agg", streamer)
	g.SQL = fmt.Sprintf("SELECT %s, %s FROM (%s) GROUP BY ALL", names(keys), sql, g.SQL)
	g.Polars += fmt.Sprintf(".group_by(%s).agg(%s)", quoted(keys), polars)
	g.compare(append(keys, results...)...)
}

func (g *generator) distinct() {
	keys := g.choose(1+g.IntN(3), isKey)
	g.keep(keys)
	g.Flags, g.SQL, g.Polars = append(g.Flags, "--distinct", names(keys)), "SELECT DISTINCT * FROM ("+g.SQL+")", g.Polars+".unique()"
}

// byFare orders trips without ties.
const byFare, byFareInSQL, byFareInPolars = "-fare, id", "fare DESC, id", `["fare", "id"], descending=[True, False]`

var fare = column{"fare", field("fare", fraction)}

func (g *generator) top() {
	key, n := g.choose(1, isKey)[0], 1+g.IntN(5)
	g.keep(g.withID(g.IntN(3), fare, key))
	g.Flags = append(g.Flags, "--top", fmt.Sprint(n), "--by", byFare, "--per", key.name)
	g.SQL += fmt.Sprintf(" QUALIFY row_number() OVER (PARTITION BY %s ORDER BY %s) <= %d", key.name, byFareInSQL, n)
	g.Polars += fmt.Sprintf(`.group_by("%s").agg(pl.all().top_k_by(["fare", "id"], %d, reverse=[False, True])).explode(pl.exclude("%[1]s"))`, key.name, n)
}

func (g *generator) sort() {
	g.keep(g.withID(1+g.IntN(3), fare))
	g.Flags, g.SQL, g.Polars = append(g.Flags, "--sort", byFare), g.SQL+" ORDER BY "+byFareInSQL, g.Polars+".sort("+byFareInPolars+")"
	g.Exact = append(g.Exact, "row_number() OVER ()")
}
