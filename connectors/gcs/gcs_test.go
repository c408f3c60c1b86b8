package gcs_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/oauth2"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/gcs"
	"github.com/streamer/streamer/internal/remote"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/storetest"
)

func TestContract(t *testing.T) {
	server := storetest.GCS(t)
	server.Conforms(t)
	_, err := storetest.Read(t, server.Store, "gs://missing/in")
	expect.Error(t, err, "the bucket does not exist")
}

// The other tests have a handler stand for what the emulator does not do.
func storeOn(t *testing.T, handler http.HandlerFunc) filestore.WritableStore {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return gcs.NewStore(gcs.Config{Endpoint: server.URL, Tokens: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "hush"})})
}

func TestListingFollowsPagesWithItsToken(t *testing.T) {
	store := storeOn(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer hush" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, map[string]string{
			"":  `{"items":[{"name":"in/"},{"name":"in/a"}],"nextPageToken":"2"}`,
			"2": `{"nextPageToken":"3"}`,
			"3": `{"items":[{"name":"in/b"}]}`,
		}[r.URL.Query().Get("pageToken")])
	})
	var paths []string
	expect.NoError(t, store.List(t.Context(), filestore.ListOptions{Folder: "gs://bucket/in"}, func(info filestore.Info) error {
		paths = append(paths, info.Path)
		return nil
	}))
	expect.Equal(t, paths, []string{"gs://bucket/in/a", "gs://bucket/in/b"})
}

func TestMoveRewritesToTheEndAndDeletesOnlyWhatItCopied(t *testing.T) {
	var writes []string
	store := storeOn(t, func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if r.Method != http.MethodGet {
			writes = append(writes, strings.Join([]string{r.Method, query.Get("ifSourceGenerationMatch"), query.Get("ifGenerationMatch"), query.Get("rewriteToken")}, ","))
		}
		switch {
		case r.Method == http.MethodPost:
			fmt.Fprintf(w, `{"done":%v,"rewriteToken":"more"}`, query.Has("rewriteToken"))
		case strings.HasSuffix(r.URL.Path, "/from"):
			fmt.Fprint(w, `{"generation":"7"}`)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	})
	expect.NoError(t, store.Move(t.Context(), filestore.Info{Path: "gs://bucket/from", Tag: "7"}, "gs://bucket/to"))
	expect.Equal(t, writes, []string{"POST,7,0,", "POST,7,0,more", "DELETE,,7,"})
}

func TestRefusalsBeforeAndAfterAFirstSuccess(t *testing.T) {
	for status, want := range map[int][2]error{
		http.StatusUnauthorized:       {nil, filestore.ErrUnavailable},
		http.StatusForbidden:          {fs.ErrPermission, filestore.ErrUnavailable},
		http.StatusTooManyRequests:    {filestore.ErrUnavailable, filestore.ErrUnavailable},
		http.StatusServiceUnavailable: {filestore.ErrUnavailable, filestore.ErrUnavailable},
		http.StatusBadRequest:         {nil, nil},
	} {
		store := storeOn(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/refused") {
				w.WriteHeader(status)
			}
			fmt.Fprint(w, `{"error":{"message":"two\nlines"}}`)
		})
		for _, kind := range want {
			_, err := store.Stat(t.Context(), "gs://bucket/refused")
			failure, ok := errors.AsType[*remote.Failure](err)
			if !ok || !errors.Is(failure.Unwrap(), kind) || strings.Contains(err.Error(), "\n") {
				t.Errorf("%d gives %q, want one line of the kind %v", status, err, kind)
			}
			_, err = store.Stat(t.Context(), "gs://bucket/allowed")
			expect.NoError(t, err)
		}
	}
}

func TestUnreadableBodyIsNoOutage(t *testing.T) {
	store := storeOn(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	objects, errDisk := store.WriteTraits().Objects, errors.New("the disk failed")
	expect.NoError(t, objects.Put(t.Context(), "gs://bucket/a", filestore.BodyOf(nil), filestore.PutOptions{}))
	body := filestore.Body{Size: 1, Open: func() io.ReadCloser { return io.NopCloser(iotest.ErrReader(errDisk)) }}
	expect.Equal(t, objects.Put(t.Context(), "gs://bucket/a", body, filestore.PutOptions{}), errDisk)
}

func TestServerThatIgnoresRangesIsNotTakenForAChange(t *testing.T) {
	store := storeOn(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "0123") })
	content, err := store.Open(t.Context(), filestore.Info{Path: "gs://bucket/a", Size: 4, Tag: "7"})
	expect.NoError(t, err)
	_, err = content.ReadAt(make([]byte, 2), 2)
	expect.Error(t, err, "does not serve ranges")
}
