package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

func TestDemoPrintsResultsAndRunsAgain(t *testing.T) {
	t.Parallel()
	w, address := newWorkdir(t), natstest.FreeAddress(t)
	drop := func(sample, name string) {
		content, err := os.ReadFile(filepath.Join("..", "testdata", sample))
		expect.NoError(t, err)
		w.write("testdata/inbox/"+name, string(content))
	}
	drop("inbox/orders-1.csv", "orders-1.csv")
	drop("inbox/orders-2.csv", "orders-2.csv")
	demo := []string{
		"run", "testdata/inbox/", "--where", `status == "COMPLETE" and price > 100`, "--select", "id, item, total = price * qty",
		"-o", "-", "-o", "out/", "-o", "nats://" + address + "/orders", "--serve-nats", address,
	}
	want := []string{
		"id,item,total", "1001,desk,249.00", `1003,"chair, oak",478.00`, "1006,monitor,658.00", "1009,bookshelf,180.00",
		"1010,keyboard,129.99", "1012,sofa,899.00",
	}

	daemon := w.start(demo...)
	daemon.await("the backlog", func() bool { return len(daemon.stdout.lines()) >= 5 })
	drop("more-orders.csv", "more-orders.csv")
	daemon.await("the new file", func() bool { return len(daemon.stdout.lines()) >= 7 })
	daemon.stop()
	equalLines(t, "the first run", daemon.stdout.lines(), want)

	daemon = w.start(demo...)
	daemon.logs("from where the last run ended")
	drop("more-orders.csv", "again.csv")
	messages := w.run("sub", "nats://"+address+"/orders", "--count", "8").stdout.lines()
	daemon.stop()
	equalLines(t, "the second run", daemon.stdout.lines(), append(want[:1:1], want[5:]...))
	equalLines(t, "the first and last message", []string{messages[0], messages[7]},
		[]string{`{"id":"1001","item":"desk","total":249.00}`, `{"id":"1012","item":"sofa","total":899.00}`})
}
