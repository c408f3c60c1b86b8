package parquet_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/format/encode"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/operators"
)

func series(n int, pattern, separator string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(pattern, "#", fmt.Sprint(i))
	}
	return strings.Join(items, separator)
}

func TestInference(t *testing.T) {
	sample, complete := parquet.Inference{}, parquet.Inference{Complete: true, Final: true}
	for _, c := range []struct {
		in                 parquet.Inference
		name, values, want string
	}{
		{sample, "price", `10`, "float"},
		{sample, "price", series(200, "52.52", ","), "float"},
		{sample, "price", series(1000, "#", ","), "int"},
		{sample, "paid", `1`, "float"},
		{sample, "id", `1`, "int"},
		{sample, "user_id", `1`, "int"},
		{sample, "userId", `1.5`, "float"},
		{sample, "tagIDs", `[1]`, "list<int>"},
		{sample, "n", `1,9007199254740993`, "int"},
		{sample, "n", `1,99999999999999999999`, "decimal(38,0)"},
		{sample, "n", `0.123456789012345678901,1`, "decimal(38,21)"},
		{complete, "n", `1,-2`, "int"},
		{complete, "n", `1,2.50`, "decimal(38,2)"},
		{complete, "n", `0.30000000000000004,1`, "float"},
		{complete, "n", `1e300,1`, "float"},
		{sample, "a", `true`, "bool"},
		{sample, "a", `true,1`, "text"},
		{sample, "a", `{},"a"`, "json"},
		{sample, "a", `null`, "unknown"},
		{complete, "a", `null`, "text"},
		{sample, "a", `{"b":[],"c":null,"d":{}}`, "unknown"},
		{complete, "a", `{"b":[],"c":null,"d":{}}`, "struct<b:list<text>, c:text, d:map<text>>"},
		{sample, "a", `{"userId":1},{"userid":2,"b":[[{"c":"x"}]]}`, "struct<userId:int, b:list<list<struct<c:text>>>>"},
		{sample, "a", series(40, `{"k#":true}`, ","), "map<bool>"},
		{sample, "a", "{" + series(300, `"k#":"x"`, ",") + "}", "map<text>"},
		{sample, "a", strings.Repeat("[", 99) + strings.Repeat("]", 99), strings.Repeat("list<", 64) + "json" + strings.Repeat(">", 64)},
	} {
		values, _ := new(record.Arena).Elements(record.NewJSON("[" + c.values + "]"))
		if got := parquet.Writable(c.in.Extend(c.name, types.Type{}, values)).String(); got != c.want {
			t.Errorf("%s %.40s: got %s, want %s", c.name, c.values, got, c.want)
		}
	}
}

// A lake is a folder of Parquet that several runs with one state write to.
type lake struct {
	*testing.T
	options  encode.Options
	declared string // as a struct
	agree    func(map[string][]byte)
	files    int
}

func newLake(t *testing.T) *lake {
	t.Chdir(t.TempDir())
	return &lake{T: t, declared: "struct<>"}
}

// add runs the pipeline on more records, and returns the causes for rejecting some.
func (l *lake) add(lines ...string) string {
	l.Helper()
	l.files++
	write(l.T, fmt.Sprintf("in/%03d.jsonl", l.files), strings.Join(lines, "\n")+"\n")
	store := must(checkpoint.Open("state"))
	defer store.Close()
	// A checkpoint on the way would end the part, so that a slow run gave two.
	p := flow.New(flow.Options{Store: agreeingStore{store, l.agree}, Interval: time.Hour})
	blocks := declare(fs.Read(p, must(decode.New(format.Options{})), "in"), must(types.Parse(l.declared)))
	fs.To(blocks, must(encode.NewWith(format.Parquet, l.options)), fs.Output{Path: "out/"})
	var rejects []flow.Reject
	operators.ToSlice(p.Rejects(), &rejects)
	expect.NoError(l.T, p.Run(l.Context()))
	var causes []string
	for _, reject := range rejects {
		causes = append(causes, reject.Cause.Error())
	}
	return strings.Join(causes, "\n")
}

