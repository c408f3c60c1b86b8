package tabletest

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// Proxy returns the URL of a server that stands before another. It gives each request to
// handle, which may pass it on by next.
func Proxy(t testing.TB, target string, handle func(w http.ResponseWriter, r *http.Request, next http.Handler)) string {
	t.Helper()
	to, err := url.Parse(target)
	expect.NoError(t, err)
	next := httputil.NewSingleHostReverseProxy(to)
	next.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The server closes a request's body once the reply starts. If next is still reading it, the reply breaks off.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		handle(w, r, next)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// LoseReply has a request carried out, and then ends its handler by closing the connection.
func LoseReply(r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}
