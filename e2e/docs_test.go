package e2e

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestCommandsInTheDocsRun(t *testing.T) {
	t.Parallel()
	// These commands make what a page needs beyond the fixtures.
	before := map[string][]string{
		"docs/parquet.md": {"replay", "inbox/", "-o", "sales/", "--output-format", "parquet"},
		"docs/steps.md":   {"replay", "shops/", "-o", "orders/"},
	}
	names, err := fs.Glob(os.DirFS(".."), "docs/*.md")
	expect.NoError(t, err)
	for _, name := range append(names, "README.md") {
		page := repoFile(t, name)
		if blocks(page, "sh") == nil {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newReader(t)
			if args := before[name]; args != nil {
				r.run(args...)
			}
			r.follow(page)
			r.stopDaemons()
			if name == "docs/pipelines.md" {
				equalLines(t, "the big orders", r.lines("big/part-*"), []string{"id,customer,total", "1006,c31,658.00"})
			}
		})
	}
}

func TestAccessErrorsExample(t *testing.T) {
	t.Parallel()
	r, page := newReader(t), repoFile(t, "examples/access-errors/README.md")
	equalLines(t, "the messages", r.follow(page).stdout.lines(), splitLines(blocks(page, "json")[0]))
	r.stopDaemons()
	if rejects := r.lines(".streamer/access-errors/rejects/part-*"); len(rejects) != 1 || !strings.Contains(rejects[0], `"line":9`) {
		t.Errorf("the rejects are %q, want line 9", rejects)
	}
}

func TestOrdersToParquetExample(t *testing.T) {
	t.Parallel()
	r, page := newReader(t), repoFile(t, "examples/orders-to-parquet/README.md")
	writing, reading, _ := strings.Cut(page, "The first parts appear")
	r.follow(writing).await("the parts", func() bool { return len(r.s3.Parts("s3://lake/orders/")) >= 4 })
	r.stopDaemons()
	equalLines(t, "the totals", r.follow(reading).stdout.lines(), splitLines(blocks(page, "csv")[0]))
	if parts := r.s3.Parts("s3://lake/orders/"); !slices.ContainsFunc(parts, func(key string) bool {
		return strings.HasPrefix(key, "day=2024-05-07/category=furniture/part-") && strings.HasSuffix(key, ".parquet")
	}) {
		t.Errorf("the parts are %q", parts)
	}
}
