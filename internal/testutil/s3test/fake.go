package s3test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// A FakeServer is gofakes3 in memory. It adds the conditional requests that gofakes3 lacks,
// and can inject faults.
type FakeServer struct {
	*Server
	backend *s3mem.Backend
	plain   http.Handler
	clock   clock
	// storing is held across the check of a condition and its write.
	storing sync.Mutex

	mu     sync.Mutex
	inject func(Request) Fault
	counts map[string]int
}

// Fake starts a fake server.
func Fake(t testing.TB) *FakeServer {
	f := &FakeServer{counts: map[string]int{}}
	f.backend = s3mem.New(s3mem.WithTimeSource(&f.clock))
	f.plain = gofakes3.New(f.backend, gofakes3.WithTimeSource(&f.clock), gofakes3.WithTimeSkewLimit(0)).Server()
	faulty, direct := httptest.NewServer(http.HandlerFunc(f.serveWithFaults)), httptest.NewServer(http.HandlerFunc(f.serve))
	t.Cleanup(func() {
		faulty.CloseClientConnections()
		faulty.Close()
		direct.Close()
	})
	f.Server = newServer(t, faulty.URL, direct.URL)
	return f
}

// Backdate makes the objects that are written from now on look older by an age.
func (f *FakeServer) Backdate(age time.Duration) { f.clock.behind.Store(int64(age)) }

// serve answers as S3 would, and only once the whole request has arrived.
func (f *FakeServer) serve(w http.ResponseWriter, r *http.Request) {
	content := bytes.NewBuffer(make([]byte, 0, r.ContentLength+bytes.MinRead))
	if _, err := content.ReadFrom(r.Body); err != nil {
		refuse(w, http.StatusBadRequest, "IncompleteBody")
		return
	}
	r.Body = io.NopCloser(content)
	answer := httptest.NewRecorder()
	f.store(answer, r)
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes())
}

func (f *FakeServer) store(w http.ResponseWriter, r *http.Request) {
	f.storing.Lock()
	defer f.storing.Unlock()
	tag, match := f.tagOf(r.URL.Path), r.Header.Get("If-Match")
	source, _ := url.PathUnescape(r.Header.Get("X-Amz-Copy-Source"))
	sourceMatch := r.Header.Get("X-Amz-Copy-Source-If-Match")
	switch {
	case match != "" && tag == "":
		refuse(w, http.StatusNotFound, "NoSuchKey")
	case match != "" && match != tag, r.Header.Get("If-None-Match") == "*" && tag != "", sourceMatch != "" && sourceMatch != f.tagOf(source):
		refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
	default:
		// gofakes3 would keep the metadata of the object that is replaced.
		if bucket, key, _ := strings.Cut(r.URL.Path[1:], "/"); operationOf(r) == PutObject {
			_, _ = f.backend.DeleteObject(bucket, key)
		}
		r.Header.Del("If-Match")
		f.plain.ServeHTTP(w, r)
	}
}

// tagOf returns the ETag of /bucket/key, or nothing.
func (f *FakeServer) tagOf(path string) string {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	object, err := f.backend.HeadObject(bucket, key)
	if err != nil {
		return ""
	}
	return `"` + hex.EncodeToString(object.Hash) + `"`
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>refused by the test server</Message></Error>", code)
}
