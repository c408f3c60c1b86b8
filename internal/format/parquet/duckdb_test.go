package parquet_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func duckdb(t *testing.T, query string, args ...any) string {
	t.Helper()
	if _, err := exec.LookPath("duckdb"); err != nil {
		t.Skip("duckdb is not on PATH")
	}
	output, err := exec.Command("duckdb", "-list", "-noheader", "-c", fmt.Sprintf(query, args...)).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return strings.TrimSpace(string(output))
}

// everyType lists, for each type, a value in SQL, the value that streamer reads, and the type that streamer writes.
var everyType = [][3]string{
	{`true`, `true`, "BOOLEAN"},
	{`(-5)::tinyint`, `-5`, "INTEGER"},
	{`4294967295::uinteger`, `4294967295`, "BIGINT"},
	{`(-9223372036854775808)::bigint`, `-9223372036854775808`, "BIGINT"},
	{`18446744073709551615::ubigint`, `18446744073709551615`, "UBIGINT"},
	{`0.1::float`, `0.1`, "FLOAT"},
	{`1e300::double`, `1e+300`, "DOUBLE"},
	{`'nan'::double`, `"NaN"`, "DOUBLE"},
	{`'-inf'::float`, `"-Infinity"`, "FLOAT"},
	{`-1.5::decimal(4,2)`, `-1.50`, "DECIMAL(4,2)"},
	{`12345678901234.5678::decimal(18,4)`, `12345678901234.5678`, "DECIMAL(18,4)"},
	{`-0.05::decimal(30,2)`, `-0.05`, "DECIMAL(30,2)"},
	{`'-1234567890123456789012345678.0123456789'::decimal(38,10)`, `-1234567890123456789012345678.0123456789`, "DECIMAL(38,10)"},
	{`'é"' || chr(10)`, `"é\"\n"`, "VARCHAR"},
	{`''`, `""`, "VARCHAR"},
	{`'abc'::blob`, `"YWJj"`, "BLOB"},
	{`date '1969-12-31'`, `"1969-12-31"`, "DATE"},
	{`timestamp '1960-01-02 03:04:05.678901'`, `"1960-01-02T03:04:05.678901"`, "TIMESTAMP"},
	{`timestamp_ms '2024-01-02 03:04:05.678'`, `"2024-01-02T03:04:05.678"`, "TIMESTAMP"},
	{`timestamp_ns '1969-01-02 03:04:05.123456789'`, `"1969-01-02T03:04:05.123456789"`, "TIMESTAMP_NS"},
	{`timestamptz '2024-01-02 03:04:05+02'`, `"2024-01-02T01:04:05Z"`, "TIMESTAMP WITH TIME ZONE"},
	{`time '23:59:01.5'`, `"23:59:01.5"`, "VARCHAR"},
	{`uuid '00112233-4455-6677-8899-aabbccddeeff'`, `"00112233-4455-6677-8899-aabbccddeeff"`, "VARCHAR"},
	{`'b'::enum('a','b')`, `"b"`, "VARCHAR"},
	{`interval '1 month 2 days 3 seconds'`, `{"months":1,"days":2,"milliseconds":3000}`, "JSON"},
	{`'{"a": [1, 2]}'::json`, `{"a":[1,2]}`, "JSON"},
	{`[1, null, 3]`, `[1,null,3]`, "INTEGER[]"},
	{`[[], null, ['a', 'b'], ['c']]`, `[[],null,["a","b"],["c"]]`, "VARCHAR[][]"},
	{`{'z': 1.5, 'a': {'day': date '2024-05-07', 'none': null::int}}`, `{"z":1.5,"a":{"day":"2024-05-07","none":null}}`, `STRUCT(z DECIMAL(2,1), a STRUCT("day" DATE, "none" INTEGER))`},
	{`[{'a': 1, 'b': [2, 3]}, null, {'a': 4, 'b': []}]`, `[{"a":1,"b":[2,3]},null,{"a":4,"b":[]}]`, "STRUCT(a INTEGER, b INTEGER[])[]"},
	{`map {1: ['x'], 2: null}`, `{"1":["x"],"2":null}`, "MAP(INTEGER, VARCHAR[])"},
	{`map {}::map(varchar, int)`, `{}`, "MAP(VARCHAR, INTEGER)"},
	{`[timestamp_ns '2024-01-02 03:04:05.123456789']`, `["2024-01-02T03:04:05.123456789"]`, "TIMESTAMP_NS[]"},
	{`map {date '2024-05-07': 'nan'::double}`, `{"2024-05-07":"NaN"}`, "MAP(DATE, DOUBLE)"},
	{`map {true: 'abc'::blob}`, `{"true":"YWJj"}`, "MAP(BOOLEAN, BLOB)"},
}

