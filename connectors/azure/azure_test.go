package azure_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/streamer/streamer/connectors/azure"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/storetest"
)

func TestOnAzurite(t *testing.T) {
	server := storetest.Azure(t)
	t.Run("contract", server.Conforms)
	with := func(secret string) filestore.WritableStore {
		return azure.NewStore(azure.Config{ConnectionString: "BlobEndpoint=" + server.Endpoint + ";" + secret})
	}
	t.Run("signature", func(t *testing.T) {
		store := with("SharedAccessSignature=" + storetest.AzureSignature("rwdlac"))
		expect.NoError(t, storetest.Write(t, store, "az://data/signed/a.txt", "line"))
		info, err := store.Stat(t.Context(), "az://data/signed/a.txt")
		expect.NoError(t, err)
		expect.NoError(t, store.Move(t.Context(), info, "az://data/signed/b.txt"))
		lines, err := storetest.Read(t, store, "abfss://data@"+storetest.AzureAccount+".dfs.core.windows.net/signed/b.txt")
		expect.NoError(t, err)
		expect.Equal(t, lines, []string{"line"})

		err = storetest.Write(t, with("SharedAccessSignature="+storetest.AzureSignature("rl")), "az://data/signed/c.txt", "line")
		expect.Error(t, err, "access is denied")
		expect.Equal(t, strings.Contains(err.Error(), "sig="), false)
	})
	t.Run("mistakes", func(t *testing.T) {
		_, err := storetest.Read(t, with("AccountKey=d3Jvbmc="), "az://data/in")
		expect.Error(t, err, "credentials")
		_, err = storetest.Read(t, server.Store, "az://missing/in")
		expect.Error(t, err, "the container does not exist")
	})
}

// The other tests have a handler stand for what Azurite does not do.
func storeOn(t *testing.T, handler http.HandlerFunc) filestore.WritableStore {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return azure.NewStore(azure.Config{ConnectionString: "AccountName=a;AccountKey=a2V5;BlobEndpoint=" + server.URL})
}

func TestListingFollowsPagesAndLeavesOutDataLakeFolders(t *testing.T) {
	store := storeOn(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "\ufeff"+`<?xml version="1.0" encoding="utf-8"?><EnumerationResults>%s</EnumerationResults>`, map[string]string{
			"": `<Blobs><Blob><Name>in/day</Name><Metadata><hdi_isfolder>true</hdi_isfolder></Metadata></Blob>
				<Blob><Name>in/day/a</Name></Blob></Blobs><NextMarker>2</NextMarker>`,
			"2": `<Blobs/><NextMarker>3</NextMarker>`,
			"3": `<Blobs><Blob><Name Encoded="true">in/%EF%BF%BF</Name></Blob></Blobs><NextMarker/>`,
		}[r.URL.Query().Get("marker")])
	})
	var paths []string
	expect.NoError(t, store.List(t.Context(), filestore.ListOptions{Folder: "az://data/in"}, func(info filestore.Info) error {
		paths = append(paths, info.Path)
		return nil
	}))
	expect.Equal(t, paths, []string{"az://data/in/day/a", "az://data/in/\uffff"})
}

func TestMoveKeepsItsSourceUntilTheCopyHasSucceeded(t *testing.T) {
	var token, status string
	deleted := false
	store := storeOn(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Etag", `"1"`)
		switch {
		case r.Method == http.MethodDelete:
			deleted = true
		case r.URL.Path == "/data/from":
		case r.Method == http.MethodPut && status == "pending":
			w.Header().Set("X-Ms-Error-Code", "PendingCopyOperation")
			w.WriteHeader(http.StatusConflict)
		case r.Method == http.MethodPut:
			token, status = r.Header.Get("X-Ms-Meta-streamer_token"), "pending"
			w.Header().Set("X-Ms-Copy-Status", status)
		case token == "":
			w.WriteHeader(http.StatusNotFound)
		default:
			w.Header().Set("X-Ms-Meta-streamer_token", token)
			w.Header().Set("X-Ms-Copy-Status", status)
		}
	})
	move := func() error {
		return store.Move(t.Context(), filestore.Info{Path: "az://data/from", Tag: "1"}, "az://data/to")
	}
	for _, next := range []string{"pending", "failed", "success"} {
		if err := move(); !errors.Is(err, filestore.ErrUnavailable) || deleted {
			t.Fatalf("before the copy is %s: got %v, and the source is deleted: %v", next, err, deleted)
		}
		status = next
	}
	expect.NoError(t, move())
	expect.Equal(t, deleted, true)
}
