package untuned

import "strings"

// A kind says what a column can be used for, and how it is compared.
type kind int

const (
	text kind = iota
	whole
	fraction
	truth
)

// A term is an expression, as streamer, DuckDB and Polars spell it.
type term struct {
	streamer, sql, polars string
	kind                  kind
}

func field(name string, k kind) term { return term{name, name, `c("` + name + `")`, k} }

// of returns the term with another in place of each X.
func (t term) of(x term) term {
	fill := func(template, with string) string { return strings.ReplaceAll(template, "X", with) }
	return term{fill(t.streamer, x.streamer), fill(t.sql, x.sql), fill(t.polars, x.polars), t.kind}
}

var fields = []term{
	field("city", text), field("route", text), field("remark", text), field("rider", whole), field("seats", whole),
	field("fare", fraction), field("rating", fraction), field("paid", truth),
}

// polarsTime stands for the time of a trip, which Polars has as text unless it reads Parquet.
const polarsTime = "TIME"

var conditions = []term{
	{`fare > 15`, `fare > 15`, `(c("fare") > 15)`, truth},
	{`fare >= 10 and fare < 12.5`, `fare >= 10 AND fare < 12.5`, `(c("fare") >= 10) & (c("fare") < 12.5)`, truth},
	{`seats in [1, 2, 5]`, `seats IN (1, 2, 5)`, `c("seats").is_in([1, 2, 5])`, truth},
	{`rating != nil`, `rating IS NOT NULL`, `c("rating").is_not_null()`, truth},
	{`(rating < 2 or seats > 6)`, `(rating < 2 OR seats > 6)`, `((c("rating") < 2) | (c("seats") > 6))`, truth},
	{`paid`, `paid`, `c("paid")`, truth},
	{`city != "Kenlo"`, `city <> 'Kenlo'`, `(c("city") != "Kenlo")`, truth},
	{`city in ["Kenba", "Lolo", "Mirvo"]`, `city IN ('Kenba', 'Lolo', 'Mirvo')`, `c("city").is_in(["Kenba", "Lolo", "Mirvo"])`, truth},
	{`route startsWith "ken"`, `starts_with(route, 'ken')`, `c("route").str.starts_with("ken")`, truth},
	{`remark contains "a"`, `contains(remark, 'a')`, `c("remark").str.contains("a", literal=True)`, truth},
	{`rider % 3 == 0`, `rider % 3 = 0`, `(c("rider") % 3 == 0)`, truth},
	{`fare * seats > 50.005`, `fare * seats > 50.005`, `(c("fare") * c("seats") > 50.005)`, truth},
	{`hour(ts) >= 7`, `hour(ts) >= 7`, `(TIME.dt.hour() >= 7)`, truth},
	{`ts >= "2025-03-04"`, `ts >= '2025-03-04'`, `(TIME >= pl.datetime(2025, 3, 4))`, truth},
}

var computed = []term{
	{`upper(city)`, `upper(city)`, `c("city").str.to_uppercase()`, text},
	{`substr(route, 0, 3)`, `substr(route, 1, 3)`, `c("route").str.slice(0, 3)`, text},
	{`replace(remark, " ", "_")`, `replace(remark, ' ', '_')`, `c("remark").str.replace_all(" ", "_", literal=True)`, text},
	{`city + "/" + route`, `city || '/' || route`, `(c("city") + "/" + c("route"))`, text},
	{`split(route, "-")[0]`, `split_part(route, '-', 1)`, `c("route").str.split("-").list.first()`, text},
	{`fare > 20 ? "high" : "low"`, `CASE WHEN fare > 20 THEN 'high' ELSE 'low' END`, `pl.when(c("fare") > 20).then(pl.lit("high")).otherwise(pl.lit("low"))`, text},
	{`format_time(ts, "%Y-%m-%d")`, `strftime(ts, '%Y-%m-%d')`, `TIME.dt.strftime("%Y-%m-%d")`, text},
	{`len(remark)`, `length(remark)`, `c("remark").str.len_chars()`, whole},
	{`hour(ts)`, `hour(ts)`, `TIME.dt.hour().cast(pl.Int64)`, whole},
	{`weekday(ts)`, `isodow(ts)`, `TIME.dt.weekday().cast(pl.Int64)`, whole},
	{`rider % 1000`, `rider % 1000`, `(c("rider") % 1000)`, whole},
	{`floor(fare / 5)`, `floor(fare / 5)`, `(c("fare") / 5).floor()`, whole},
	{`seats * 2 + 1`, `seats * 2 + 1`, `(c("seats") * 2 + 1)`, whole},
	{`fare * seats`, `fare * seats`, `(c("fare") * c("seats"))`, fraction},
	{`fare / seats`, `fare / seats`, `(c("fare") / c("seats"))`, fraction},
	{`round(fare / 7, 2)`, `round(fare / 7, 2)`, `(c("fare") / 7).round(2)`, fraction},
	{`rating ?? 0`, `coalesce(rating, 0)`, `c("rating").fill_null(0)`, fraction},
	{`abs(fare - 20)`, `abs(fare - 20)`, `(c("fare") - 20).abs()`, fraction},
	{`sqrt(fare)`, `sqrt(fare)`, `c("fare").sqrt()`, fraction},
	{`paid ? fare : 0`, `CASE WHEN paid THEN fare ELSE 0 END`, `pl.when(c("paid")).then(c("fare")).otherwise(0)`, fraction},
	{`seats > 4 and paid`, `seats > 4 AND paid`, `((c("seats") > 4) & c("paid"))`, truth},
}

// aggregates has those that apply to each kind.
var aggregates = map[kind][]term{
	text:     {{`min(X)`, `min(X)`, `X.min()`, text}, {`max(X)`, `max(X)`, `X.max()`, text}, countDistinct},
	whole:    append([]term{countDistinct}, ofNumbers...),
	fraction: append([]term{{`stddev(X)`, `stddev(X)`, `X.std()`, fraction}, {`percentile(X, 0.5)`, `median(X)`, `X.median()`, fraction}}, ofNumbers...),
	truth:    {{`count_if(X)`, `count(*) FILTER (X)`, `X.sum()`, whole}},
}

var (
	countDistinct = term{`count_distinct(X)`, `count(DISTINCT X)`, `X.n_unique()`, whole}
	ofNumbers     = []term{
		{`sum(X)`, `sum(X)`, `X.sum()`, fraction},
		{`avg(X)`, `avg(X)`, `X.mean()`, fraction},
		{`min(X)`, `min(X)`, `X.min()`, fraction},
		{`max(X)`, `max(X)`, `X.max()`, fraction},
	}
)
