package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/tabletest"
)

func TestChangeFilesExample(t *testing.T) {
	t.Parallel()
	r, page := newReader(t), repoFile(t, "examples/change-files/README.md")
	writing, reading, _ := strings.Cut(page, "Any engine can read")
	r.follow(writing).await("the table", func() bool {
		_, err := os.Stat(r.path("examples/change-files/lake/products/_delta_log"))
		return err == nil
	})
	r.stopDaemons()
	equalLines(t, "the table", r.follow(reading).stdout.lines(), splitLines(blocks(page, "csv")[0]))
}

// The page's commands are in a block that the test of all pages skips, since they need a catalog.
func TestCommandsOfTheIcebergPageRun(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	r.env = append(r.env, "ICEBERG_CATALOG="+tabletest.NewCatalog(t, "file://"+r.path("lake")).URL)
	r.write("orders/1.csv", "id\n1\n2\n")
	page := strings.NewReplacer("```shell", "```sh", "export ", "# ").Replace(repoFile(t, "docs/iceberg.md"))
	equalLines(t, "the count", r.follow(page).stdout.lines(), []string{`{"orders":2}`})
}
