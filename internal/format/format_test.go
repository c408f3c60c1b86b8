package format

import "testing"

func TestFormatByName(t *testing.T) {
	for name, want := range map[string]string{
		"a.CSV": CSV, "x/a.jsonl.1.gz": JSONLines, "a.ndjson-20240131.zst": JSONLines, "a.tsv.bz2": TSV, "a.csv.2024-01-31": CSV,
		"a.json": JSONLines, "p.snappy.parquet": Parquet, "a.log.1": Lines, "part-m-00000": "", "a.csv/b": "", "a.gz": "",
	} {
		if got := OfPath(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}
