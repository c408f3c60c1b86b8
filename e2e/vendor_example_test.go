package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestVendorDropExample(t *testing.T) {
	t.Parallel()
	r, page := newReader(t), repoFile(t, "examples/vendor-drop/README.md")
	expect.NoError(t, os.Rename(r.path("examples/vendor-drop"), r.path("vendor-drop")))
	loading, rest, _ := strings.Cut(page, "The files have moved")
	quarantine, service, _ := strings.Cut(rest, "## As a service")
	equalLines(t, "the table", r.follow(loading).stdout.lines(), splitLines(blocks(page, "csv")[0]))
	equalLines(t, "the causes", r.follow(quarantine).stdout.lines(), splitLines(blocks(page, "text")[0]))
	for folder, want := range map[string]int{"drop": 0, "archive": 3} {
		files, err := filepath.Glob(r.path("vendor-drop/" + folder + "/*/*"))
		expect.NoError(t, err)
		expect.Equal(t, len(files), want)
	}

	daemon := r.follow(service)
	r.write("vendor-drop/products.csv", repoFile(t, "examples/vendor-drop/products.csv")+"S-4,Scale\n")
	daemon.logs("reloaded a lookup's table")
	r.write("vendor-drop/drop/berg/Nachtrag.csv", "Nr;Datum;Artikel;Menge;Preis\n0072;08.05.2024 08:00;s-4;2;14,00\n")
	daemon.await("the new file's receipt", func() bool {
		return strings.Contains(r.run("status", "-c", "vendor-drop/pipeline.yaml").stdout.String(), "8 read")
	})
	r.stopDaemons()
	rows := r.run("replay", "vendor-drop/lake/orders", "--where", `vendor == "berg"`, "--sort", "id", "--select", "id, product, total", "--output-format", "csv")
	equalLines(t, "berg's orders", rows.stdout.lines(), []string{"id,product,total", "0071,Blender,1059.50", "0072,Scale,28.00"})
}
