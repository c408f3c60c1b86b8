package e2e

import (
	"fmt"
	"html"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

// A watched is a daemon with an HTTP server.
type watched struct {
	*process
	w   *workdir
	url string
}

func (w *workdir) watch(args ...string) watched {
	address := natstest.FreeAddress(w.t)
	return watched{w.start(slices.Concat([]string{"run", "--http", address}, args)...), w, "http://" + address + "/"}
}

func (d watched) metric(name, labels string, value int) {
	d.t.Helper()
	d.serves(d.url+"metrics", fmt.Sprintf("\nstreamer_%s{%s} %d\n", name, labels, value))
}

// agreesOverHTTP waits for a verdict that starts with a text, and checks that /readyz and
// the metrics say the same. condition is "" if nothing is wrong.
func (d watched) agreesOverHTTP(verdict, condition string) {
	d.t.Helper()
	d.serves(d.url+"status.json", `"verdict":"`+verdict)
	if condition == "blocked" {
		d.serves(d.url+"readyz", "default: blocked")
	} else {
		d.serves(d.url+"readyz", "ok\n")
	}
	if condition != "" {
		d.metric("condition", `condition="`+condition+`",pipeline="default"`, 1)
	} else if metrics, _ := fetch(d.t, d.url+"metrics", ""); regexp.MustCompile(`streamer_condition.* 1\n`).MatchString(metrics) {
		d.t.Errorf("the verdict is %q, but the metrics have a condition:\n%s", verdict, metrics)
	}
}

// agrees also checks the status command, and returns what that prints.
func (d watched) agrees(verdict, condition string) string {
	d.t.Helper()
	d.agreesOverHTTP(verdict, condition)
	var check *process
	d.await("status to say "+verdict, func() bool {
		check = d.w.start("status", "--check", "--files")
		<-check.ended
		return strings.Contains(check.stdout.String(), "\nstatus      "+verdict)
	})
	check.exits(map[string]int{"blocked": 1, "failed": 1, "overdue": 1}[condition])
	return check.stdout.String()
}

// shows checks the start of the page's top line and other texts on it, if Chromium is installed.
func (d watched) shows(topLine string, texts ...string) {
	d.t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		return
	}
	document := render(d.t, chromium, d.url)
	if line := regexp.MustCompile(`id="verdict"[^>]*>([^<]*)`).FindStringSubmatch(document); line == nil || !strings.HasPrefix(html.UnescapeString(line[1]), topLine) {
		d.t.Errorf("the top line is %q, want %q", line, topLine)
	}
	hasAll(d.t, textOf(document), texts...)
}

