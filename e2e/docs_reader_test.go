package e2e

import (
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```")
	// Only streamer's own commands are run. Those of other programs are skipped.
	ourCommand   = regexp.MustCompile(`^\s*(?:streamer|go run \./cmd/streamer) (.*)`)
	otherCommand = regexp.MustCompile(`^\s*(?:$|#|(?:go|git|nats|nats-server|docker|sudo|goreleaser|cp|\.ci/[\w-]+)(?: |$))`)
	shellWord    = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"])+`)
	quoted       = regexp.MustCompile(`'([^']*)'|"([^"]*)"`)

	natsServers = regexp.MustCompile(`\b(?:nats|tls)://[^/\s'"]+`)
	webServer   = regexp.MustCompile(`\bhttps?://[^/\s'"]+`)
	listenFlag  = regexp.MustCompile(`\b(serve-nats|http)(: |[ =])[\w.:]+`)
)

// A reader runs the commands of a documentation page as a user would. It has sample
// files, and test servers in place of those that the page names.
type reader struct {
	*workdir
	s3      *s3test.FakeServer
	nats    *natstest.Server
	queue   string // the URL of a server of empty SQS queues
	daemons []*process
}

func newReader(t *testing.T) *reader {
	r := &reader{s3: s3test.Fake(t), nats: natstest.Start(t)}
	r.workdir = s3Workdir(t, r.s3.Server)
	queue := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		<-request.Context().Done() // a long poll
	}))
	t.Cleanup(queue.Close)
	r.queue = queue.URL

	fixtures, err := txtar.ParseFile("testdata/docs/fixtures.txtar")
	expect.NoError(t, err)
	var buckets []string
	for _, file := range fixtures.Files {
		object, onS3 := strings.CutPrefix(file.Name, "s3/")
		if !onS3 {
			r.write(file.Name, string(file.Data))
			continue
		}
		if bucket, _, _ := strings.Cut(object, "/"); !slices.Contains(buckets, bucket) {
			_, err := r.s3.API.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &bucket})
			expect.NoError(t, err)
			buckets = append(buckets, bucket)
		}
		r.s3.Put("s3://"+object, string(file.Data))
	}
	r.copyIn("testdata", "examples")
	expect.NoError(t, os.RemoveAll(r.path("testdata/inbox/more-orders.csv"))) // the demo drops it in
	return r
}

// copyIn copies directories of the repository.
func (r *reader) copyIn(dirs ...string) {
	for _, dir := range dirs {
		expect.NoError(r.t, fs.WalkDir(os.DirFS(".."), dir, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				content := repoFile(r.t, name)
				if filepath.Ext(name) == ".yaml" {
					content = r.redirect(content)
				}
				r.write(name, content)
			}
			return err
		}))
	}
}

// redirect points every address in a text at the reader's own servers.
func (r *reader) redirect(text string) string {
	text = natsServers.ReplaceAllLiteralString(text, r.nats.URL)
	text = webServer.ReplaceAllLiteralString(text, r.queue)
	return listenFlag.ReplaceAllStringFunc(text, func(flag string) string {
		parts := listenFlag.FindStringSubmatch(flag)
		if parts[1] == "http" {
			return "http" + parts[2] + natstest.FreeAddress(r.t)
		}
		return "serve-nats" + parts[2] + strings.TrimPrefix(r.nats.URL, "nats://")
	})
}

// follow runs the commands of a page's sh blocks, and returns the last. A yaml
// block becomes pipeline.yaml. Daemons are left running.
func (r *reader) follow(page string) (last *process) {
	r.t.Helper()
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		switch block[1] {
		case "yaml":
			r.write("pipeline.yaml", r.redirect(block[2]))
		case "sh":
			for line := range strings.Lines(strings.ReplaceAll(block[2], "\\\n", "")) {
				if command := ourCommand.FindStringSubmatch(line); command != nil {
					last = r.enter(words(r.t, r.redirect(command[1])))
				} else if !otherCommand.MatchString(strings.TrimSpace(line)) {
					r.t.Fatalf("this test cannot run %q", line)
				}
			}
		}
	}
	return last
}

// enter runs a command to its end, or a daemon until it has read what there is.
func (r *reader) enter(args []string) *process {
	r.t.Helper()
	if args[0] == "sub" && !slices.Contains(args, "--count") {
		args = append(args, "--count", "1")
	}
	settings := strings.Join(args, " ")
	if at := slices.Index(args, "-c"); at >= 0 {
		settings += "\n" + strings.Join(r.lines(args[at+1]), "\n")
	}
	if regexp.MustCompile(`--serve-nats|\nserve-nats:`).MatchString(settings) {
		r.stopDaemons()
		r.nats.Kill() // the command takes its address
	}
	if args[0] != "run" {
		return r.run(args...)
	}
	if !strings.Contains(settings, "name") {
		r.stopDaemons() // it needs the default state
	}
	daemon := r.start(args...)
	daemon.logs("watching")
	if !regexp.MustCompile(`as a worker|"inputs":\["nats:`).MatchString(daemon.stderr.String()) {
		daemon.logs("caught up") // only the source of files says so
	}
	r.daemons = append(r.daemons, daemon)
	return daemon
}

func (r *reader) stopDaemons() {
	r.t.Helper()
	for _, daemon := range slices.Backward(r.daemons) {
		daemon.stop()
	}
	r.daemons = nil
}

// words splits a command as a shell would, and refuses what only a shell can do.
func words(t *testing.T, command string) (args []string) {
	t.Helper()
	for _, word := range shellWord.FindAllString(command, -1) {
		if word == "&" || word[0] == '#' {
			break
		}
		if strings.ContainsAny(quoted.ReplaceAllString(word, ""), "$`|&;<>()*?{}\\") {
			t.Fatalf("%s in %q needs quotes", word, command)
		}
		args = append(args, quoted.ReplaceAllString(word, "$1$2"))
	}
	return args
}

// blocks returns a page's code blocks in one language.
func blocks(page, language string) (found []string) {
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		if block[1] == language {
			found = append(found, block[2])
		}
	}
	return found
}

func repoFile(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("..", name))
	expect.NoError(t, err)
	return string(content)
}
