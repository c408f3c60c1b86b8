package s3_test

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/s3test"
	"github.com/streamer/streamer/operators"
)

// documented returns the S3 actions in a row of the manual's table of permissions.
func (w *world) documented(row string) []string {
	page, err := os.ReadFile("../../docs/s3.md")
	w.check(err)
	line := regexp.MustCompile(`(?m)^\| ` + regexp.QuoteMeta(row) + ` \|.*`).Find(page)
	actions := regexp.MustCompile(`s3:\w+`).FindAllString(string(line), -1)
	if actions == nil {
		w.Fatalf("the manual has no permissions for %q", row)
	}
	return actions
}

func TestDocumentedPermissionsSuffice(t *testing.T) {
	w := newWorld(t, s3test.MinIO(t))
	set(t, s3.CopyLimit, 5<<20)
	archive := w.Bucket()
	// allow leaves the client only these actions, by the folder that they are for.
	allow := func(actions map[string][]string) {
		w.Restrict(actions)
		w.client = w.newClient(s3.Config{})
	}
	deliver := func() {
		bucket, key := s3test.Split(w.url("in/a"))
		_, err := w.API.PutObject(t.Context(), &awss3.PutObjectInput{Bucket: bucket, Key: key, Body: strings.NewReader("a"), Tagging: new("team=shop")})
		w.check(err)
		w.Put(w.url("in/b"), text(large()))
	}
	in, out := w.url("in/"), w.url("out/")
	read, remove := w.documented("read"), slices.Concat(w.documented("read"), w.documented("use `--after`"))
	deleting, moving := s3.Input{Paths: []string{in}, After: after{Delete: true}}, s3.Input{Paths: []string{in}, After: after{MoveTo: archive + "/done/"}}

	deliver()
	allow(map[string][]string{in: read})
	w.reads(w.url("in"), append([]string{"a"}, large()...)...)
	_, err := w.read(deleting)
	w.fails(err, "denied") // so the policy does bind

	allow(map[string][]string{in: remove})
	_, err = w.read(deleting)
	w.check(err)
	w.equal("after delete", w.Keys(in), nil)
	// The policy denies the key "in", and the folder is now empty. A watcher must go on.
	if _, err := w.client.Store().Stat(t.Context(), w.url("in")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the emptied folder gave %v", err)
	}
	w.Put(w.url("secret"), "s")
	_, err = w.read(s3.Input{Paths: []string{w.url("secret")}})
	w.fails(err, "denied")
	w.Delete(w.url("secret"))

	deliver()
	w.beginUploadIn(archive, "done/b")
	allow(map[string][]string{in: remove, archive + "/done/": w.documented("move objects to a prefix")})
	_, err = w.read(moving)
	w.check(err)
	w.equal("after move", slices.Concat(w.Keys(in), w.Keys(archive), w.Uploads(archive)), []string{"done/a", "done/b"})
	bucket, key := s3test.Split(archive + "/done/a")
	tags, err := w.API.GetObjectTagging(t.Context(), &awss3.GetObjectTaggingInput{Bucket: bucket, Key: key})
	w.check(err)
	if len(tags.TagSet) > 0 {
		t.Error("the tags were copied, for which AWS asks two more permissions")
	}

	allow(map[string][]string{out: w.documented("write")})
	core, warnings := observer.New(zap.WarnLevel)
	w.beginUploadIn(w.bucket, "out/whole/part-00003-abcdefghijkl.txt")
	for _, path := range []string{"whole/", "whole/", "one.txt", "one.txt"} {
		p := flow.New(flow.Options{Log: zap.New(core)})
		s3.To(operators.FromSlice(p, large()), codec.Lines(), w.client, s3.Output{Path: out + path, Overwrite: true})
		w.check(p.Run(t.Context()))
	}
	w.holds("out/whole/", large())
	w.check(w.resume(w.newState(), s3.Output{Path: out + "rolling/"}, large()[:1], large()[1:]))
	w.holds("out/rolling/", large())
	if warnings.Len() > 0 {
		t.Errorf("warned: %v", warnings.All())
	}
}
