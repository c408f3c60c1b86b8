package s3_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

func TestMistakesGetOneClearLine(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	w.Put(w.url("in/a.txt"), "a")
	for words, fault := range map[string]s3test.Fault{
		"check AWS_ACCESS_KEY_ID":   {Status: 403, Code: "SignatureDoesNotMatch"},
		"their permissions":         denied,
		"AWS_REGION to eu-west-1":   {Status: 301, Code: "PermanentRedirect", Header: http.Header{"X-Amz-Bucket-Region": {"eu-west-1"}}},
		"the bucket does not exist": {Status: 404, Code: "NoSuchBucket"},
		"gave up after":             {Status: 503, Code: "SlowDown"},
	} {
		w.fake.Inject(func(s3test.Request) s3test.Fault { return fault })
		w.client = w.newClient(s3.Config{GiveUp: time.Millisecond})
		for _, path := range []string{w.url("in/"), w.url("in/a.txt")} {
			_, err := w.read(s3.Input{Paths: []string{path}})
			w.fails(err, words)
			w.fails(w.write(s3.Output{Path: path}), words)
			w.fails(w.resume(w.newState(), s3.Output{Path: w.url("out/")}), words)
		}
	}
}

func TestCredentialsInURLAreRefusedAndNotQuoted(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	for _, url := range []string{"s3://key:hunter2@b/in/", "S3A://key:hun/ter2@b/in/", "s3://hunter2@b", "s3://key:hun,ter2@b"} {
		_, readErr := w.read(s3.Input{Paths: []string{w.url("in") + "," + url}})
		for _, err := range []error{readErr, w.write(s3.Output{Path: url}), w.checkOutput(url, filesink.AtomicRun)} {
			w.fails(err, "no credentials")
			if strings.Contains(err.Error(), "ter2") || strings.Contains(err.Error(), "hun") {
				t.Errorf("the secret is in %q", err)
			}
		}
	}
	err := s3.Config{Endpoint: strings.Replace(w.Endpoint, "//", "//key:hunter2@", 1)}.Validate()
	w.fails(err, "no credentials")
	if strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the secret is in %q", err)
	}
}

func TestBucketWithItsOwnSigningIsReadThroughTheSDK(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	_, err := w.API.CreateBucket(t.Context(), &awss3.CreateBucketInput{Bucket: new("point--ol-s3")})
	w.check(err)
	w.Put("s3://point--ol-s3/a", text(large()))
	w.reads("s3://point--ol-s3/a", large()...)
}

func TestPublicBucketIsReadWithoutCredentials(t *testing.T) {
	w := fakeWorld(t)
	w.Put(w.url("in/a"), "a")
	w.fake.Inject(func(r s3test.Request) s3test.Fault {
		if r.Header.Get("Authorization") != "" || r.Method == http.MethodPut {
			return denied
		}
		return s3test.Fault{}
	})
	w.client = w.newClient(s3.Config{Anonymous: true})
	w.reads(w.url("in"), "a")

	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	w.client = w.newClient(s3.Config{})
	w.reads(w.url("in"), "a")
	w.fails(w.write(s3.Output{Path: w.url("out/")}, "a"), "denied without credentials")
}
