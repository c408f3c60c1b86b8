package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/bench/untuned"
)

// A dataset is a folder of generated files.
type dataset struct {
	extension, header string
	record            recordMaker
	// files is the number of files, 8 by default. Each has fileSize bytes if that is set.
	// Otherwise they add up to -size, times scale if that is set.
	files, scale, fileSize int
	// public names a file of the public test data, which is repeated instead of generating records.
	public string
	// source names the dataset that DuckDB converts into this one.
	source string
}

var plainOrders = orders("\n", nil)

var datasets = map[string]dataset{
	"orders":         {extension: ".csv", header: orderHeader, record: plainOrders},
	"orders-one":     {extension: ".csv", header: orderHeader, record: plainOrders, files: 1},
	"orders-tenfold": {extension: ".csv", header: orderHeader, record: plainOrders, scale: 10},
	"orders-tiny":    {extension: ".csv", header: orderHeader, record: plainOrders, files: 1, fileSize: 1 << 10},
	"orders-small":   {extension: ".csv", header: orderHeader, record: plainOrders, files: 20_000, fileSize: 2 << 10},
	"orders-objects": {extension: ".csv", header: orderHeader, record: plainOrders, files: 5_000, fileSize: 2 << 10},
	"orders-gzip":    {extension: ".csv.gz", header: orderHeader, record: plainOrders},
	"orders-zstd":    {extension: ".csv.zst", header: orderHeader, record: plainOrders},
	"orders-parquet": {extension: ".parquet", source: "orders"},
	"orders-million": {extension: ".csv", header: orderHeader, record: amongCustomers(1_000_000)},
	"orders-unique":  {extension: ".csv", header: orderHeader, record: amongCustomers(50_000_000)},
	"group-by":       {extension: ".csv", header: groupByHeader, record: groupByRow},
	"trips-csv":      {extension: ".csv", header: untuned.Header, record: untuned.Trip},
	"trips-jsonl":    {extension: ".jsonl", source: "trips-csv"},
	"trips-parquet":  {extension: ".parquet", source: "trips-csv"},
	"readings":       {extension: ".csv", header: readingHeader, record: reading},
	"orders-bare":    {extension: ".txt", record: plainOrders},
	"orders-crlf":    {extension: ".csv", header: strings.Replace(orderHeader, "\n", "\r\n", 1), record: orders("\r\n", nil)},
	"orders-quoted":  {extension: ".csv", header: orderHeader, record: orders("\n", quoteAll)},
	"orders-unicode": {extension: ".csv", header: orderHeader, record: orders("\n", nonASCII)},
	"orders-wide":    {extension: ".csv", header: wideHeader(), record: orders("\n", widen)},
	"categories": {extension: ".csv", header: "category,department\n", files: 1, fileSize: 20 << 10, record: func(dst []byte, _ *rand.Rand, id int) []byte {
		return fmt.Appendf(dst, "category-%d,dept-%d\n", id, id%17)
	}},
	"events":          {extension: ".jsonl", record: events(false, 0)},
	"events-shuffled": {extension: ".jsonl", record: events(true, 0)},
	"events-large":    {extension: ".jsonl", record: events(true, 20<<10)},
	"access":          {extension: ".log", record: accessLine},
	"logfmt":          {extension: ".log", record: logfmtLine},
	"text":            {extension: ".txt", record: textLine},
	"documents":       {extension: ".txt", record: textLine, files: 5_000, fileSize: 64 << 10},
	"real-access":     {extension: ".log", public: "access-log/apache_combined.log"},
	"real-orders":     {extension: ".csv", header: "id,date,customer,status\n", public: "retail_db/orders/part-m-00000"},
	"real-json":       {extension: ".jsonl", public: "jsonl/gsm8k_test.jsonl"},
}

// input returns the folder of a dataset, which is generated on first use.
func (b *bench) input(name string) (string, error) {
	dir := filepath.Join(b.dir, fmt.Sprintf("%s-%d-%d", name, b.mebibytes, b.seed))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	draft := dir + ".draft"
	if err := errors.Join(os.RemoveAll(draft), os.MkdirAll(draft, 0o755)); err != nil {
		return "", err
	}
	if err := b.generate(datasets[name], draft); err != nil {
		return "", fmt.Errorf("generating %s: %w", name, err)
	}
	return dir, os.Rename(draft, dir)
}

func (b *bench) generate(set dataset, dir string) error {
	if set.source != "" {
		return b.convert(set, dir)
	}
	if set.public != "" {
		content, err := os.ReadFile(filepath.Join(b.public, set.public))
		if err != nil {
			return err
		}
		set.record = func(dst []byte, _ *rand.Rand, _ int) []byte { return append(dst, content...) }
	}
	if set.files == 0 {
		set.files = 8
	}
	if set.fileSize == 0 {
		set.fileSize = max(set.scale, 1) * b.mebibytes << 20 / set.files
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range set.files {
		group.Go(func() error {
			random := rand.New(rand.NewPCG(b.seed, uint64(i)))
			const shortestOrder = 60 // in bytes; it bounds the records of a file, so that ids are unique across files
			return set.write(filepath.Join(dir, fmt.Sprintf("in-%05d%s", i, set.extension)), random, i*(set.fileSize/shortestOrder+1))
		})
	}
	return group.Wait()
}

// write generates one file, whose records are numbered from id.
func (set dataset) write(path string, random *rand.Rand, id int) (err error) {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	closers := []io.WriteCloser{file}
	switch filepath.Ext(path) {
	case ".gz":
		closers = []io.WriteCloser{gzip.NewWriter(file), file}
	case ".zst":
		compressor, _ := zstd.NewWriter(file) // fails only on options
		closers = []io.WriteCloser{compressor, file}
	}
	out, record := bufio.NewWriterSize(closers[0], min(set.fileSize, 1<<20)), []byte(set.header)
	for size := 0; size < set.fileSize; id++ {
		record = set.record(record, random, id)
		_, _ = out.Write(record) // Flush reports the error
		size, record = size+len(record), record[:0]
	}
	err = out.Flush()
	for _, closer := range closers {
		err = errors.Join(err, closer.Close())
	}
	return err
}

func (b *bench) convert(set dataset, dir string) error {
	from, err := b.input(set.source)
	if err != nil {
		return err
	}
	files, err := filepath.Glob(filepath.Join(from, "*"))
	for i := 0; i < len(files) && err == nil; i++ {
		_, err = b.query(fmt.Sprintf("COPY (FROM read_csv('%s')) TO '%s/in-%05d%s'", files[i], dir, i, set.extension))
	}
	return err
}