func (l *lake) last() string {
	parts := must(filepath.Glob("out/*.parquet"))
	return parts[len(parts)-1]
}

// expectLast checks the types and the rows of the newest part.
func (l *lake) expectLast(wantTypes string, wantRows ...string) {
	l.Helper()
	last := l.last()
	expect.Equal(l.T, asJSON(l.T, last), strings.Join(wantRows, "\n")+"\n")
	expect.Equal(l.T, duckdb(l.T, "select string_agg(column_type, ', ') from (describe '%s')", last), wantTypes)
}

func TestNumbersOfAnyFormAreKept(t *testing.T) {
	l := newLake(t)
	l.add(`{"lat":52.52,"price":10}`)
	expect.Equal(t, l.add(`{"lat":0.30000000000000004,"price":11.99}`), "")
	l.expectLast("DOUBLE, DOUBLE", `{"lat":0.30000000000000004,"price":11.99}`)
}

func TestDeclaredTypesBind(t *testing.T) {
	l := newLake(t)
	l.declared = "struct<price:number, n:int, user:struct<age:int>>"
	l.add(`{"price":10,"n":null,"user":{"ok":true}}`)
	causes := l.add(`{"price":11.99,"n":1,"user":{"age":3,"ok":"yes"}}`, `{"price":0.30000000000000004}`, `{"user":{"age":1.5}}`, `{"user":7}`)
	expect.Equal(t, causes, `field "price": "0.30000000000000004" does not fit the type number, which is decimal(38,9) in Parquet: declare the field as float, or as decimal(p,s) with enough digits
field "user.age": "1.5" does not fit its type, int
field "user": "7" does not fit its type, struct<age:int>`)
	l.expectLast("DECIMAL(38,9), BIGINT, STRUCT(age BIGINT, ok BOOLEAN), JSON",
		`{"price":11.990000000,"n":1,"user":{"age":3,"ok":null},"_rescued":{"user.ok":"yes"}}`)
}

func TestAColumnKeepsItsTypeWhenAnotherIsDeclared(t *testing.T) {
	l := newLake(t)
	l.add(`{"id":1}`)
	l.declared = "struct<id:number>"
	expect.Equal(t, l.add(`{"id":2}`, `{"id":2.5}`), "")
	l.expectLast("BIGINT, JSON", `{"id":2,"_rescued":null}`, `{"id":null,"_rescued":{"id":2.5}}`)
}

func TestDriftAddsMembersAndRescuesMisfits(t *testing.T) {
	l := newLake(t)
	l.add(`{"id":1,"u":{"a.b":true,"userId":1},"items":[{"n":1}],"late":null}`)
	expect.Equal(t, l.add(`{"id":"x","ID":2,"u":{"a.b":0,"userid":3,"new":"y"},"items":[{"n":2},{"n":"3"},4],"late":[true],"none":[]}`), "")
	l.expectLast(`BIGINT, STRUCT("a.b" BOOLEAN, userId BIGINT, "new" VARCHAR), STRUCT(n DOUBLE)[], BOOLEAN[], JSON`,
		`{"id":null,"u":{"a.b":null,"userId":null,"new":"y"},"items":[{"n":2},{"n":null},null],"late":[true],`+
			`"_rescued":{"id":"x","u.userid":3,"u[\"a.b\"]":0,"items[2]":4,"items[1].n":"3","ID":2,"none":[]}}`)
	l.add(`{"late":[],"_rescued":{"from":"before"}}`)
	expect.Equal(t, asJSON(t, l.last()), `{"late":[],"id":null,"items":null,"u":null,"_rescued":{"from":"before"}}`+"\n")
}