func TestEveryTypeOfDuckDB(t *testing.T) {
	t.Chdir(t.TempDir())
	var columns, values, nulls, types []string
	for i, c := range everyType {
		name := fmt.Sprint("c", len(everyType)-i)
		columns = append(columns, fmt.Sprintf("case when range <> 1 then %s end as %s", c[0], name))
		values, nulls, types = append(values, fmt.Sprintf("%q:%s", name, c[1])), append(nulls, fmt.Sprintf("%q:null", name)), append(types, c[2])
	}
	want := fmt.Sprintf("{%s}\n{%s}\n{%[1]s}\n", strings.Join(values, ","), strings.Join(nulls, ","))
	duckdb(t, "copy (select %s from range(3)) to 'theirs.parquet' (compression uncompressed)", strings.Join(columns, ","))
	expect.Equal(t, asJSON(t, "theirs.parquet"), want)

	mustConvert(t, "theirs.parquet", "ours.parquet")
	expect.Equal(t, duckdb(t, "select column_type from (describe 'ours.parquet')"), strings.Join(types, "\n"))
	duckdb(t, "copy (from 'ours.parquet') to 'again.parquet'")
	expect.Equal(t, asJSON(t, "again.parquet"), want)
	damage(t, must(os.ReadFile("theirs.parquet")))
}

func TestManyRowGroupsBothWays(t *testing.T) {
	const rows = `select range id, 'name ' || range * 7919 as name, ['a', 'b', null][range % 3 + 1] kind, range % 2 = 0 even,
		((range - 500) / 100)::decimal(20,2) price, range / 7 ratio, make_timestamp(range * 1000003) seen, range(range % 4) list from range(50000)`
	for theirs, ours := range map[string]fs.Compression{"snappy": "", "zstd, parquet_version v2": fs.Zstd, "gzip": fs.Gzip} {
		t.Run(theirs, func(t *testing.T) {
			t.Chdir(t.TempDir())
			duckdb(t, "copy (%s) to 'theirs.parquet' (row_group_size 12000, compression %s)", rows, theirs)
			if rejects, err := convert(flow.Options{Workers: 4}, "theirs.parquet", fs.Output{Path: "ours.parquet", Compress: ours}); err != nil || rejects != nil {
				t.Fatal(err, len(rejects))
			}
			expect.Equal(t, duckdb(t, `select count(*), count(*) filter (a is not distinct from b)
				from (select * replace (list::bigint[] as list) from 'ours.parquet') a positional join 'theirs.parquet' b`), "50000|50000")
			codec, _, _ := strings.Cut(theirs, ",")
			expect.Equal(t, duckdb(t, "select distinct lower(compression) from parquet_metadata('ours.parquet')"), codec)
			expect.Equal(t, duckdb(t, "select count(*) from 'ours.parquet' where price < -4.98"), "2") // by way of the statistics
		})
	}
}

func TestLargeOutputHasSeveralRowGroups(t *testing.T) {
	t.Chdir(t.TempDir())
	duckdb(t, "copy (select range id, repeat('x', 1000) || range padded from range(100000)) to 'in.csv'")
	mustConvert(t, "in.csv", "ours.parquet")
	expect.Equal(t, duckdb(t, "select num_row_groups from parquet_file_metadata('ours.parquet')"), "2")
	expect.Equal(t, duckdb(t, "select count(*) from 'ours.parquet' where padded = repeat('x', 1000) || id"), "100000")
}

func TestPartitionsOfCSVAreStrings(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "in.csv", "zip,day,\"a,b\"\n007,mon,1.50\n008,tue,\n009,mon,3\n")
	must(convert(flow.Options{}, "in.csv", fs.Output{Path: "out/", PartitionBy: []string{"day"}}))
	expect.Equal(t, duckdb(t, "select *, typeof(zip) from 'out/*/*.parquet' order by zip"), "007|1.50|mon|VARCHAR\n008||tue|VARCHAR\n009|3|mon|VARCHAR")
}
