package storetest

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/streamer/streamer/connectors/azure"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/gcs"
)

// An Emulator is a server of objects.
type Emulator struct {
	*Server
	// Endpoint is its URL, for Azure with the account.
	Endpoint string
}

// GCS starts fake-gcs-server. Unless it is durable, it keeps objects in memory.
func GCS(t T, durable bool) *Emulator {
	program, port := installed(t, "fake-gcs-server"), freePort(t)
	e := &Emulator{Endpoint: "http://127.0.0.1:" + port}
	e.Server = &Server{
		URL: "gs://data", Env: []string{"STORAGE_EMULATOR_HOST=127.0.0.1:" + port},
		Store: gcs.NewStore(gcs.Config{Endpoint: e.Endpoint}), t: t, deliver: e.deliver,
	}
	backend := map[bool]string{false: "memory", true: "filesystem"}[durable]
	e.run(port, program, "-scheme", "http", "-host", "127.0.0.1", "-port", port, "-public-host", "127.0.0.1:"+port, "-external-url", e.Endpoint,
		"-backend", backend, "-filesystem-root", t.TempDir(), "-log-level", "error")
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
	program, port := installed(t, "node_modules/.bin/azurite-blob"), freePort(t)
	e := &Emulator{Endpoint: "http://127.0.0.1:" + port + "/" + AzureAccount}
	connection := "DefaultEndpointsProtocol=http;AccountName=" + AzureAccount + ";AccountKey=" + AzureKey + ";BlobEndpoint=" + e.Endpoint + ";"
	e.Server = &Server{
		URL: "az://data", Env: []string{"AZURE_STORAGE_CONNECTION_STRING=" + connection},
		Store: azure.NewStore(azure.Config{ConnectionString: connection}), t: t, deliver: e.deliver,
	}
	e.run(port, program, "--silent", "--disableTelemetry", "--blobHost", "127.0.0.1", "--blobPort", port, "--location", ".")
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
