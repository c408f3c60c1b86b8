package codec_test

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/operators"
)

type order struct {
	ID       int64   `csv:"id"`
	Placed   string  `csv:"placed"`
	Customer int64   `csv:"customer"`
	Country  string  `csv:"country"`
	Status   string  `csv:"status"`
	Quantity int     `csv:"qty"`
	Price    float64 `csv:"price"`
	Note     string  `csv:"note"`
}

func (o order) counts() bool { return o.Status == "COMPLETE" && o.Price > 100 }
func (o order) cents() int64 { return int64(math.Round(o.Price*100)) * int64(o.Quantity) }

// writeOrders returns a file of about that size, its rows, and the total of those that count.
func writeOrders(t testing.TB, size int) (path string, rows, total int64) {
	path = filepath.Join(t.TempDir(), "orders.csv")
	file, err := os.Create(path)
	expect.NoError(t, err)
	out, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 2))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	fmt.Fprintln(out, "id,placed,customer,country,status,qty,price,note")
	for ; size > 0; rows++ {
		o := order{Status: pick("COMPLETE", "PENDING", "CLOSED", "CANCELED"), Quantity: 1 + random.IntN(9), Price: float64(random.IntN(50000)) / 100}
		note := pick("", "gift wrap", "leave at the door", "call before delivery")
		if rows%20 == 0 {
			note = `"fragile, this side up"`
		}
		n, _ := fmt.Fprintf(out, "%d,2024-05-%02dT12:00:00Z,%d,%s,%s,%d,%.2f,%s\n",
			rows, 1+rows%28, random.IntN(1e6), pick("DE", "US", "JP", "BR"), o.Status, o.Quantity, o.Price, note)
		size -= n
		if o.counts() {
			total += o.cents()
		}
	}
	expect.NoError(t, errors.Join(out.Flush(), file.Close()))
	return path, rows, total
}

func sumWithStreamer(t testing.TB, path string) (total int64) {
	orders := operators.Filter(fs.Read(flow.New(flow.Options{}), codec.CSV[order](), path), order.counts)
	expect.NoError(t, operators.ForEach(t.Context(), operators.Map(orders, order.cents), func(cents int64) error {
		total += cents
		return nil
	}))
	return total
}

func sumWithEncodingCSV(t testing.TB, path string) (total int64) {
	file, err := os.Open(path)
	expect.NoError(t, err)
	defer file.Close()
	reader := csv.NewReader(bufio.NewReaderSize(file, 256<<10))
	reader.ReuseRecord = true
	_, err = reader.Read()
	for err == nil {
		var cells []string
		cells, err = reader.Read()
		if err != nil {
			break
		}
		o := order{Placed: cells[1], Country: cells[3], Status: cells[4], Note: cells[7]}
		var faults [4]error
		o.ID, faults[0] = strconv.ParseInt(cells[0], 10, 64)
		o.Customer, faults[1] = strconv.ParseInt(cells[2], 10, 64)
		o.Quantity, faults[2] = strconv.Atoi(cells[5])
		o.Price, faults[3] = strconv.ParseFloat(cells[6], 64)
		if err = errors.Join(faults[:]...); o.counts() {
			total += o.cents()
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return total
}

func BenchmarkCSVIntoStructs(b *testing.B) {
	const size = 512 << 20
	path, _, want := writeOrders(b, size)
	measure := func(sum func(testing.TB, string) int64) func(*testing.B) {
		return func(b *testing.B) {
			b.SetBytes(size)
			b.ReportAllocs()
			for b.Loop() {
				if got := sum(b, path); got != want {
					b.Fatalf("the total is %d, not %d", got, want)
				}
			}
		}
	}
	b.Run("streamer", measure(sumWithStreamer))
	b.Run("encoding-csv", measure(sumWithEncodingCSV))
}

func TestStructsCostNoAllocationPerRecord(t *testing.T) {
	path, rows, want := writeOrders(t, 8<<20)
	expect.Equal(t, sumWithEncodingCSV(t, path), want)
	reading := testing.AllocsPerRun(1, func() { expect.Equal(t, sumWithStreamer(t, path), want) })
	copying := testing.AllocsPerRun(1, func() {
		p := flow.New(flow.Options{})
		fs.Write(fs.Read(p, codec.CSV[order](), path), codec.JSON[order](), filepath.Join(t.TempDir(), "out"))
		expect.NoError(t, p.Run(t.Context()))
	})
	if max(reading, copying) > float64(rows/25) {
		t.Errorf("%d records took %.0f allocations to read, and %.0f to copy", rows, reading, copying)
	}
}
