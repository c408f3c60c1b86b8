package parquet_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	metadata "github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// withFooter returns a file whose metadata has been changed.
func withFooter(file []byte, change func(*metadata.FileMetaData)) []byte {
	footer := must(pq.OpenFile(bytes.NewReader(file), int64(len(file)))).Metadata()
	change(footer)
	encoded := must(thrift.Marshal(new(thrift.CompactProtocol), footer))
	pages := file[:len(file)-8-int(binary.LittleEndian.Uint32(file[len(file)-8:]))]
	return slices.Concat(pages, encoded, binary.LittleEndian.AppendUint32(nil, uint32(len(encoded))), []byte("PAR1"))
}

func fileOf[T any](rows []T, options ...pq.WriterOption) []byte {
	var file bytes.Buffer
	must(0, pq.Write(&file, rows, options...))
	return file.Bytes()
}

type repetitive struct {
	Text string   `parquet:"text,dict"`
	List []string `parquet:"list,dict"`
}

func TestSectionsOfADictionaryAreBoundedInBytes(t *testing.T) {
	const rows = 2000
	for name, c := range map[string]struct {
		size, from, to int // the rows from..to have a text of this size
		inList         bool
		mostSections   int
	}{
		"every row":       {size: 40_000, to: rows, mostSections: 40},
		"some rows":       {size: 100_000, from: 1000, to: 1300, mostSections: 100},
		"some lists":      {size: 100_000, from: 1000, to: 1100, inList: true, mostSections: 300},
		"shorter entries": {size: 7000, to: rows, mostSections: 8},
		"one outlier":     {size: 5 << 20, to: 1, mostSections: 20},
	} {
		table, long := make([]repetitive, rows), strings.Repeat("x", c.size)
		for i := c.from; i < c.to; i++ {
			table[i] = repetitive{Text: long}
			if c.inList {
				table[i] = repetitive{List: []string{long, long, long}}
			}
		}
		file := fileOf(table, pq.Compression(&pq.Snappy), pq.DictionaryMaxBytes(0))
		var sections, largest, total int
		reader := parquet.Reader{Emit: func(block record.Block, _ *flow.Batch[record.Block]) {
			size := 0
			for _, column := range block.Columns {
				for _, v := range column.Gather(new(record.Arena), block.Rows) {
					size += strings.Count(v.Text(), "x")
				}
			}
			sections, largest, total = sections+1, max(largest, size), total+size
		}}
		for section, err := range reader.Sections(t.Context(), bytes.NewReader(file), int64(len(file)), 0) {
			must(0, err)
			must(0, section.Decode(new(flow.Batch[record.Block])))
		}
		if largest > 9<<20 || sections > c.mostSections || total < c.size*(c.to-c.from) {
			t.Errorf("%s: %d bytes in %d sections of up to %d", name, total, sections, largest)
		}
	}
}

// FuzzRead checks that no file makes the reader panic or hang, or makes its values panic
// later. Run it with -tags purego, which adds bounds checks.
func FuzzRead(f *testing.F) {
	for _, path := range must(filepath.Glob("testdata/*.parquet")) {
		f.Add(must(os.ReadFile(path)))
	}
	f.Add(withFooter(measurements(f), func(footer *metadata.FileMetaData) { footer.RowGroups, footer.NumRows = footer.RowGroups[:1], 4 }))
	for _, version := range []int{1, 2} {
		f.Add(fileOf([]repetitive{{"a", []string{"b", "c"}}, {"a", nil}}, pq.DataPageVersion(version)))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		reader := parquet.Reader{Emit: func(block record.Block, _ *flow.Batch[record.Block]) {
			objects := block.NewJSONWriter(new(record.Arena), block.Rows)
			for i := range block.Rows {
				objects.Append(nil, i)
			}
		}}
		reader.Conditions = []format.Condition{{Column: "price", Operator: format.Less, Constant: record.NewInt(0)}}
		reader.Skipped = func(int64) {}
		sections := 0
		for section, err := range reader.Sections(t.Context(), bytes.NewReader(file), int64(len(file)), 0) {
			sections++
			if err != nil || section.Decode(new(flow.Batch[record.Block])) != nil || sections > 20 {
				break
			}
		}
	})
}

