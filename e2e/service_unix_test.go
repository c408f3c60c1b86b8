//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

// A serviceDir has pipelines in conf/. Each reads the lines in in/NAME/ and writes to out/NAME/.
type serviceDir struct {
	*workdir
	sent, reloads int
}

func (s *serviceDir) define(name, rest string) {
	s.write("conf/"+name+".yaml", fmt.Sprintf("input: {paths: [../in/%s/]}\noutputs: [{to: ../out/%[1]s/, roll-interval: 0s, format: lines}]\n%s\n", name, rest))
}

func tagging(tag string) string { return fmt.Sprintf(`steps: [{select: 'line = line + "%s"'}]`, tag) }

// passes sends a new line through a pipeline, and waits until it comes out with a tag.
func (s *serviceDir) passes(p *process, name, tag string) {
	s.t.Helper()
	s.sent++
	line := fmt.Sprint("line", s.sent)
	s.write(fmt.Sprintf("in/%s/%d.txt", name, s.sent), line+"\n")
	p.await(line+tag+" from "+name, func() bool { return slices.Contains(s.lines("out/"+name+"/part*"), line+tag) })
}

func (s *serviceDir) reload(p *process, counts string) {
	s.t.Helper()
	s.reloads++
	expect.NoError(s.t, p.cmd.Process.Signal(syscall.SIGHUP))
	const message = "reloaded the pipelines' files"
	p.logsTimes(message, s.reloads)
	log := p.stderr.String()
	if last, _, _ := strings.Cut(log[strings.LastIndex(log, message):], "\n"); !strings.Contains(last, counts) {
		s.t.Fatalf("want %s in the last reload:\n%s", counts, log)
	}
}

func awaitPage(p *process, url, want string) {
	p.t.Helper()
	p.await(want+" at "+url, func() bool {
		response, err := http.Get(url)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return strings.Contains(string(body), want)
	})
}

func TestPipelinesComeAndGoOnSIGHUP(t *testing.T) {
	t.Parallel()
	s, address := &serviceDir{workdir: newWorkdir(t)}, natstest.FreeAddress(t)
	s.define("same", "http: "+address)
	s.define("changed", tagging("-old"))
	s.define("mistaken", tagging("-kept"))
	s.define("removed", "")
	s.define("mended", "step: []")
	s.define("ended", "steps: [{limit: 1}]")
	s.write("conf/fields.yaml", "fields:\n  id: int\n")
	p := s.start("run", "-c", "conf", "--state", "states")
	for name, tag := range map[string]string{"same": "", "changed": "-old", "mistaken": "-kept", "removed": "", "ended": ""} {
		s.passes(p, name, tag)
	}
	awaitPage(p, "http://"+address+"/readyz", "mended: ")

	s.define("same", "# a comment\nhttp: "+address)
	s.define("changed", tagging("-new"))
	s.define("mistaken", "steps: [{where: line ==}]")
	s.define("mended", "")
	s.define("added", "")
	expect.NoError(t, os.Remove(s.path("conf/removed.yaml")))
	s.reload(p, `"unchanged":2,"started":2,"restarted":1,"stopped":1,"mistakes":1`)
	p.logs("stopped, since its file has gone")
	p.logs(`watching, from where the last run ended","pipeline":"changed"`)
	for name, tag := range map[string]string{"same": "", "changed": "-new", "mistaken": "-kept", "mended": "", "added": ""} {
		s.passes(p, name, tag)
	}
	awaitPage(p, "http://"+address+"/readyz", "ok")
	if status := s.run("status", "--state", "states/mistaken").stdout.String(); !strings.Contains(status, "mistaken.yaml:3") {
		t.Errorf("the status does not show the mistake:\n%s", status)
	}

	// A newcomer takes neither a name nor the process's options.
	s.define("mistaken", tagging("-kept"))
	s.define("a-twin", "name: same")
	s.define("other-port", "http: "+natstest.FreeAddress(t))
	s.reload(p, `"unchanged":6,"started":0,"restarted":0,"stopped":0,"mistakes":2`)

	expect.NoError(t, os.Rename(s.path("conf"), s.path("away")))
	expect.NoError(t, p.cmd.Process.Signal(syscall.SIGHUP))
	p.logs("cannot reload")
	s.passes(p, "same", "")
	p.stop()
	expect.Equal(t, len(s.lines("out/*/part*")), s.sent)
}

func TestPipelineThatCannotStartGivesWayToItsEarlierVersion(t *testing.T) {
	t.Parallel()
	s := &serviceDir{workdir: newWorkdir(t)}
	s.define("one", "steps: [{distinct: line}]")
	p := s.start("run", "-c", "conf/one.yaml")
	s.passes(p, "one", "")
	for i, steps := range []string{"steps: [{distinct: upper(line)}]", "steps: [{distinct: line}, {lookup: absent.csv, on: line}]"} {
		s.define("one", steps)
		s.reload(p, `"restarted":1`)
		p.logsTimes("goes on as it was", i+1)
		s.passes(p, "one", "")
	}
	p.stop()
	expect.Equal(t, len(s.lines("out/one/part*")), s.sent)
}

func TestPipelinesShareAServerAndOutliveEachOther(t *testing.T) {
	t.Parallel()
	s, address := &serviceDir{workdir: newWorkdir(t)}, natstest.FreeAddress(t)
	sender := fmt.Sprintf("input: {paths: [../in/relay/]}\noutputs: [{to: 'nats://%s/lines'}]\nserve-nats: %[1]s\n", address)
	s.write("conf/sender.yaml", sender)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	defer silent.Close()
	s.write("conf/blocked.yaml", fmt.Sprintf("input: {paths: [../in/relay/]}\noutputs: [{to: 'nats://%s/lines'}]\n", silent.Addr()))
	s.define("failing", "steps: [{lookup: table.csv, on: line}, {select: line}]")
	s.write("conf/relay.yaml", fmt.Sprintf("input: {paths: ['nats://%s/lines']}\noutputs: [{to: ../out/relay/, roll-interval: 0s}]\n", address))
	p := s.start("run", "-c", "conf")
	p.logs("the pipeline has failed, and will be started again")
	s.passes(p, "relay", "")
	s.write("conf/table.csv", "line,n\nx,1\n")
	s.passes(p, "failing", "")

	// The streams outlast the pipeline that asked for the server, and the process.
	s.write("conf/sender.yaml", sender+tagging("-new"))
	s.reload(p, `"restarted":1`)
	p.logs(`watching, from where the last run ended","pipeline":"sender"`)
	s.passes(p, "relay", "-new")
	p.kill()
	p = s.start("run", "-c", "conf/relay.yaml", "-c", "conf/sender.yaml")
	s.passes(p, "relay", "-new")
	p.stop()
	expect.Equal(t, len(s.lines("out/relay/part*")), 3)
}

func TestFiftyIdlePipelinesAreSmall(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	s := &serviceDir{workdir: newWorkdir(t)}
	for i := range 50 {
		name := fmt.Sprint("p", i)
		s.define(name, "steps: [{distinct: line}]")
		s.write("in/"+name+"/1.txt", "line\n")
	}
	p := s.start("run", "-c", "conf", "--settle", "10ms", "--workers", "2")
	p.logsTimes("caught up", 50)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	expect.NoError(t, err)
	var resident int
	_, line, _ := strings.Cut(string(status), "VmRSS:")
	_, err = fmt.Sscan(line, &resident)
	expect.NoError(t, err)
	if resident > 150<<10 {
		t.Errorf("they take %d MiB", resident>>10)
	}
	p.stop()
	expect.Equal(t, len(s.lines("out/*/part*")), 50)
}
