package iceberg_test

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/delta"
	"github.com/streamer/streamer/connectors/iceberg"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/tabletest"
	"github.com/streamer/streamer/operators"
)

type account struct {
	ID      int64
	Country string
	Balance float64
}

func TestUpsertsAreCopiedFromIcebergToDelta(t *testing.T) {
	dir := t.TempDir()
	catalog := iceberg.NewCatalog(iceberg.Config{URL: tabletest.NewCatalog(t, "file://"+filepath.ToSlash(dir)).URL})
	for _, changes := range [][]account{{{1, "de", 1}, {2, "de", 2}, {3, "fr", 3}}, {{1, "fr", 1.5}, {2, "de", -1}}} {
		p := flow.New(flow.Options{})
		iceberg.To(operators.FromSlice(p, changes), catalog, iceberg.Output[account]{
			Table: "bank/accounts", PartitionBy: []string{"Country"}, Key: []string{"ID"}, DeleteWhen: func(a account) bool { return a.Balance < 0 },
		})
		expect.NoError(t, p.Run(t.Context()))
	}
	p := flow.New(flow.Options{})
	delta.Write(iceberg.Read(p, codec.Parquet[account](), catalog, "bank.accounts"), filepath.Join(dir, "copy"))
	expect.NoError(t, p.Run(t.Context()))

	var got []account
	p = flow.New(flow.Options{})
	operators.ToSlice(delta.Read(p, codec.Parquet[account](), filepath.Join(dir, "copy")), &got)
	expect.NoError(t, p.Run(t.Context()))
	slices.SortFunc(got, func(a, b account) int { return cmp.Compare(a.ID, b.ID) })
	if want := []account{{1, "fr", 1.5}, {3, "fr", 3}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	for table, want := range map[string]string{"bank/missing": "no such table", "accounts": "NAMESPACE/TABLE"} {
		p = flow.New(flow.Options{})
		operators.ToSlice(iceberg.Read(p, codec.Parquet[account](), catalog, table), &got)
		if err := p.Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want one with %q", table, err, want)
		}
	}
}
