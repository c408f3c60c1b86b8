package e2e

import (
	"slices"
	"testing"

	"github.com/streamer/streamer/internal/testutil/natstest"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

func TestReplayFromPrefixesToAPrefix(t *testing.T) {
	t.Parallel()
	w, server := newWorkdir(t), s3test.Fake(t)
	logs := server.Bucket()
	w.env = append(w.env, server.Env()...)
	for _, hour := range []string{"00", "01", "02"} {
		server.Put(logs+"/2018-12-12/"+hour+"/app.log", "INFO up\nERROR at "+hour+"\n")
	}
	args := []string{logs + "/2018-12-12/00," + logs + "/2018-12-12/01", "--where", `line contains "ERROR"`, "-o", logs + "/output/"}
	w.run(append([]string{"check"}, args...)...)
	equalLines(t, "the keys after a check", server.Keys(logs+"/output/"), nil)
	w.run(append([]string{"replay"}, args...)...)
	equalLines(t, "the output", server.Lines(logs+"/output/"), []string{"ERROR at 00", "ERROR at 01"})
}

func TestRunRoutesRecordsToSubjects(t *testing.T) {
	t.Parallel()
	w, address := newWorkdir(t), natstest.FreeAddress(t)
	w.write("inbox/a.csv", "id,status,price\n1,COMPLETE,101\n2,COMPLETE,99\n3,PENDING,500\n")
	daemon := w.start("run", "inbox/", "--where", `status == "COMPLETE" and price > 100`,
		"-o", "out/", "-o", "nats://"+address+"/orders.{status}", "--serve-nats", address)
	got := w.run("sub", "nats://"+address+"/orders.COMPLETE", "--count", "1").stdout.lines()
	daemon.stop()
	equalLines(t, "the message", got, []string{`{"id":"1","status":"COMPLETE","price":"101"}`})
	equalLines(t, "the directory", w.lines("out/part-*"), []string{"id,status,price", "1,COMPLETE,101"})
}

func TestYAMLMixesInputsAndOutputs(t *testing.T) {
	t.Parallel()
	w, objects, url := newWorkdir(t), s3test.Fake(t), natstest.Start(t).URL
	shop := objects.Bucket()
	w.env = slices.Concat(w.env, objects.Env(), []string{"SHOP=" + shop, "BROKER=" + url})
	const header = "id,customer,status,price,qty\n"
	w.write("inbox/a", header+"1,c1,COMPLETE,10,2\n2,c2,PENDING,900,2\n")
	objects.Put(shop+"/orders/b", header+"3,c3,COMPLETE,600,2\n")
	w.write("pipeline.yaml", `
name: orders
input:
  paths: [inbox/, "${SHOP}/orders/"]
  format: csv
steps:
  - where: status == "COMPLETE"
  - set: {total: price * qty}
  - select: [id, customer, total]
outputs:
  - to: out/
    format: jsonl
  - to: ${BROKER}/orders.big
    where: total > 1000
`)
	small, big := `{"id":"1","customer":"c1","total":20}`, `{"id":"3","customer":"c3","total":1200}`
	daemon := w.start("run", "-c", "pipeline.yaml")
	daemon.logs("watching")
	daemon.await("both files", func() bool { return w.status(".streamer/orders").Records == 3 })
	daemon.stop()
	equalLines(t, "the directory", slices.Sorted(slices.Values(w.lines("out/part-*"))), []string{small, big})
	equalLines(t, "the subject", natstest.Bodies(t, url, "orders.big"), []string{big})
}