func hasAll(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

func TestAFullStreamBlocks(t *testing.T) {
	t.Parallel()
	w, broker := newWorkdir(t), natstest.FreeAddress(t)
	w.write("in/a.txt", strings.Repeat(strings.Repeat("x", 200)+"\n", 10_000))
	output := "nats://" + broker + "/rows"
	d := w.watch("in/", "-o", output, "--serve-nats", broker, "--serve-nats-max-size", "1MiB")
	verdict := "Blocked: " + output + ": the stream is full"
	d.agrees(verdict, "blocked")
	d.metric("stage_up", `pipeline="default",stage="nats-out:rows"`, 1)
	d.metric("stage_blocked", `pipeline="default",stage="nats-out:rows"`, 1)
	stored := len(natstest.Messages(t, "nats://"+broker, "rows"))
	d.metric("output_records", `phase="visible",pipeline="default",stage="nats-out:rows"`, stored)
	d.shows(verdict, fmt.Sprintf("committed, %d,%03d visible", stored/1000, stored%1000))
}

func TestTheBacklogOfAnOutage(t *testing.T) {
	t.Parallel()
	w, server := newWorkdir(t), natstest.Spawn(t)
	server.Kill()
	w.write("in/a.txt", "one\n")
	d := w.watch("in/", "-o", server.URL+"/rows")
	verdict, input := "Blocked: cannot reach "+server.URL+"/rows", `pipeline="default",stage="files"`
	d.metric("backlog_bytes", input, 4)
	hasAll(t, d.agrees(verdict, "blocked"), "backlog     4 B")
	d.shows(verdict, "Backlog 4 B")

	server.Restart()
	natstest.Await(t, server.URL, "rows", 1)
	d.agrees("Caught up", "")
	server.Kill()
	for i, name := range []string{"b", "c", "d"} {
		w.write("in/"+name+".txt", "line\n")
		d.metric("backlog_bytes", input, 5*(i+1))
	}
	server.Restart()
	natstest.Await(t, server.URL, "rows", 4)
	hasAll(t, d.agrees("Caught up", ""), "backlog     0 B", "4 written, 4 committed, 4 visible")
}

func TestAnInputOutOfReachBlocks(t *testing.T) {
	t.Parallel()
	server := natstest.Spawn(t)
	server.Kill()
	d := newWorkdir(t).watch(server.URL+"/rows", "--format", "lines", "-o", "out/")
	d.agrees("Blocked: cannot reach "+server.URL+"/rows", "blocked")
	d.shows("Blocked: cannot reach "+server.URL+"/rows", "Backlog unknown")
}

func TestAStateOutOfReachBlocks(t *testing.T) {
	t.Parallel()
	w, server := newWorkdir(t), natstest.Spawn(t)
	w.write("in/.keep", "")
	d := w.watch("in/", "-o", "out/", "--rejects", "bad/", "--state", server.URL+"/progress")
	d.logs("caught up")
	server.Kill()
	verdict := "Blocked: cannot reach the state at " + server.URL + "/progress"
	d.agreesOverHTTP(verdict, "blocked")
	d.shows(verdict)
	server.Restart()
	d.agreesOverHTTP("Caught up", "")
}

func TestRecordsInAnOpenPartAreNotYetVisible(t *testing.T) {
	t.Parallel()
	w, args := newWorkdir(t), []string{"in/", "-o", "out/", "--roll-interval", "1h"}
	w.write("in/a.txt", "one\n")
	d := w.watch(args...)
	d.await("the first part", func() bool { return len(w.lines("out/part-*")) == 1 })
	w.write("in/b.txt", "two\nthree\n")
	const verdict = "2 records committed and not yet visible"
	open := []string{"out/: 3 written, 3 committed, 1 visible", "1 done, 1 committed and not yet visible", "b.txt: not yet visible"}
	hasAll(t, d.agrees(verdict, ""), open...)
	d.shows(verdict, "in/b.txt committed, not yet visible", "in/a.txt done")
	equalLines(t, "the output", w.lines("out/part-*"), []string{"one"})

	d.kill()
	check := w.start("status", "--check", "--files")
	check.exits(1)
	hasAll(t, check.stdout.String(), append(open, "Stopped: no process")...)

	d = w.watch(args...)
	hasAll(t, d.agrees("Caught up", ""), "out/: 3 written, 3 committed, 3 visible", "2 done;", "3 read, 0 rejected")
	equalLines(t, "the output", w.lines("out/part-*"), []string{"one", "two", "three"})
}

func TestAnInputThatIsGoneIsAWarning(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.write("in/a.txt", "one\n")
	d := w.watch("in/", "in/*.nothing")
	d.await("the line", func() bool { return len(d.stdout.lines()) == 1 })
	d.agrees("Caught up", "")
	expect.NoError(t, os.RemoveAll(w.path("in")))
	d.agrees("Missing: the input in/ does not exist", "missing")
	d.metric("input_missing", `pipeline="default",stage="files"`, 1)
	d.shows("Missing: the input in/ does not exist")
	w.write("in/b.txt", "two\n")
	d.agrees("Caught up", "")
}

func TestAnInputStaysOverdueThroughARestart(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.write("in/a.txt", "one\n")
	d := w.watch("in/", "--expect-every", "100ms")
	d.await("the line", func() bool { return len(d.stdout.lines()) == 1 })
	const verdict = "Overdue: in/ has had no new data for more than 100ms"
	d.agrees(verdict, "overdue")
	d.shows(verdict)
	newest := func() string {
		const name = "\nstreamer_input_newest_data_timestamp_seconds"
		return regexp.MustCompile(name + ".*").FindString(d.serves(d.url+"metrics", name))
	}
	before := newest()
	d.stop()

	d = w.watch("in/", "--expect-every", "100ms")
	d.agrees(verdict, "overdue")
	w.run("redo", "--files", "*")
	d.await("the line again", func() bool { return len(d.stdout.lines()) == 1 })
	expect.Equal(t, newest(), before)
	d.stop()
	w.watch("in/", "--expect-every", "1h").agrees("Caught up", "")
}

func TestFailedFilesAndCausesOutlastARestart(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	args := []string{"in/", "--set", "total = 2 * price", "--require", "price > 0", "--require", "price > 1", "-o", "out/", "--roll-interval", "1ms"}
	prices := []byte("id,price\n1,0\n2,1\n3,4,5\n")
	for i := range 17 {
		prices = fmt.Appendf(prices, "%d,about %d\n", i, i)
	}
	w.write("in/a.csv", string(prices))
	w.write("in/b.csv", "id\n1\n")
	w.write("in/c.csv", "id\n1\n")
	d := w.watch(args...)
	d.serves(d.url+"status.json", `"written":22,"committed":22,"visible":22`)
	d.kill()

	d = w.watch(args...)
	const verdict = "Failed: 2 files could not be read"
	hasAll(t, d.agrees(verdict, "failed"), "22 read, 20 rejected", "notes of failed files among them: 2", `b.csv: there is no field "price"`,
		`17 like in/a.csv:21: total: "about 16"`, "1 like in/a.csv:2: the rule price > 0", "1 like in/a.csv:3: the rule price > 1", "1 like in/a.csv:4")
	d.metric("files_needing_attention", `pipeline="default"`, 2)
	d.shows(verdict, "Rejected 20 Failed files 2", "20 bad records and 2 notes", `in/b.csv there is no field "price"`, "17 × ")

	w.write("in/b.csv", "id,price\n1,2\n")
	d.agrees("Failed: 1 file could not be read", "failed")
	expect.NoError(t, os.Remove(w.path("in/c.csv")))
	d.agrees("Caught up", "")
	d.metric("files_needing_attention", `pipeline="default"`, 0)
}

func TestStatusHasEventTimeRevisionsAndRescuedValues(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	args := []string{
		"in/", "--window", "1m", "--time", "ts", "--agg", "v = last(v)", "--settle", "10ms", "--idle", "1h",
		"-o", "out/", "--output-format", "parquet", "--roll-interval", "1ms",
	}
	w.write("in/a.jsonl", `{"ts":1700000000,"v":true}`+"\n"+`{"ts":1700000100,"v":true}`+"\n")
	d := w.watch(args...)
	d.serves(d.url+"status.json", `"visible":1`)
	w.write("in/b.jsonl", `{"ts":1700000001,"v":"text"}`+"\n")
	d.serves(d.url+"status.json", `"visible":2`)
	d.stop()
	figures := []string{"event time  agg: 2023-11-14T22:15:00Z, ", "revisions   agg: 1", "values in _rescued: 1", "iB stored"}
	hasAll(t, w.run("status").stdout.String(), figures...)

	d = w.watch(args...)
	hasAll(t, d.agrees("Caught up", ""), figures...)
	d.serves(d.url+"metrics", `streamer_event_time_lag_seconds{pipeline="default",stage="agg"} `)
	d.shows("Caught up", "Event time's lag", "Revisions 1", "Rescued values 1", "State stored")
}

func TestStatusSaysWhyAPipelineStopped(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.write("in/a.csv", "n\nx\n")
	w.start("replay", "in/", "--where", "n > 0", "--state", "state").exits(1)
	check := w.start("status", "--state", "state", "--check")
	check.exits(1)
	check.logs(`Stopped: in/a.csv:2: n > 0: "x" is not a number`)
	w.run("replay", "in/", "--state", "state")
	hasAll(t, w.run("status", "--state", "state").stdout.String(), "Stopped: no process", "1 read, 0 rejected")
}

func TestStatusCheckOnACluster(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	f.args = []string{"run", "in", "-o", "out/", "--select", "id", "--expect-every", "100ms"}
	f.write("in/a.csv", "other\n1\n")
	worker := f.join()
	worker.logs("watching")
	check := func() string {
		p := f.start(append([]string{"status", "--check"}, f.named()...)...)
		p.exits(1)
		return p.stderr.String()
	}
	worker.await("the failure", func() bool { return f.status().Counts["failed"] == 1 })
	worker.await("the input to be overdue", func() bool { return strings.Contains(check(), "Overdue: in has had no new data") })
	worker.stop()
	hasAll(t, check(), "Stopped: the cluster has no worker", "Failed: 1 file")
}

func TestStatusAndRedoCoverBothSidesOfAJoin(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.write("orders/a.csv", "id\n1\n")
	w.write("paid/b.csv", "order\n1\n")
	daemon := w.start("run", "orders/", "--join", "paid/", "--as", "p", "--on", "order = id", "--select", "id", "--output-format", "lines")
	daemon.await("the pair", func() bool { return len(daemon.stdout.lines()) == 1 })
	w.run("redo", "--files", "b.csv").logs("the running pipeline reads 1 file again")
	daemon.await("the pair again", func() bool { return len(daemon.stdout.lines()) == 2 })
	daemon.stop()
	expect.Equal(t, len(w.status(".streamer/default").Files), 2)
	w.run("redo", "--files", "*").logs("the next run reads 2 files again")
}
