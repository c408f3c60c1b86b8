package encode_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format/encode"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func writeFolder(t *testing.T, input, formatName string, options encode.Options, log *zap.Logger) error {
	encoder, err := encode.NewWith(formatName, options)
	must(t, err)
	p := flow.New(flow.Options{Log: log})
	fs.To(read(t, p, writeFiles(t, t.TempDir(), "a.jsonl", input)), encoder, fs.Output{Path: filepath.Join(t.TempDir(), "out")})
	return p.Run(t.Context())
}

func TestRescuedValuesAreReportedOnceAndCounted(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	input := strings.Repeat(`{"id":1,"list":[true]}`+"\n", 100_000) + strings.Repeat(`{"id":"x","list":[1,2]}`+"\n", 50_000)
	must(t, writeFolder(t, input, "parquet", encode.Options{}, zap.New(core)))
	var got []string
	for _, entry := range logs.All() {
		got = append(got, fmt.Sprint(entry.ContextMap()["field"], " ", entry.ContextMap()["count"]))
	}
	expect.Equal(t, strings.Join(got, ", "), "id <nil>, list[] <nil>, <nil> 150000")
}

func sparseRecords(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, `{"k%d":%[1]d}`+"\n", i)
	}
	return text.String()
}

func TestTooManyColumnsAreRefused(t *testing.T) {
	for _, formatName := range []string{"csv", "parquet"} {
		err := writeFolder(t, sparseRecords(101), formatName, encode.Options{MaxColumns: 100}, nil)
		if err == nil || !strings.Contains(err.Error(), "more than 100 columns") {
			t.Errorf("%s: got %v", formatName, err)
		}
	}
}

func TestAWideBlockIsWrittenWhole(t *testing.T) {
	const n = 1500
	text, _, err := encodeText(t, writeFiles(t, t.TempDir(), "a.jsonl", sparseRecords(n)), "csv", flow.Target{})
	must(t, err)
	rows := strings.Split(strings.TrimSpace(text), "\n")[1:]
	expect.Equal(t, len(rows), n)
	for i, row := range rows {
		expect.Equal(t, row, strings.Repeat(",", i)+fmt.Sprint(i)+strings.Repeat(",", n-1-i))
	}
}
