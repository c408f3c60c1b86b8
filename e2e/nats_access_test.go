package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

// permissions are the subjects that a NATS user may publish and subscribe to.
type permissions struct{ publish, subscribe []string }

// documentedPermissions returns what docs/nats.md asks for in the rows that start with
// these words, for the bucket "state", the domain "hub" and the output "out".
func documentedPermissions(t *testing.T, rows ...string) permissions {
	page, err := os.ReadFile("../docs/nats.md")
	expect.NoError(t, err)
	_, table, _ := strings.Cut(string(page), "### Permissions")
	subjects := func(cell string) (all []string) {
		for _, match := range regexp.MustCompile("`(\\S+\\.\\S+)`").FindAllStringSubmatch(cell, -1) {
			all = append(all, strings.NewReplacer("BUCKET", "state", "NAME", "hub").Replace(match[1]))
		}
		return all
	}
	p := permissions{publish: []string{"out"}}
	for _, row := range append(rows, "Everything", "An output") {
		cells := regexp.MustCompile(`(?m)^\| ` + regexp.QuoteMeta(row) + `.*\|(.*)\|(.*)\|$`).FindStringSubmatch(table)
		if cells == nil {
			t.Fatalf("the table of permissions has no row %q", row)
		}
		p.publish, p.subscribe = append(p.publish, subjects(cells[1])...), append(p.subscribe, subjects(cells[2])...)
	}
	return p
}

// config gives the permissions to the user ann. A client without credentials may do anything.
func (p permissions) config() string {
	return fmt.Sprintf("no_auth_user: admin\n"+`authorization {users: [{user: admin}, {user: ann, password: x, permissions: {publish: ["%s"], subscribe: ["%s"]}}]}`,
		strings.Join(p.publish, `", "`), strings.Join(p.subscribe, `", "`))
}

func asAnn(args ...string) []string {
	return append(args, "--nats-user", "ann", "--nats-password", "x")
}

// Each pipeline runs with only the documented permissions on a lone leaf node, once with
// the leaf's own JetStream and once with the hub's.
func TestDocumentedNATSPermissionsSuffice(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"state", "cluster"} {
		for _, domain := range []string{"", "hub"} {
			t.Run(kind+" "+domain, func(t *testing.T) {
				t.Parallel()
				rows, access := []string{"`--cluster`"}, asAnn()
				if kind == "state" {
					rows = []string{"State in NATS", "`status`"}
				}
				if domain != "" {
					rows, access = append(rows, "`--nats-domain"), append(access, "--nats-domain", domain)
				}
				hub, leaf := natstest.StartLeaf(t, documentedPermissions(t, rows...).config())
				used, unused := leaf, hub
				if domain != "" {
					used, unused = hub, leaf
				}
				place := append([]string{"--cluster", leaf.URL}, access...)
				if kind == "state" {
					place = append([]string{"--state", leaf.URL + "/state"}, access...)
				}

				w := newWorkdir(t)
				w.write("in/a.jsonl", "{\"id\":1}\nbad\n")
				daemon := w.start(append([]string{"run", "in", "-o", leaf.URL + "/out"}, place...)...)
				natstest.Await(t, used.URL, "out", 1)
				natstest.Await(t, used.URL, "streamer-rejects.>", 1)
				daemon.await("status to show the process", func() bool {
					return strings.Contains(w.run(append([]string{"status", "--json"}, place...)...).stdout.String(), fmt.Sprint(daemon.cmd.Process.Pid))
				})
				w.run(append([]string{"redo", "--files", "a.*"}, place...)...)
				natstest.Await(t, used.URL, "out", 2)
				daemon.stop()
				if log := daemon.stderr.String(); strings.Contains(log, "Permissions Violation") {
					t.Errorf("a permission is missing: %s", log)
				}
				read := w.run(append([]string{"replay", leaf.URL + "/out", "--format", "jsonl"}, access...)...)
				equalLines(t, "the stream", read.stdout.lines(), []string{`{"id":1}`, `{"id":1}`})
				for name := range natstest.Connect(t, unused.URL).StreamNames(t.Context()).Name() {
					t.Errorf("stream %s is in the wrong domain", name)
				}
			})
		}
	}
}

func TestWorkerThatMayNotAcknowledgeSaysSo(t *testing.T) {
	t.Parallel()
	p := documentedPermissions(t, "`--cluster`")
	p.publish = slices.DeleteFunc(p.publish, func(subject string) bool { return subject == "$JS.ACK.>" })
	url, w := natstest.Start(t, p.config()).URL, newWorkdir(t)
	w.write("in/a.txt", "one\n")
	worker := w.start(asAnn("run", "in", "-o", url+"/out", "--cluster", url)...)
	worker.exits(1)
	worker.logs("$JS.ACK.")
}

func TestPipelineThatMayNotAnswerStatusSaysSoAndGoesOn(t *testing.T) {
	t.Parallel()
	url, w := natstest.Start(t, documentedPermissions(t, "State in NATS").config()).URL, newWorkdir(t)
	w.write("in/a.txt", "one\n")
	daemon := w.start(asAnn("run", "in", "-o", url+"/out", "--state", url+"/state")...)
	daemon.logs("status and redo cannot reach this process")
	natstest.Await(t, url, "out", 1)
	redo := w.start(asAnn("redo", "--files", "a.*", "--state", url+"/state")...)
	redo.exits(1)
	redo.logs("_STREAMER.control.state")
	daemon.stop()
}

func TestEmbeddedNATSTakesTheDomain(t *testing.T) {
	t.Parallel()
	address, w := natstest.FreeAddress(t), newWorkdir(t)
	w.write("in/a.txt", "one\n")
	daemon := w.start("run", "in", "-o", "nats://"+address+"/out", "--serve-nats", address, "--nats-domain", "edge")
	daemon.logs("watching")
	natstest.Await(t, "nats://"+address, "out", 1)
	daemon.stop()
}
