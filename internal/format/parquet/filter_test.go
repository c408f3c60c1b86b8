package parquet_test

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	pq "github.com/parquet-go/parquet-go"
	metadata "github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/testutil/expect"
)

type measurement struct {
	ID       int64    `parquet:"id"`
	Unsigned uint64   `parquet:"unsigned"`
	Price    [16]byte `parquet:"price,decimal(2:38)"`
	Name     string   `parquet:"name"`
	Ratio    float64  `parquet:"ratio"`
	Day      int32    `parquet:"day,date"`
	Clock    int64    `parquet:"clock,timestamp(microsecond:local)"`
	Rare     *int32   `parquet:"rare"`
}

// measurements returns a file of 40 rows in groups of 4, whose columns rise and pass the
// points where signed and unsigned orders differ.
func measurements(t testing.TB) []byte {
	var file bytes.Buffer
	writer := pq.NewGenericWriter[measurement](&file, pq.MaxRowsPerRowGroup(4))
	for i := range int64(40) {
		m := measurement{
			ID: i - 18, Unsigned: math.MaxInt64 - 18 + uint64(i), Name: string(rune('m' + i)), Ratio: float64(i), Day: 19820 + int32(i),
			Clock: time.Date(2024, time.March, 10, 0, 12*int(i), 0, 0, time.UTC).UnixMicro(), // New York skips 2:00 to 3:00
		}
		new(big.Int).Mod(big.NewInt(50*(i-18)), new(big.Int).Lsh(big.NewInt(1), 128)).FillBytes(m.Price[:])
		m.Clock += i / 36 * 72 * time.Hour.Microseconds()
		if i%9 == 1 {
			m.Ratio, m.Rare = math.NaN(), new(int32(i))
		}
		must(writer.Write([]measurement{m}))
	}
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

var newYork = must(time.LoadLocation("America/New_York"))

// filter returns the lines that the conditions keep or reject, and how many rows were
// skipped. Each condition is COLUMN OPERATOR CONSTANT.
func filter(t *testing.T, file []byte, resume int64, skipping bool, conditions ...string) (outcomes []string, skipped int64) {
	t.Helper()
	locale, a := record.Locale{Zone: newYork}, new(record.Arena)
	where, emitted := must(expr.Compile(strings.Join(conditions, " and "), locale)), int64(0)
	reader := parquet.Reader{Filter: parquet.Filter{Zone: locale.Zone, Skipped: func(rows int64) { skipped += rows }}}
	reader.Emit = func(block record.Block, _ *flow.Batch[record.Block]) {
		emitted += int64(len(block.Rows))
		for i, holds := range must(where.Holds(a, &block)).Values(a) {
			if holds != record.NewBool(false) {
				outcomes = append(outcomes, fmt.Sprint(block.Origin(block.Rows[i]).Line, holds))
			}
		}
	}
	for _, condition := range conditions {
		parts := strings.SplitN(condition, " ", 3)
		constant := a.FromJSON(parts[2])
		if moment, ok := locale.TryTime(constant); ok && constant.IsText() {
			constant = moment
		}
		if skipping {
			reader.Conditions = append(reader.Conditions, format.Condition{Column: parts[0], Operator: format.Operator(parts[1]), Constant: constant})
		}
	}
	var counted int64
	for section, err := range reader.Sections(t.Context(), bytes.NewReader(file), int64(len(file)), resume) {
		if err != nil || section.Decode(new(flow.Batch[record.Block])) != nil {
			t.Fatal("the file is unreadable", err)
		}
		counted += section.Records
	}
	expect.Equal(t, [...]int64{counted, emitted + skipped}, [...]int64{40 - resume, 40 - resume})
	return outcomes, skipped
}

func TestSkippingChangesNothing(t *testing.T) {
	file := measurements(t)
	// Each function gives a constant that is at or near the value in row i.
	for column, near := range map[string]func(i int) any{
		"ID":       func(i int) any { return float64(i-18) + float64(i%3/2)/2 },
		"unsigned": func(i int) any { return fmt.Sprint(math.MaxInt64-18+uint64(i), ".0") },
		"price":    func(i int) any { return float64(i-18) / 2 },
		"name":     func(i int) any { return fmt.Sprintf(`"%c"`, 'm'+i) },
		"ratio":    func(i int) any { return i },
		"rare":     func(i int) any { return i },
		"day":      func(i int) any { return record.NewDate(int64(19820 + i)).Quoted() },
		"clock": func(i int) any {
			return time.Date(2024, time.March, 10, 5, 12*i, 0, 0, time.UTC).Format(`"` + time.RFC3339 + `"`)
		},
	} {
		var total int64
		for i := 10; i < 22; i++ {
			for _, operator := range []string{"==", "<", "<=", ">", ">="} {
				condition, resume := fmt.Sprint(column, " ", operator, " ", near(i)), int64(i%7)
				want, _ := filter(t, file, resume, false, condition)
				got, skipped := filter(t, file, resume, true, condition)
				total += skipped
				if !slices.Equal(got, want) {
					t.Fatalf("%s: got %v, want %v", condition, got, want)
				}
			}
		}
		if (total == 0) != (column == "ratio") {
			t.Errorf("%d rows were skipped by %s", total, column)
		}
	}
}

func TestARowThatMayBeRejectedIsNotSkipped(t *testing.T) {
	file := measurements(t)
	for first, wantSkipped := range map[string]int64{"ratio > 0": 0, "name > 0": 0, `id > "x"`: 0, `name > "a"`: 30} {
		want, _ := filter(t, file, 0, false, first, "id > 100")
		got, skipped := filter(t, file, 0, true, first, "id > 100")
		if !slices.Equal(got, want) || skipped != wantSkipped || (len(want) == 0) != (skipped > 0) {
			t.Errorf("%s: skipped %d, and got %v for %v", first, skipped, got, want)
		}
	}
}

func TestDoubtfulStatisticsAreIgnored(t *testing.T) {
	each := func(change func(*metadata.Statistics)) func(*metadata.FileMetaData) {
		return func(footer *metadata.FileMetaData) {
			for _, group := range footer.RowGroups {
				for i := range group.Columns {
					change(&group.Columns[i].MetaData.Statistics)
				}
			}
		}
	}
	for name, change := range map[string]func(*metadata.FileMetaData){
		"sound":     func(*metadata.FileMetaData) {},
		"unordered": func(footer *metadata.FileMetaData) { footer.ColumnOrders = nil },
		"old Arrow": func(footer *metadata.FileMetaData) { footer.CreatedBy = "parquet-cpp version 1.5.1-SNAPSHOT" },
		"legacy":    each(func(s *metadata.Statistics) { *s = metadata.Statistics{Min: s.MinValue, Max: s.MaxValue} }),
		"swapped":   each(func(s *metadata.Statistics) { s.MinValue, s.MaxValue = s.MaxValue, s.MinValue }),
		"truncated": each(func(s *metadata.Statistics) { s.MaxValue = s.MaxValue[:len(s.MaxValue)/2] }),
	} {
		if _, skipped := filter(t, withFooter(measurements(t), change), 0, true, "price > 1000"); (skipped > 0) != (name == "sound") {
			t.Errorf("%s statistics: skipped %d rows", name, skipped)
		}
	}
}
