package codec_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/operators"
)

func fileWith(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "in")
	expect.NoError(t, os.WriteFile(path, []byte(content), 0o666))
	return path
}

// decode reads content, and returns its items and its rejects, each as its line and cause.
func decode[T any](t *testing.T, decoder flow.Decoder[T], content string) (items []T, causes []string) {
	t.Helper()
	p := flow.New(flow.Options{Workers: 3})
	operators.ToSlice(fs.Read(p, decoder, fileWith(t, content)), &items)
	operators.ToFunc(p.Rejects(), func(reject flow.Reject) error {
		causes = append(causes, fmt.Sprintf("%d: %v", reject.Line, reject.Cause))
		return nil
	})
	expect.NoError(t, p.Run(t.Context()))
	return items, causes
}

func encode[T any](t *testing.T, encoder flow.Encoder[T], items ...T) (string, error) {
	path, p := filepath.Join(t.TempDir(), "out.data"), flow.New(flow.Options{})
	fs.Write(operators.FromSlice(p, items), encoder, path)
	if err := p.Run(t.Context()); err != nil {
		return "", err
	}
	content, err := os.ReadFile(path)
	return string(content), err
}

func everyFormat[T any]() map[string]codec.Codec[T] {
	return map[string]codec.Codec[T]{"csv": codec.CSV[T](), "tsv": codec.TSV[T](), "json": codec.JSON[T](), "parquet": codec.Parquet[T]()}
}

type (
	label    string
	embedded struct{ Inner int16 }
	point    struct{ X, Y int }
)

type everything struct {
	embedded
	Text    string
	Label   label
	Flag    bool
	Small   int8
	Large   int64
	Huge    uint64
	Single  float32
	Double  float64
	At      time.Time
	Exact   time.Time `parquet:",nanos"`
	Took    time.Duration
	Address netip.Addr
	Bytes   []byte
	Count   *int
	Note    *string
	Seen    *time.Time
	Point   point
	Points  []point
	Totals  map[string]float64
	Raw     json.RawMessage
	Skipped func() `csv:"-" json:"-" parquet:"-"`
}

func filled(i int) everything {
	at, text := time.Date(2024, 5, 7, 1, 2, 3, 456789000, time.UTC), fmt.Sprint(` "é", `, i, "\n")
	return everything{
		embedded{-3}, text, "007", true, -128, math.MinInt64, math.MaxUint64, 0.1, 1.0 / 3, at, at.Add(12), time.Hour,
		netip.MustParseAddr("::1"), []byte(text), &i, &text, &at, point{i, 2}, []point{{3, 4}}, map[string]float64{text: 1.5}, json.RawMessage(`[1]`), nil,
	}
}

// The file is many pieces long, so this also shows that no value is overwritten later.
func TestEveryTypeSurvivesEveryFormat(t *testing.T) {
	items := []everything{{Exact: time.Unix(0, 0).UTC()}}
	for i := range 8000 {
		items = append(items, filled(i))
	}
	for name, format := range everyFormat[everything]() {
		t.Run(name, func(t *testing.T) {
			content, err := encode(t, format, items...)
			expect.NoError(t, err)
			got, causes := decode(t, format, content)
			expect.Equal(t, causes, nil)
			expect.Equal(t, len(got), len(items))
			for i := 0; i < len(got) && !t.Failed(); i++ {
				expect.Equal(t, got[i], items[i])
			}
		})
	}
}

func TestNumbersThatAreNotFinite(t *testing.T) {
	type reading struct{ Low, Unknown float64 }
	for name, format := range everyFormat[reading]() {
		content, err := encode(t, format, reading{math.Inf(-1), math.NaN()})
		expect.NoError(t, err)
		if got, causes := decode(t, format, content); len(got) != 1 || !math.IsInf(got[0].Low, -1) || !math.IsNaN(got[0].Unknown) {
			t.Errorf("%s: got %v, %v", name, got, causes)
		}
	}
}

type row struct {
	ID    uint8   `csv:"id" json:"id" parquet:"id"`
	Price *int    `csv:"Unit Price" json:"price"`
	Rate  float32 `csv:"rate,omitempty" json:"rate,omitempty"`
}