func TestNewFieldsMayBeRescuedOrFail(t *testing.T) {
	l := newLake(t)
	l.options.NewFields = encode.RescueFields
	l.add(`{"u":{"a":true}}`)
	l.add(`{"u":{"a":true,"b":1},"c":2}`)
	l.expectLast("STRUCT(a BOOLEAN), JSON", `{"u":{"a":true},"_rescued":{"u.b":1,"c":2}}`)
	l.options.NewFields = encode.FailFields
	causes := l.add(`{"u":{"b":1}}`, `{"c":2}`, `{"u":{"a":false},"c":null}`)
	if !strings.HasPrefix(causes, `field "u.b": the output has no such field`) || strings.Count(causes, "\n") != 1 {
		t.Errorf("got %s", causes)
	}
	l.expectLast("STRUCT(a BOOLEAN), JSON", `{"u":{"a":false},"_rescued":null}`)
}

func TestASchemaSaysWhichFieldsAreNew(t *testing.T) {
	l := newLake(t)
	l.declared = "struct<u:struct<a:bool>>"
	l.options = encode.Options{NewFields: encode.RescueFields, Declared: func(name string) bool { return name == "u" }}
	l.add(`{"u":{"a":true,"b":1},"c":2}`)
	l.expectLast("STRUCT(a BOOLEAN), JSON", `{"u":{"a":true},"_rescued":{"u.b":1,"c":2}}`)
}

func TestNanosecondsAreRescued(t *testing.T) {
	l := newLake(t)
	l.declared = "struct<at:list<time>>"
	l.add(`{"at":["2024-05-01T10:00:00.123456789Z"]}`)
	l.expectLast("TIMESTAMP WITH TIME ZONE[], JSON", `{"at":["2024-05-01T10:00:00.123456Z"],"_rescued":{"at[0]":"2024-05-01T10:00:00.123456789Z"}}`)
}

func TestLanesAgreeOnEachPartOfAType(t *testing.T) {
	first := map[string][]byte{}
	agree := func(proposals map[string][]byte) {
		for path, proposed := range proposals {
			if first[path] == nil {
				first[path] = proposed
			}
			proposals[path] = first[path]
		}
	}
	l := newLake(t)
	l.agree = agree
	l.add(`{"u":{"a":true,"list":["x"]},"v":{"a":true}}`)
	l = newLake(t)
	l.agree = agree
	l.add(`{"u":{"a":1,"b":"y","list":[2]},"v":5}`)
	l.expectLast("STRUCT(a BOOLEAN, b VARCHAR, list VARCHAR[]), JSON", `{"u":{"a":null,"b":"y","list":["2"]},"_rescued":{"u.a":1,"v":5}}`)
}

func TestEverNewNamesDoNotGrowTheSchemaWithoutEnd(t *testing.T) {
	l := newLake(t)
	l.add(`{"u":{"a":true}}`)
	l.add(series(3000, `{"u":{"k#":true},"k#":true}`, "\n"))
	const members = `select count(*) from parquet_schema('%s') where type is not null`
	expect.Equal(t, duckdb(t, members, l.last()), fmt.Sprint(2047+256+1))
	expect.Equal(t, duckdb(t, `select sum(len(json_keys(_rescued))) from '%s'`, l.last()), fmt.Sprint(6000-2047-255))
}

func TestOneFileHasRescuedOnlyIfItIsUsed(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "in/1.jsonl", series(60_000, `{"id":#,"u":{"a":true}}`, "\n"))
	mustConvert(t, "in", "plain.parquet")
	write(t, "in/2.jsonl", `{"id":1.5,"u":{"b":1},"extra":1}`)
	mustConvert(t, "in", "one.parquet")
	mustConvert(t, "in", "out/")
	if rows := asJSON(t, "one.parquet"); !strings.HasSuffix(rows, `{"id":null,"u":{"a":null},"_rescued":{"id":1.5,"u.b":1,"extra":1}}`+"\n") {
		t.Errorf("the file ends in %s", rows[len(rows)-200:])
	}
	expect.Equal(t, asJSON(t, "out/part-00001.parquet"), `{"id":null,"u":{"a":null,"b":1},"extra":1,"_rescued":{"id":1.5}}`+"\n")
	expect.Equal(t, duckdb(t, "from 'plain.parquet' where id = 59999"), "59999|{'a': true}")
}