func TestNestedColumnsCarryTheirTypes(t *testing.T) {
	type stop struct {
		Day    int32               `parquet:"day,date"`
		Legacy []int64             `parquet:"legacy"` // repeated, without the wrappers of a list
		Seats  map[int32][]float32 `parquet:"seats"`
	}
	type trip struct {
		Stops []stop `parquet:"stops,list"`
	}
	for want, file := range map[string][]byte{
		"int32; list<text>; struct<city:text>; map<int32>":                          must(os.ReadFile("testdata/nested.parquet")),
		"list<struct<day:date, legacy:list<int>, seats:map<int32, list<float32>>>>": fileOf([]trip{}),
	} {
		var got []string
		reader := parquet.Reader{Emit: func(block record.Block, _ *flow.Batch[record.Block]) {
			for _, column := range block.Columns {
				got = append(got, record.TypeOf(column).String())
			}
		}}
		for section, err := range reader.Sections(t.Context(), bytes.NewReader(file), int64(len(file)), 0) {
			must(0, err)
			must(0, section.Decode(new(flow.Batch[record.Block])))
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}

func TestPublicFilesAreReadAsPyArrowReadsThem(t *testing.T) {
	for name, want := range map[string]string{
		"column_chunk_key_value_metadata":   "",
		"datapage_v2_empty_datapage.snappy": `{"value":null}`,
		"fixed_length_byte_array":           `{"flba_field":"AAAD6A=="}`,
		"hadoop_lz4_compressed":             `{"c0":1593604800,"c1":"YWJj","v11":42}`,
	} {
		path := "../../../../shared/parquet-testing/" + name + ".parquet"
		if _, err := os.Stat(path); err != nil {
			t.Skip("the public test files are absent")
		}
		if first, _, _ := strings.Cut(asJSON(t, path), "\n"); first != want {
			t.Errorf("%s starts with %s, want %s", name, first, want)
		}
	}
}

func TestBytesAreBase64InTextAndUnchangedInParquet(t *testing.T) {
	t.Chdir(t.TempDir())
	duckdb(t, `copy (select '\xFF\x00'::blob b, {'in': ['abc'::blob]} s) to 'in.parquet'`)
	mustConvert(t, "in.parquet", "out.parquet")
	mustConvert(t, "out.parquet", "out.csv")
	expect.Equal(t, duckdb(t, "select hex(b), hex(s.in[1]) from 'out.parquet'"), "FF00|616263")
	expect.Equal(t, string(must(os.ReadFile("out.csv"))), "b,s\n"+`/wA=,"{""in"":[""YWJj""]}"`+"\n")
}

func TestEveryEncodingAndCodecIsRead(t *testing.T) {
	type row struct {
		Delta    int64   `parquet:",delta"`
		Prefixed string  `parquet:",delta"`
		Split    float64 `parquet:",split"`
		Coded    *int32  `parquet:",dict"`
		Lengths  string
		Flags    []bool `parquet:",list"`
	}
	rows, want := make([]row, 30_000), new(strings.Builder)
	for i := range rows {
		rows[i] = row{Delta: int64(i * i), Split: float64(i) / 4, Lengths: fmt.Sprint(i), Flags: []bool{i%3 == 0, i < 900}[:i%3]}
		if i%7 > 0 && i/1000 != 3 {
			rows[i].Prefixed, rows[i].Coded = fmt.Sprint("text ", i), new(int32(i/100))
		}
		expect.NoError(t, json.NewEncoder(want).Encode(rows[i]))
	}
	t.Chdir(t.TempDir())
	for i, codec := range []compress.Codec{&pq.Uncompressed, &pq.Snappy, &pq.Gzip, &pq.Zstd, &pq.Brotli, &pq.Lz4Raw} {
		write(t, "in.parquet", string(fileOf(rows, pq.Compression(codec), pq.DataPageVersion(1+i%2), pq.PageBufferSize(1000<<(2*i)))))
		if got := asJSON(t, "in.parquet"); got != want.String() {
			t.Errorf("with %s, the rows start with %.200s", codec, got)
		}
	}
}
