package spec

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/spf13/pflag"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// parse reads a command line, with a YAML file at dir/p.yaml unless text is empty.
func parse(t *testing.T, dir, text string, args ...string) (*Spec, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	var file string
	if text != "" {
		file = filepath.Join(dir, "p.yaml")
		expect.NoError(t, os.MkdirAll(dir, 0o777))
		expect.NoError(t, os.WriteFile(file, []byte(text), 0o666))
		args = append(args, "-c", file)
	}
	var flags Flags
	set := pflag.NewFlagSet("test", pflag.ContinueOnError)
	flags.Register(set, func(Option) bool { return true })
	expect.NoError(t, set.Parse(args))
	return flags.SpecOf(file, set.Args())
}

const everyShape = `
name: orders
input:
  paths: [inbox/, "s3://shop/orders/"]
  columns: [id, Order Date, 007]
  types: {id: int, price: number}
  exclude: "*.bak"
  no-header: true
  since: 2024-05-07
  max-record: 1MiB
steps:
  - where: >
      price > 1.50
      and id != 0
  - set: {total: price * qty, rate: 0.10}
  - select: [id, {sum: total + 1}]
  - group-by: [a, b]
  - agg: {n: count()}
    window: 1m/10s
    time: at
    lateness: 30s
  - sort: [-n, a]
  - limit: 10
outputs:
  - to: out/
    format: &format jsonl
    roll-interval: 0
  - to: nats://127.0.0.1:4222/orders.{a}
    format: *format
    pack: 5
    roll-interval: 0
workers: 2
nats: {token: secret}
s3: {region: eu-west-1}
`

func TestFlagsAndYAMLSayTheSame(t *testing.T) {
	fromFile, err := parse(t, ".", everyShape)
	expect.NoError(t, err)
	fromFlags, err := parse(t, ".", "", "inbox/", "s3://shop/orders/", "--name", "orders",
		"--columns", "id, Order Date, 007", "--types", "id:int, price:number", "--exclude", "*.bak", "--no-header",
		"--since", "2024-05-07T02:00:00+02:00", "--max-record", "1048576",
		"--where", "price > 1.50 and id != 0", "--set", "total = price * qty, rate = 0.10", "--select", "id, sum = total + 1",
		"--group-by", "a, b", "--agg", "n = count()", "--window", "1m/10s", "--time", "at", "--lateness", "30s",
		"--sort", "-n, a", "--limit", "10", "--pack", "5", "-o", "out/", "-o", "nats://127.0.0.1:4222/orders.{a}",
		"--output-format", "JSONL", "--roll-interval", "0", "--workers", "2", "--nats-token", "secret", "--s3-region", "eu-west-1")
	expect.NoError(t, err)
	expect.Equal(t, fromFile.Steps[1].Place, "p.yaml:15:10")
	for i := range fromFile.Steps {
		fromFile.Steps[i].Place = ""
	}
	expect.Equal(t, fromFile, fromFlags)
	expect.Equal(t, fromFile.Outputs[0].RollInterval.ZeroAs(-1), -1)
	expect.Equal(t, fromFile.Input.Since.Time, time.Date(2024, 5, 7, 0, 0, 0, 0, time.UTC))
}

func TestNeighbouringFlagsFormOneStep(t *testing.T) {
	s, err := parse(t, ".", "", strings.Fields("--on k --lookup t.csv --agg n --group-by a --group-by b --agg m --agg o --where x --where y --distinct k --within 7d --limit 0")...)
	expect.NoError(t, err)
	var steps []string
	for _, step := range s.Steps {
		steps = append(steps, step.String())
	}
	expect.Equal(t, steps, []string{
		"--lookup t.csv --on k", "--group-by a --agg n", "--group-by b --agg m", "--agg o", "--where x", "--where y",
		"--distinct k --within 168h0m0s", "--limit 0",
	})
}