func TestCSVCellsThatDoNotFit(t *testing.T) {
	got, causes := decode(t, codec.CSV[row](), "extra,unit price,ID\nx,5,1\nx,1.5,2\nx,1,256\nx,1,-1\nx,1,\nx,1,many\nx,NA,7\n")
	expect.Equal(t, got, []row{{ID: 1, Price: new(5)}, {ID: 7}})
	expect.Equal(t, causes, []string{
		`3: field "Unit Price": "1.5" does not fit *int`, `4: field "id": "256" does not fit uint8`, `5: field "id": "-1" does not fit uint8`,
		`6: field "id": there is no value: make the field a pointer, or tag it omitempty`, `7: field "id": "many" is not a number`,
	})
}

func TestAFileThatLacksAColumnFails(t *testing.T) {
	got, causes := decode(t, codec.CSV[row](), "id,unit_price\n1,2\n3,4\n")
	if len(got) != 0 || len(causes) != 1 || !strings.Contains(causes[0], `no field "Unit Price"; the nearest is "unit_price"`) {
		t.Errorf("got %v, %q", got, causes)
	}
}

func TestCSVIsReadAsTheCommandReadsIt(t *testing.T) {
	type sale struct {
		Day   time.Time
		Total float64
	}
	want := []sale{{time.Date(2024, 1, 31, 0, 0, 0, 0, time.UTC), 1234.5}}
	got, _ := decode(t, codec.CSV[sale](), "\ufeffday;total\r\n31.01.2024;1.234,5\r\n")
	expect.Equal(t, got, want)
	got, _ = decode(t, codec.CSV[sale](codec.Options{Columns: []string{"total", "day"}}), "1234.5,2024-01-31\n")
	expect.Equal(t, got, want)
}

func TestJSONMembers(t *testing.T) {
	got, causes := decode(t, codec.JSON[row](), `{"ID":1,"price":null}`+"\n{}\n"+`{"id":[]}`+"\n"+`{"id":"4","rate":1e2}`)
	expect.Equal(t, got, []row{{ID: 1}, {}, {ID: 4, Rate: 100}})
	expect.Equal(t, causes, []string{`3: field "id": "[]" is not a number`})
}

func TestJSONIsWrittenAsTheStandardLibraryDoes(t *testing.T) {
	type tagged struct {
		everything
		Text  string    `json:",omitempty"`
		List  []int     `json:"list,omitempty"`
		When  time.Time `json:"when,omitzero"`
		Large int64     `json:",string"`
	}
	zoned := time.Date(2024, 1, 2, 3, 4, 5, 6, time.FixedZone("", 3600))
	for _, item := range []tagged{{List: []int{}}, {filled(1), "a", []int{1}, zoned, 7}} {
		want, err := json.Marshal(item)
		expect.NoError(t, err)
		got, err := encode(t, codec.JSON[tagged](), item)
		expect.NoError(t, err)
		expect.Equal(t, got, string(want)+"\n")
	}
}

func TestValuesThatCannotBeWritten(t *testing.T) {
	type odd struct {
		Text string
		Any  any
	}
	for name, format := range everyFormat[odd]() {
		for cause, item := range map[string]odd{"not UTF-8": {Text: "\xff"}, `field "Any"`: {Any: t.Fail}} {
			if _, err := encode(t, format, item); !errors.As(err, new(flow.Reject)) || !strings.Contains(err.Error(), cause) {
				t.Errorf("%s: got %v, want %s", name, err, cause)
			}
		}
	}
}

func TestAnEmptyOutputHasItsColumns(t *testing.T) {
	content, err := encode(t, codec.CSV[row]())
	expect.NoError(t, err)
	expect.Equal(t, content, "id,Unit Price,rate\n")
}