// randomValue returns JSON of a type, with nulls and empty lists at all depths.
func randomValue(random *rand.Rand, t types.Type) string {
	if random.IntN(6) == 0 {
		return "null"
	}
	var parts []string
	switch t.Kind {
	case types.List:
		for range random.IntN(4) {
			parts = append(parts, randomValue(random, t.Element()))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case types.Map:
		for i := range random.IntN(3) {
			parts = append(parts, fmt.Sprintf(`"%d":%s`, i, randomValue(random, t.Element())))
		}
	case types.Struct:
		for _, f := range t.Fields {
			parts = append(parts, fmt.Sprintf("%q:%s", f.Name, randomValue(random, f.Type)))
		}
	case types.Bool:
		return fmt.Sprint(random.IntN(2) == 0)
	case types.String:
		return fmt.Sprintf(`"text %d"`, random.IntN(50))
	default:
		return fmt.Sprint(random.Int64())
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func TestNestedValuesSurviveManyPages(t *testing.T) {
	l := newLake(t)
	l.declared = "struct<v:struct<z:list<list<int>>, a:map<struct<b:bool, c:list<text>>>, m:map<int, list<bool>>, s:struct<t:text>>>"
	random, declared := rand.New(rand.NewPCG(5, 6)), must(types.Parse(l.declared))
	rows := make([]string, 40_000)
	for i := range rows {
		rows[i] = `{"v":` + randomValue(random, declared.Member("v")) + "}"
	}
	expect.Equal(t, l.add(rows...), "")
	l.expectLast("STRUCT(z BIGINT[][], a MAP(VARCHAR, STRUCT(b BOOLEAN, c VARCHAR[])), m MAP(BIGINT, BOOLEAN[]), s STRUCT(t VARCHAR))", rows...)
	duckdb(t, "copy (from 'out/*.parquet') to 'theirs.jsonl'")
	expect.Equal(t, string(must(os.ReadFile("theirs.jsonl"))), strings.Join(rows, "\n")+"\n")
}

func TestASpoolOfTheFirstReleaseIsSealed(t *testing.T) {
	const spool = "streamer parquet spool 1\n" + `{"Names":["n"],"Types":[{"Kind":"decimal","Precision":9,"Scale":2}]}` + "\n" +
		"\x02\x00\x00\x00" + "\x0a\x00\x00\x00" + "\x01\x07\x00\x00\x00\x00\x00\x00\x00" + "\x00"
	t.Chdir(t.TempDir())
	var file strings.Builder
	expect.NoError(t, parquet.Seal(&file, strings.NewReader(spool)))
	write(t, "old.parquet", file.String())
	expect.Equal(t, asJSON(t, "old.parquet"), `{"n":0.07}`+"\n"+`{"n":null}`+"\n")
}

// declare gives fields their types, and leaves their values as they are.
func declare(blocks record.Stream, declared types.Type) record.Stream {
	return flow.Apply(blocks, func() flow.Step[record.Block, record.Block] {
		return func(_ context.Context, in *flow.Batch[record.Block], out *flow.Batch[record.Block]) error {
			for _, block := range in.Items {
				for _, f := range declared.Fields {
					block = (&record.Setter{Name: f.Name}).Apply(new(record.Arena), block, record.Typed{Column: block.Field(f.Name), Type: f.Type})
				}
				out.Items = append(out.Items, block)
			}
			return nil
		}
	})
}

// An agreeingStore is that of a lane in a cluster, unless agree is nil.
type agreeingStore struct {
	checkpoint.Store
	agree func(map[string][]byte)
}

func (s agreeingStore) Capabilities() checkpoint.Capabilities {
	capabilities := s.Store.Capabilities()
	if s.agree != nil {
		capabilities.Agree = func(_ context.Context, _ string, proposals map[string][]byte) (map[string][]byte, error) {
			s.agree(proposals)
			return proposals, nil
		}
	}
	return capabilities
}
