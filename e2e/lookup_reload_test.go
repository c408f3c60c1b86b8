package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// logsTimes waits until a text has been on standard error n times.
func (p *process) logsTimes(text string, n int) {
	p.t.Helper()
	p.await(fmt.Sprintf("the message %s, %d times", text, n), func() bool { return strings.Count(p.stderr.String(), text) >= n })
}

func TestLookupFollowsItsTable(t *testing.T) {
	t.Parallel()
	const reloaded, refused = "reloaded a lookup's table", "the earlier one stays"
	w := newWorkdir(t)
	w.write("names.csv", "id,name\n1,first\n")
	p := w.start("run", "in/", "--lookup", "names.csv", "--on", "id", "--select", "name", "--output-format", "lines", "--settle", "100ms")
	sent := 0
	gives := func(want string) {
		t.Helper()
		sent++
		w.write(fmt.Sprintf("in/%d.csv", sent), "id,n\n1,1\n")
		p.await("a record", func() bool { return len(p.stdout.lines()) == sent })
		equalLines(t, "the name", p.stdout.lines()[sent-1:], []string{want})
	}
	gives("first")

	w.write("names.csv", "id,name\n1,renamed\n")
	p.logsTimes(reloaded, 1)
	gives("renamed")

	for i, bad := range []struct{ content, cause string }{
		{"id,name\n1,a\n1,b\n", "names.csv:3: an earlier row has the same key"},
		{"id,title\n1,a\n", "no longer has the column"},
		{"", "no longer has the column"},
	} {
		w.write("names.csv", bad.content)
		p.logsTimes(refused, i+1)
		p.logs(bad.cause)
		gives("renamed")
	}
	expect.NoError(t, os.Remove(w.path("names.csv")))
	p.logsTimes(refused, 4)
	gives("renamed")

	// While its writer has it open, a table is not taken, although it would parse.
	file, err := os.Create(w.path("names.csv"))
	expect.NoError(t, err)
	_, err = file.WriteString("id,name\n2,other\n")
	expect.NoError(t, err)
	for range 5 {
		gives("renamed")
	}
	_, err = file.WriteString("1,written\n")
	expect.NoError(t, err)
	expect.NoError(t, file.Close())
	p.logsTimes(reloaded, 2)
	gives("written")
	p.stop()
}

func TestLookupFollowsADeltaTable(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	upsert := func(name string) {
		w.write("change.csv", "id,name\n1,"+name+"\n")
		w.run("replay", "change.csv", "-o", "names", "--output-format", "delta", "--key", "id", "--state", "writer")
	}
	upsert("first")
	p := w.start("run", "in/", "--lookup", "names", "--on", "id", "--select", "name", "--output-format", "lines", "--poll", "50ms")
	p.logs("caught up")
	upsert("second")
	p.logs("reloaded a lookup's table")
	w.write("in/1.csv", "id,n\n1,1\n")
	p.await("a record", func() bool { return len(p.stdout.lines()) == 1 })
	equalLines(t, "the name", p.stdout.lines(), []string{"second"})
	p.stop()
}

func TestRepeatedLookupKeyIsNoReject(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.write("names.csv", "id,name\n1,a\n1,b\n")
	p := w.start("replay", "names.csv", "--lookup", "names.csv", "--on", "id")
	p.exits(1)
	if text := p.stderr.String(); !strings.Contains(text, "add a column to --on") || strings.Contains(text, "--rejects") {
		t.Errorf("the advice is %s", text)
	}
}
