package e2e

import (
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

func s3Workdir(t *testing.T, server *s3test.Server) *workdir {
	w := newWorkdir(t)
	w.env = append(w.env, server.Env()...)
	return w
}

func TestFourHourlyPrefixesIntoOneOutput(t *testing.T) {
	t.Parallel()
	server := s3test.Fake(t)
	w, bucket := s3Workdir(t, server.Server), server.Bucket()
	var inputs, want []string
	for hour := range 5 {
		prefix := fmt.Sprintf("%s/2018-12-12/%02d", bucket, hour)
		for object := range 3 {
			line := fmt.Sprintf("ERROR in hour %d, object %d", hour, object)
			server.Put(fmt.Sprintf("%s/app-%d.log", prefix, object), "INFO fine\n"+line+"\n")
			want = append(want, line)
		}
		inputs = append(inputs, prefix)
	}
	output := bucket + "/output/"
	args := []string{strings.Join(inputs[:4], ","), "--where", `line contains "ERROR"`, "-o", output}

	w.run(append([]string{"check"}, args...)...)
	equalLines(t, "keys after check", server.Keys(output), nil)
	w.run(append([]string{"replay"}, args...)...)
	equalLines(t, "output", server.Lines(output), want[:12])
	part := server.Parts(output)[0]
	equalLines(t, "keys", server.Keys(output), []string{"_SUCCESS", part})
	if manifest := server.Get(output + "_SUCCESS"); !strings.Contains(manifest, part) {
		t.Errorf("%s is not in %s", part, manifest)
	}
	if copies := server.Count(s3test.CopyObject); copies > 0 {
		t.Errorf("%d objects were copied", copies)
	}
	w.start(append([]string{"replay"}, args...)...).exits(1)
}

func TestBadRecordsOnS3(t *testing.T) {
	t.Parallel()
	server := s3test.Fake(t)
	w, bucket := s3Workdir(t, server.Server), server.Bucket()
	server.Put(bucket+"/in/a.jsonl", "{\"n\":1}\nbroken\n")
	w.write("local/b.jsonl", "{\"n\":2}\n")
	args := []string{"replay", bucket + "/in/", "local/", "-o", bucket + "/out/"}

	w.start(args...).exits(1)
	equalLines(t, "keys after a failure", server.Keys(bucket), []string{"in/a.jsonl"})
	w.run(append(args, "--rejects", bucket+"/rejects/")...)
	equalLines(t, "output", slices.Sorted(slices.Values(server.Lines(bucket+"/out/"))), []string{`{"n":1}`, `{"n":2}`})
	if rejects := server.Lines(bucket + "/rejects/"); len(rejects) != 1 || !strings.Contains(rejects[0], bucket+"/in/a.jsonl") {
		t.Errorf("the rejects are %q", rejects)
	}
}

func TestS3CredentialsInURLAreNotEchoed(t *testing.T) {
	t.Parallel()
	server := s3test.Fake(t)
	w, bucket := s3Workdir(t, server.Server), server.Bucket()
	const secret = "s3://key:hunter2/x@bucket-1/in/"
	for _, args := range [][]string{{secret}, {bucket + "," + secret}, {bucket, "-o", secret}, {bucket, "--rejects", secret}, {bucket, "--after", "move:" + secret}} {
		p := w.start(append([]string{"replay"}, args...)...)
		p.exits(2)
		if strings.Contains(p.stderr.String(), "hunter2") {
			t.Errorf("%q: %s", args, &p.stderr)
		}
	}
}

func TestS3NotificationsOverNATS(t *testing.T) {
	t.Parallel()
	server, events := s3test.Fake(t), natstest.Start(t).URL
	w, bucket := s3Workdir(t, server.Server), server.Bucket()
	conn, err := nats.Connect(events)
	expect.NoError(t, err)
	defer conn.Close()
	server.Put(bucket+"/in/a.txt", "a\n")
	daemon := w.start("run", bucket+"/in/", "--s3-notify", events+"/minio.events", "--poll", "1h")
	daemon.await("the backlog", func() bool { return len(daemon.stdout.lines()) == 1 })

	server.Put(bucket+"/in/b.txt", "b\n")
	event := `{"Records":[{"s3":{"bucket":{"name":"` + strings.TrimPrefix(bucket, "s3://") + `"},"object":{"key":"in/b.txt"}}}]}`
	daemon.await("the announced object", func() bool {
		expect.NoError(t, conn.Publish("minio.events", []byte(event)))
		return len(daemon.stdout.lines()) == 2
	})
	daemon.stop()
	equalLines(t, "output", daemon.stdout.lines(), []string{"a", "b"})
	w.start("run", bucket+"/in/", "--s3-notify", events).exits(2)
}

func TestS3FlagsReachTheServer(t *testing.T) {
	t.Parallel()
	server := s3test.Fake(t)
	w, bucket := s3Workdir(t, server.Server), server.Bucket()
	server.Put(bucket+"/in/a.txt", "a\n")
	server.Inject(func(r s3test.Request) s3test.Fault {
		paid, key := r.Header.Get("X-Amz-Request-Payer") != "", r.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id")
		if !paid || r.Operation == s3test.PutObject && key != "alias/orders" {
			return s3test.Fault{Status: http.StatusForbidden, Code: "AccessDenied"}
		}
		return s3test.Fault{}
	})
	w.run("replay", bucket+"/in/", "-o", bucket+"/out/", "--s3-requester-pays", "--s3-kms-key", "alias/orders")
	equalLines(t, "output", server.Lines(bucket+"/out/"), []string{"a"})
}

func TestS3ToS3ThroughKills(t *testing.T) {
	t.Parallel()
	t.Run("fake", func(t *testing.T) {
		server := s3test.Fake(t)
		server.Inject(s3test.Flaky(1, 0.03))
		killS3ToS3(t, server.Server)
	})
	t.Run("MinIO", func(t *testing.T) { killS3ToS3(t, s3test.MinIO(t)) })
}

// killS3ToS3 kills the daemon while it waits for an answer. A proxy counts down a few
// answers and withholds the last. It starts counting at once, or at the first write to a part.
func killS3ToS3(t *testing.T, server *s3test.Server) {
	const kills = 50
	w, bucket, random := s3Workdir(t, server), server.Bucket(), rand.New(rand.NewPCG(1, 2))
	target, err := url.Parse(server.Endpoint)
	expect.NoError(t, err)
	var countdown, uploads atomic.Int64
	var counting atomic.Bool
	withheld := make(chan struct{}, 1)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(answer *http.Response) error {
		request := answer.Request
		if request.Method != http.MethodGet && request.Method != http.MethodHead && strings.Contains(request.URL.Path, "part-") {
			counting.Store(true)
		}
		if request.URL.Query().Has("partNumber") {
			uploads.Add(1)
		}
		if counting.Load() && countdown.Add(-1) == 0 {
			withheld <- struct{}{}
			<-request.Context().Done()
		}
		return nil
	}
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)

	var want []string
	args := []string{"run", bucket + "/in/", "-o", bucket + "/out/", "--poll", "10ms", "--s3-endpoint", front.URL}
	for round := range kills {
		count := 1 + random.IntN(300)
		if round%10 == 5 {
			count = 9 << 10 // more than a chunk
		}
		lines := make([]string, count)
		for i := range lines {
			lines[i] = fmt.Sprintf("%-1023d", len(want)+i)
		}
		want = append(want, lines...)
		server.Put(fmt.Sprintf("%s/in/%02d.txt", bucket, round), strings.Join(lines, "\n"))
		counting.Store(round%4 == 0)
		countdown.Store(1 + random.Int64N(6))
		p := w.start(args...)
		p.await("the moment to kill", func() bool { return len(withheld) > 0 })
		p.kill()
		<-withheld
		if round%10 == 9 {
			// How far a run gets in its countdown depends on timing, so some runs are killed only after a part.
			want = append(want, fmt.Sprint(len(want)))
			server.Put(fmt.Sprintf("%s/in/%02dx.txt", bucket, round), want[len(want)-1])
			parts := len(server.Parts(bucket + "/out/"))
			countdown.Store(-1)
			p = w.start(args...)
			p.await("another part", func() bool { return len(server.Parts(bucket+"/out/")) > parts })
			p.kill()
		}
	}
	w.run("replay", bucket+"/in/", "-o", bucket+"/out/", "--state", ".streamer/default")
	equalLines(t, "output", server.Lines(bucket+"/out/"), want)
	equalLines(t, "unfinished uploads", server.Uploads(bucket), nil)
	if parts := len(server.Parts(bucket + "/out/")); uploads.Load() == 0 || parts < 5 {
		t.Errorf("the killed runs made only %d parts and %d upload requests", parts, uploads.Load())
	}
}
