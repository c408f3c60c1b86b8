package parquet_test

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	pq "github.com/parquet-go/parquet-go"
)

func TestStatisticsOfLongTextsAreShortBounds(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, text := range []string{strings.Repeat("x", 100_000), strings.Repeat("€", 30_000), "a" + strings.Repeat("\U0010FFFF", 30_000)} {
		write(t, "in.csv", "text\n"+text+"\n")
		mustConvert(t, "in.csv", "out.parquet")
		file := must(os.ReadFile("out.parquet"))
		statistics := must(pq.OpenFile(bytes.NewReader(file), int64(len(file)))).Metadata().RowGroups[0].Columns[0].MetaData.Statistics
		least, most := string(statistics.MinValue), string(statistics.MaxValue)
		if len(file) > 20_000 || least > text || most < text || !utf8.ValidString(least+most) {
			t.Errorf("%.1q: the file has %d bytes, and the bounds %.9q and %.9q", text, len(file), least, most)
		}
	}
}
