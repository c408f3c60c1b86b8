package delta_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/streamer/streamer/connectors/delta"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/tabletest"
)

// everyEngine runs a test with each engine that is installed. filter is Python that
// defines where(condition), the ids of the rows that the engine finds for an SQL condition.
func everyEngine(t *testing.T, test func(t *testing.T, engine *tabletest.Engine, filter string)) {
	t.Run("deltalake", func(t *testing.T) {
		test(t, tabletest.Python(t), `where = lambda condition: sorted(pa.table(engine.module.QueryBuilder().register("t", table()).execute("select id from t where " + condition).read_all())["id"].to_pylist())`)
	})
	t.Run("Spark", func(t *testing.T) {
		test(t, tabletest.Spark(t), `where = lambda condition: sorted(row.id for row in table().where(condition).collect())`)
	})
}

type address struct {
	City string `json:"city"`
	Zip  *int32 `json:"zip"`
}

type customer struct {
	ID      int64            `parquet:"id"`
	Name    string           `parquet:"full name"`
	Active  bool             `parquet:"active"`
	Score   float64          `parquet:"score"`
	Seen    time.Time        `parquet:"seen"`
	Photo   []byte           `parquet:"photo"`
	Home    *address         `parquet:"home"`
	Tags    []string         `parquet:"tags"`
	Limits  map[string]int64 `parquet:"limits"`
	Region  string           `parquet:"region"`
	Hour    time.Time        `parquet:"hour"`
	Balance uint64           `parquet:"balance"`
}

func TestEnginesReadEveryTypeAndSkipFilesRightly(t *testing.T) {
	t.Parallel()
	hour := time.Date(2024, 5, 7, 12, 0, 0, 0, time.UTC)
	long := string(slices.Repeat([]rune{'é'}, 100))
	rows := []customer{
		{1, "Ann", true, 1.5, hour.Add(1500 * time.Microsecond), []byte{0, 255}, &address{"Oslo", new(int32(150))}, []string{"a", ""}, map[string]int64{"x": 1}, "a b/c+%=é", hour, math.MaxUint64},
		{ID: 2, Name: long, Seen: hour, Hour: hour.Add(time.Hour)},
	}
	want := []string{
		`{"id":1,"full name":"Ann","active":true,"score":1.5,"seen":"2024-05-07T12:00:00.001500+00:00","photo":"00ff","home":{"city":"Oslo","zip":150},` +
			`"tags":["a",""],"limits":{"x":1},"region":"a b/c+%=é","hour":"2024-05-07T12:00:00+00:00","balance":"18446744073709551615"}`,
		`{"id":2,"full name":"` + long + `","active":false,"score":0.0,"seen":"2024-05-07T12:00:00+00:00","photo":null,"home":null,` +
			`"tags":null,"limits":null,"region":null,"hour":"2024-05-07T13:00:00+00:00","balance":"0"}`,
	}
	everyEngine(t, func(t *testing.T, engine *tabletest.Engine, filter string) {
		dir := tempDir(t)
		to, table := delta.Output[customer]{Path: dir + "/a table", PartitionBy: []string{"region", "hour"}, RollInterval: -1}, tabletest.Table{Name: dir + "/a table"}
		columns := []string{"id", "full name", "active", "score", "seen", "photo", "home", "tags", "limits", "region", "hour", "balance"}
		expect.NoError(t, write(nil, to, rows))
		expect.Equal(t, engine.Rows(table, columns...), want)

		// Now the rows have been rewritten, and only a checkpoint is left of the log's start.
		to.Key, to.KeepVersions = []string{"id"}, -1
		expect.NoError(t, write(&flowtest.State{Dir: dir + "/state"}, to, slices.Repeat([][]customer{rows}, 11)...))
		expect.Equal(t, engine.Rows(table, columns...), want)
		expect.Equal(t, engine.Run(table, filter+`
result = [where(c) for c in [
    "seen > timestamp '2024-05-07 12:00:00.0012'", "score < 1", "home.zip = 150", "home.city is null", "active", "balance > 18446744073709551614",
    "`+"`full name`"+` >= '`+long+`'", "region = 'a b/c+%=é'", "region is null", "hour = timestamp '2024-05-07 13:00:00'"]]`),
			[]string{"[1]", "[2]", "[1]", "[2]", "[1]", "[1]", "[2]", "[1]", "[2]", "[2]"})
	})
}

func TestRewritingAnotherEnginesFilesKeepsEveryValue(t *testing.T) {
	t.Parallel()
	engine, table := tabletest.Python(t), tabletest.Table{Name: tempDir(t)}
	engine.Run(table, `
import datetime as dt, decimal
moment, nan = dt.datetime(1969, 12, 31, 23, 59, 59, 999999), float("nan")
scalars = {
    "small": (pa.int8(), -128), "single": (pa.float32(), 0.1), "nan": (pa.float64(), nan), "tiny": (pa.float64(), 5e-324), "blob": (pa.binary(), b'\xff\x00"'),
    "wide": (pa.decimal128(38, 10), decimal.Decimal("-1234567890123456789012345678.0123456789")), "day": (pa.date32(), dt.date(1, 1, 1)),
    "local": (pa.timestamp("us"), moment), "utc": (pa.timestamp("us", "UTC"), moment), "empty": (pa.string(), ""), "word": (pa.string(), "NULL"),
}
inner = pa.struct([(name, t) for name, (t, _) in scalars.items()])
values = {name: v for name, (_, v) in scalars.items()}
schema = pa.schema([pa.field("id", pa.int64(), nullable=False), ("part", pa.date32()), *inner, ("inner", inner), ("list", pa.list_(inner)), ("map", pa.map_(pa.int32(), inner))])
row = {"part": dt.date(2024, 5, 7), **values, "inner": values, "list": [values, None], "map": [(7, values)]}
engine.write(pa.Table.from_pylist([{"id": 1, **row}, {"id": 2, **row}], schema), partition_by=["part"])
table().create_checkpoint()`)
	before := engine.Rows(table)

	type update struct {
		ID    *int64 `parquet:"id"`
		Part  string `parquet:"part"`
		Small int64  `parquet:"small"`
	}
	expect.NoError(t, write(nil, delta.Output[update]{Path: table.Name, Key: []string{"id"}}, []update{{new(int64(2)), "8 May 2024", 127}}))
	expect.Equal(t, engine.Rows(table)[0], before[0])
	expect.Equal(t, engine.Rows(table, "id", "part", "small"), []string{`{"id":1,"part":"2024-05-07","small":-128}`, `{"id":2,"part":"2024-05-08","small":127}`})

	for cause, row := range map[string]update{
		"requires one":     {nil, "2024-05-08", 1},
		"of 8 bits":        {new(int64(3)), "2024-05-08", 128},
		"fit its type, da": {new(int64(3)), "soon", 1},
	} {
		expect.Error(t, write(nil, delta.Output[update]{Path: table.Name}, []update{row}), cause)
	}
}
