package storetest

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	"github.com/streamer/streamer/connectors/azure"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/gcs"
	"github.com/streamer/streamer/internal/testutil/loopback"
)

// An Emulator is a server of objects.
type Emulator struct {
	*Server
	// Endpoint is its URL, for Azure with the account.
	Endpoint string
}

// GCS starts fake-gcs-server, which keeps its objects in memory.
func GCS(t T) *Emulator { return gcsAt(t, startGCS(t)) }

// StoppableGCS is GCS behind a proxy, which is what Stop ends. The server itself cannot be
// restarted: it exits even in the middle of a write, and leaves an object that it cannot read.
func StoppableGCS(t T) *Emulator {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: startGCS(t)})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	address := "127.0.0.1:" + loopback.Port(t)
	listen := func() (stop func()) {
		listener, err := net.Listen("tcp", address)
		must(t, err)
		front := &http.Server{Handler: proxy}
		go func() { _ = front.Serve(listener) }()
		stop = func() { _, _ = listener.Close(), front.Close() }
		t.Cleanup(stop)
		return stop
	}
	stop := listen()
	e := gcsAt(t, address)
	e.Stop, e.Start = func() { stop() }, func() { stop = listen() }
	return e
}

func startGCS(t T) (address string) {
	program, port := installed(t, "fake-gcs-server"), loopback.Port(t)
	address = "127.0.0.1:" + port
	run(t, t.TempDir(), port, program, "-scheme", "http", "-host", "127.0.0.1", "-port", port, "-public-host", address,
		"-external-url", "http://"+address, "-backend", "memory", "-log-level", "error")
	return address
}

// gcsAt makes a bucket on a server.
func gcsAt(t T, address string) *Emulator {
	e := &Emulator{Endpoint: "http://" + address}
	e.Server = &Server{
		URL: "gs://data", Env: []string{"STORAGE_EMULATOR_HOST=" + address},
		Store: gcs.NewStore(gcs.Config{Endpoint: e.Endpoint}), t: t, deliver: e.deliver,
	}
	e.request(http.MethodPost, "/storage/v1/b", `{"name":"data"}`)
	return e
}

// The account that Azurite always has. Its key is published.
const (
	AzureAccount = "devstoreaccount1"
	AzureKey     = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
)

// Azure starts Azurite's Blob service.
func Azure(t T) *Emulator {
	program, dir, port := installed(t, "node_modules/.bin/azurite-blob"), t.TempDir(), loopback.Port(t)
	e := &Emulator{Endpoint: "http://127.0.0.1:" + port + "/" + AzureAccount}
	connection := "DefaultEndpointsProtocol=http;AccountName=" + AzureAccount + ";AccountKey=" + AzureKey + ";BlobEndpoint=" + e.Endpoint + ";"
	e.Server = &Server{
		URL: "az://data", Env: []string{"AZURE_STORAGE_CONNECTION_STRING=" + connection},
		Store: azure.NewStore(azure.Config{ConnectionString: connection}), t: t, deliver: e.deliver,
	}
	var stop func()
	e.Stop = func() { stop() }
	e.Start = func() {
		stop = run(t, dir, port, program, "--silent", "--disableTelemetry", "--blobHost", "127.0.0.1", "--blobPort", port, "--location", ".")
	}
	e.Start()
	e.request(http.MethodPut, "/data?restype=container&"+AzureSignature("rwdlac"), "")
	return e
}

// AzureSignature returns a shared access signature for all of Azurite's account.
func AzureSignature(permissions string) string {
	const version, expiry = "2019-12-12", "2100-01-01T00:00:00Z"
	key, _ := base64.StdEncoding.DecodeString(AzureKey)
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s\n%s\nb\nsco\n\n%s\n\n\n%s\n", AzureAccount, permissions, expiry, version)
	return url.Values{
		"sv": {version}, "ss": {"b"}, "srt": {"sco"}, "sp": {permissions}, "se": {expiry},
		"sig": {base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}.Encode()
}

// request makes a request that must succeed.
func (e *Emulator) request(method, path, body string) {
	request, err := http.NewRequest(method, e.Endpoint+path, strings.NewReader(body))
	must(e.t, err)
	response, err := http.DefaultClient.Do(request)
	must(e.t, err)
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		e.t.Fatal(method, path, response.Status)
	}
}

func (e *Emulator) deliver(url string, content []byte) error {
	return e.Store.WriteTraits().Objects.Put(context.Background(), url, filestore.BodyOf(content), filestore.PutOptions{Replaces: filestore.AnyTag})
}
