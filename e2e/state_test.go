package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

// keptStates holds, for each released format of the state, the working directory of a
// daemon that was killed. Every later version must resume from each, so never replace one.
const keptStates = "../testdata/states"

var writeState = flag.String("write-state", "", "create the kept state with this name")

// keptRows returns the CSV rows with ids from "from" up to but not including "to".
func keptRows(from, to int) (rows []string) {
	for id := from; id < to; id++ {
		rows = append(rows, fmt.Sprintf("%d,customer %d", id, id))
	}
	return rows
}

func keptPipeline(address string, more ...string) []string {
	return append([]string{
		"run", "in", "--state", "state", "--distinct", "id", "--output-format", "csv", "--roll-interval", "1h",
		"-o", "out/", "-o", "nats://" + address + "/orders", "--serve-nats", address,
	}, more...)
}

// writeKeptState kills a daemon that has published row 0, has rows 1 to 39 in an open
// part and waiting for room in NATS, and has seen half of row 40.
func writeKeptState(t *testing.T, to string) {
	// A state holds absolute paths, so it is made in a directory whose path is the same on any machine.
	w := &workdir{t: t, dir: "/tmp/kept-state", env: environment(t.TempDir())}
	expect.NoError(t, os.Mkdir(w.dir, 0o777))
	defer os.RemoveAll(w.dir)
	expect.NoError(t, os.Mkdir(w.path("in"), 0o777))
	input, err := os.Create(w.path("in/orders.csv"))
	expect.NoError(t, err)
	defer input.Close()
	write := func(text string) {
		_, err := input.WriteString(text)
		expect.NoError(t, err)
	}
	address := natstest.FreeAddress(t)
	daemon := w.start(keptPipeline(address, "--serve-nats-max-size", "4KiB")...)
	daemon.logs("watching")
	write("id,name\n" + keptRows(0, 1)[0] + "\n")
	natstest.Await(t, "nats://"+address, "orders", 1)
	write(strings.Join(keptRows(1, 40), "\n") + "\n40,cust")
	daemon.logs("full")
	daemon.kill()
	equalLines(t, "what is visible", w.lines("out/part-*"), []string{"id,name", keptRows(0, 1)[0]})

	sockets, _ := filepath.Glob(w.path("state/*.sock"))
	for _, socket := range sockets {
		expect.NoError(t, os.Remove(socket))
	}
	expect.NoError(t, os.RemoveAll(to))
	expect.NoError(t, os.CopyFS(to, os.DirFS(w.dir)))
}

func TestKeptStatesResume(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the states hold paths of another kind")
	}
	t.Parallel()
	if *writeState != "" {
		writeKeptState(t, filepath.Join(keptStates, *writeState))
	}
	kept, _ := filepath.Glob(keptStates + "/*/state")
	if len(kept) == 0 {
		t.Fatal("there is no kept state")
	}
	for _, state := range kept {
		t.Run(filepath.Base(filepath.Dir(state)), func(t *testing.T) {
			w, address := newWorkdir(t), natstest.FreeAddress(t)
			expect.NoError(t, os.CopyFS(w.dir, os.DirFS(filepath.Dir(state))))
			// The repeat of row 7 is dropped only if the state of --distinct was restored. The count
			// of records in, checked below, shows that the file was not read again from its start.
			w.write("in/orders.csv", strings.Join(w.lines("in/orders.csv"), "\n")+"omer 40\n7,again\n"+keptRows(41, 42)[0]+"\n")
			daemon := w.start(keptPipeline(address)...)
			daemon.logs("watching")
			natstest.Await(t, "nats://"+address, "orders", 42)
			messages := natstest.Bodies(t, "nats://"+address, "orders")
			daemon.stop()
			daemon.logs(`"in":3,`)

			equalLines(t, "the messages", messages, keptRows(0, 42))
			rows := strings.ReplaceAll(strings.Join(w.lines("out/part-*"), "\n"), "id,name\n", "")
			equalLines(t, "the parts", splitLines(rows), keptRows(0, 42))
		})
	}
}

func TestInputThatMovesWithItsStateIsNotReadAgain(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.write("first/in/a.log", "one\n")
	equalLines(t, "the first run", w.run("replay", "first/in", "--state", "first/state").stdout.lines(), []string{"one"})
	expect.NoError(t, os.CopyFS(w.path("copy"), os.DirFS(w.path("first"))))
	w.write("copy/in/a.log", "one\ntwo\n")
	equalLines(t, "the copy", w.run("replay", "copy/in", "--state", "copy/state").stdout.lines(), []string{"two"})
	equalLines(t, "another input", w.run("replay", "copy/in", "--state", "first/state").stdout.lines(), []string{"one", "two"})
}