func refuses[T any](t *testing.T, format codec.Codec[T], cause string) {
	t.Helper()
	_, writing := encode(t, format)
	_, reading := operators.Count(t.Context(), fs.Read(flow.New(flow.Options{}), format, fileWith(t, "a\nb\n")))
	for _, err := range []error{format.Validate(), writing, reading} {
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
}

func TestMistakesAreErrors(t *testing.T) {
	refuses(t, codec.CSV[int](), "int is not a struct")
	refuses(t, codec.JSON[struct{}](), "no exported fields")
	refuses(t, codec.Parquet[struct{ C chan int }](), "C has the unsupported type chan int")
	refuses(t, codec.CSV[struct{ *point }](), "embedded pointer")
	refuses(t, codec.CSV[struct {
		A int `csv:"B"`
		B int
	}](), `two fields named "B"`)
	refuses(t, codec.CSV[row](codec.Options{Delimiter: ":\n"}), "Delimiter")
	refuses(t, codec.Lines(codec.Options{Encoding: "morse"}), "morse")
	refuses(t, codec.Lines(codec.Options{}, codec.Options{}), "at most one")
}

func TestParsedLinesMayBeKept(t *testing.T) {
	var want []string
	for i := range 200_000 { // many pieces, so the reader's buffers are reused
		want = append(want, fmt.Sprint("line number ", i))
	}
	got, _ := decode(t, codec.ParseLines(func(line string) (string, error) { return line, nil }), strings.Join(want, "\n"))
	expect.Equal(t, got, want)
}

func TestAnItemThatCannotBeFormattedIsABadRecord(t *testing.T) {
	_, err := encode(t, codec.FormatLines(func(int) (string, error) { return "", errors.New("too odd") }), 7)
	if reject, ok := errors.AsType[flow.Reject](err); !ok || string(reject.Record) != "7" || reject.Cause.Error() != "too odd" {
		t.Errorf("got %v", err)
	}
}

func TestAScannerHasNoBallast(t *testing.T) {
	decoder := codec.CSV[row]()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	runtime.KeepAlive(decoder.NewScanner())
	runtime.ReadMemStats(&after)
	if size := after.TotalAlloc - before.TotalAlloc; size > 1<<20 {
		t.Errorf("a new scanner takes %d bytes", size)
	}
}

func TestFilesKeepEveryByte(t *testing.T) {
	for _, content := range []string{"\xff\xfea\x00", "\ufeffa\r\n", ""} {
		got, _ := decode(t, codec.Files(), content)
		if len(got) != 1 || string(got[0].Content) != content || filepath.Base(got[0].Path) != "in" {
			t.Errorf("%q: got %q", content, got)
		}
	}
	if _, causes := decode(t, codec.Files(codec.Options{MaxFile: 2}), "abc"); len(causes) != 1 {
		t.Errorf("past the limit: got %q", causes)
	}
}

func TestRejectsKeepEveryByte(t *testing.T) {
	file := &flow.File{Path: "a.csv"}
	got, err := encode(t, codec.Rejects(),
		flow.Reject{Origin: flow.Origin{File: file, Line: 2, Offset: 9}, Cause: errors.New("odd"), Record: []byte("1,\"\x00\n")},
		flow.Reject{Cause: errors.New("\xff"), Record: []byte("caf\xe9")},
		flow.Reject{Origin: flow.Origin{File: file}, Cause: errors.New("cut"), WholeFile: true})
	expect.NoError(t, err)
	expect.Equal(t, got, `{"file":"a.csv","line":2,"offset":9,"cause":"odd","record":"1,\"\u0000\n"}
{"file":null,"line":0,"offset":0,"cause":"�","record":"caf�","record_base64":"Y2Fm6Q=="}
{"file":"a.csv","line":0,"offset":0,"cause":"cut","record":"","whole_file":true}
`)
}

func TestTimesAreWrittenAndReadAsTheStandardLibraryDoes(t *testing.T) {
	type stamped struct{ At time.Time }
	random, at := rand.New(rand.NewPCG(1, 0)), time.Date(1969, 12, 20, 0, 0, 0, 0, time.UTC)
	var items []stamped
	var want []byte
	for range 2000 {
		at = at.Add(time.Duration(random.Int64N(int64(3*time.Hour))) - time.Hour)
		item := stamped{at.Truncate(time.Duration(math.Pow10(random.IntN(11))))}
		if random.IntN(8) == 0 {
			item.At = item.At.In(time.FixedZone("", 5400))
		}
		line, err := json.Marshal(item)
		expect.NoError(t, err)
		items, want = append(items, item), append(append(want, line...), '\n')
	}
	content, err := encode(t, codec.JSON[stamped](), items...)
	expect.NoError(t, err)
	expect.Equal(t, content, string(want))
	got, causes := decode(t, codec.JSON[stamped](), content)
	expect.Equal(t, causes, nil)
	expect.Equal(t, got, items)
}

// A source keeps a batch small by the sizes of its sections.
func TestSectionsOfParquetHaveTheirSize(t *testing.T) {
	content, err := encode(t, codec.Parquet[point](), point{1, 2}, point{3, 4})
	expect.NoError(t, err)
	var out flow.Batch[point]
	read := codec.Parquet[point]().Whole(&flow.File{Path: "a.parquet"})
	for section, err := range read(t.Context(), strings.NewReader(content), int64(len(content)), 0) {
		expect.NoError(t, errors.Join(err, section.Decode(&out)))
		expect.Equal(t, section.Bytes > 0, true)
	}
	expect.Equal(t, out.Items, []point{{1, 2}, {3, 4}})
}