func TestSharedOptionsGoToTheStepBesideThem(t *testing.T) {
	for _, c := range [][3]string{
		{"", "--on k --within -5m..1h --time t --join o --as p --time u --agg n", "--join o --as p --on k --time t --within -5m0s..1h0m0s; --agg n --time u"},
		{"", "--distinct k --within 1h --time t --window 1m --agg n", "--distinct k --within 1h0m0s; --agg n --window 1m --time t"},
		{"", "--distinct k --within 1h --time t --window 1m --time u --agg n", "--time t --distinct k --within 1h0m0s; --agg n --window 1m --time u"},
		{"", "--by -n --top 3 --per k", "--top 3 --by -n --per k"},
		{"steps: [{agg: n}, {time: t, distinct: k, within: 1h}]", "", "--agg n; --time t --distinct k --within 1h0m0s"},
		{"steps: [{agg: n}]", "--group-by k --agg m", "--agg n; --group-by k --agg m"},
		{"steps: [{distinct: k}]", "--within 1h --time t --join o", "--distinct k; --join o --time t --within 1h0m0s"},
		{"steps: [{agg: n, window: 1m, time: t}]", "--lateness 5s --where x", "--agg n --window 1m --time t --lateness 5s; --where x"},
	} {
		s, err := parse(t, ".", c[0], strings.Fields(c[1])...)
		expect.NoError(t, err)
		var steps []string
		for _, step := range s.Steps {
			steps = append(steps, step.String())
		}
		expect.Equal(t, strings.Join(steps, "; "), c[2])
	}
}

func TestFlagsOverrideTheFileAndTheFileTheEnvironment(t *testing.T) {
	t.Setenv("NATS_TOKEN", "from-env")
	t.Setenv("NATS_USER", "from-env")
	s, err := parse(t, ".", everyShape, "other/", "--exclude", "a", "--exclude", "b", "--no-header=false", "--drop", "x", "--output-format", "parquet")
	expect.NoError(t, err)
	expect.Equal(t, s.Input.Paths, []string{"other/"})
	expect.Equal(t, s.Input.Exclude, []string{"a", "b"})
	expect.Equal(t, s.Input.NoHeader, false)
	expect.Equal(t, []string{s.Steps[0].Kind, s.Steps[len(s.Steps)-1].Kind}, []string{"where", "drop"})
	expect.Equal(t, []string{s.Outputs[0].Format, s.Outputs[1].Format}, []string{"parquet", "jsonl"})
	expect.Equal(t, []string{s.NATS.Token, s.NATS.User}, []string{"secret", "from-env"})
}

func TestAFormatGoesToTheOutputsThatCanHaveIt(t *testing.T) {
	for format, want := range map[string]string{"delta": "delta,,,", "parquet": "parquet,,parquet,parquet", "csv": "csv,csv,csv,"} {
		s, err := parse(t, ".", "", "-o", "lake/", "-o", "nats://h:1/s", "-o", "-", "-o", "iceberg://a/b", "--output-format", format)
		expect.NoError(t, err)
		var formats []string
		for _, o := range s.Outputs {
			formats = append(formats, o.Format)
		}
		expect.Equal(t, strings.Join(formats, ","), want)
	}
}

func TestPathsAreRelativeToTheFile(t *testing.T) {
	s, err := parse(t, "jobs[1]", `
input:
  paths: ["a,{b,c}/*.csv,s3://x/y", "-", "nats://h1:1,h2:2/s"]
  after: move:done/
steps: [{lookup: ../t.csv, on: k}]
outputs: [{to: out/}, {to: "-"}, {to: "s3://x/z/"}]
state: s
`)
	expect.NoError(t, err)
	expect.Equal(t, s.Name, "p")
	paths := slices.Concat(s.Input.Paths, []string{s.Input.After, s.Steps[0].Lookup, s.Outputs[0].To, s.Outputs[1].To, s.Outputs[2].To, s.State})
	expect.Equal(t, filepath.ToSlash(strings.Join(paths, " ")),
		"jobs[[]1]/a,jobs[[]1]/{b,c}/*.csv,s3://x/y - nats://h1:1,h2:2/s move:jobs[1]/done/ t.csv jobs[1]/out/ - s3://x/z/ jobs[1]/s")
}

func TestATildeIsTheHomeDirectory(t *testing.T) {
	t.Setenv("HOME", "/h")
	t.Setenv("USERPROFILE", "/h")
	s, err := parse(t, "jobs", "outputs: [{to: ~/out/}]", "~/a/*.csv,~b,~/c", "--state=~/state", "--after", "move:~/done")
	expect.NoError(t, err)
	expect.Equal(t, []string{s.Input.Paths[0], s.Outputs[0].To, s.State, s.Input.After}, []string{"/h/a/*.csv,~b,/h/c", "/h/out/", "/h/state", "move:/h/done"})
}

func TestVariablesAreValuesAndNeverYAML(t *testing.T) {
	t.Setenv("SECRET", "a: [b\n#c ${OTHER}")
	t.Setenv("N", "3")
	s, err := parse(t, ".", "workers: ${N}\nnats:\n  password: ${SECRET}\n  user: ${NO_SUCH_VARIABLE:-guest} $${N} ${1} $N\n")
	expect.NoError(t, err)
	expect.Equal(t, s.Workers, 3)
	expect.Equal(t, s.NATS, NATS{Password: "a: [b\n#c ${OTHER}", User: "guest ${N} ${1} $N"})
}

func TestMistakesInYAMLHaveTheirPlace(t *testing.T) {
	for text, want := range map[string]string{
		"inptu: {}":                               `p.yaml:1:1: unknown key "inptu": did you mean "input"?`,
		"input:\n  format: xml":                   `p.yaml:2:11: format "xml" is not one of`,
		"where: a":                                `p.yaml:1:1: unknown key "where": it belongs under steps or outputs`,
		"input:\n  steps: []":                     `unknown key "steps": it belongs at the top level`,
		"steps:\n- filter: a":                     "of where, require, set, select",
		"input: {paths: [*.csv]}":                 "if it is a glob, put it in quotes",
		"steps:\n- where: a ? b : c":              "put a value in single quotes",
		"input: inbox/":                           "p.yaml:1:8: expected keys with values, such as paths",
		"workers: many":                           `p.yaml:1:10: workers "many" is not a whole number`,
		"state:":                                  "state needs a value",
		"state: [a, b]":                           "p.yaml:1:8: state takes one value",
		"state: {a: b}":                           "state takes one value",
		"state: a\nstate: b":                      "p.yaml:2:1:",
		"steps:\n- where: !done":                  "put it in quotes",
		"outputs:\n- format: csv":                 `p.yaml:2:3: this output lacks "to"`,
		"outputs: [{}]":                           `p.yaml:1:11: this output lacks "to"`,
		"outputs:\n- {to: out/, pack: 2}":         "p.yaml:2:14: pack is only for these outputs: NATS",
		"name: a\n---\nname: b":                   "has 2 YAML documents",
		"# nothing":                               "has 0 YAML documents",
		"steps: &a [*a]":                          "p.yaml:1:",
		"nats:\n  password: hunter2\n user: [a\n": "p.yaml:3:",
	} {
		if _, err := parse(t, ".", text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestSubjectsAreTakenOutOfCommaLists(t *testing.T) {
	input := Input{Paths: []string{"nats://u:p@h1:1,h2:2/a.>", "x.csv,tls://h:1/b,{y,z}", "nats://h:1/c,w"}}
	files, subjects := input.Sources()
	expect.Equal(t, files, []string{"x.csv,{y,z}", "w"})
	expect.Equal(t, subjects, []string{"nats://u:p@h1:1,h2:2/a.>", "tls://h:1/b", "nats://h:1/c"})
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	text, err := Schema()
	expect.NoError(t, err)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	expect.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	expect.NoError(t, compiler.AddResource("schema.json", document))
	schema, err := compiler.Compile("schema.json")
	expect.NoError(t, err)
	t.Setenv("N", "3")
	for _, text := range []string{
		everyShape, "workers: ${N}", "workers: many", "inptu: {}", "input: {format: xml}", "steps: [{wehre: a}]",
		"outputs: [{format: csv}]", "outputs: {to: out/}", "state: [a]",
	} {
		asJSON, err := yaml.YAMLToJSON([]byte(text))
		expect.NoError(t, err)
		instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
		expect.NoError(t, err)
		if _, loaded := parse(t, ".", text); (loaded == nil) != (schema.Validate(instance) == nil) {
			t.Errorf("%q: the loader says %v, the schema %v", text, loaded, schema.Validate(instance))
		}
	}
}
