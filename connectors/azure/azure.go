// Package azure reads and writes blobs in Azure Blob Storage and Data Lake Storage,
// exactly once. Outputs become visible by writes that are conditional on a blob's ETag.
//
// A URL is abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH, or az://CONTAINER/PATH
// for the account that is configured. For options, give a NewStore to fs.From or fs.To.
package azure

import (
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/remote/bucket"
)

// Config says how to reach storage accounts. What it leaves out comes from the
// AZURE_STORAGE_* variables.
type Config struct {
	// ConnectionString names an account and its key or signature, in place of
	// AZURE_STORAGE_CONNECTION_STRING.
	ConnectionString string
	// Credential signs in to the accounts that have neither, in place of Azure's default credential.
	Credential azcore.TokenCredential
}

// NewStore returns all accounts as a store of files. It does nothing until it is used,
// and needs no closing.
func NewStore(config Config) filestore.WritableStore {
	s := &service{api: bucket.NewAPI(refusal), configured: sync.OnceValues(config.account), tokens: config.tokens()}
	return &bucket.Store{Schemes: []string{"az", "abfss", "abfs", "wasbs", "wasb"}, Service: s, API: s.api, Uploads: s}
}

// Read returns the records of the blobs that urls name now, as fs.Read does.
func Read[T any](p *flow.Pipeline, decoder flow.Decoder[T], urls ...string) flow.Stream[T] {
	return fs.From(p, decoder, fs.Input{Paths: urls, Stores: []filestore.Store{NewStore(Config{})}})
}

// Watch is Read that goes on with new blobs, as fs.Watch does.
func Watch[T any](p *flow.Pipeline, decoder flow.Decoder[T], urls ...string) flow.Stream[T] {
	return fs.From(p, decoder, fs.Input{Paths: urls, Stores: []filestore.Store{NewStore(Config{})}, Watch: true})
}

// Write ends a stream in parts below a prefix or in one blob, as fs.Write does.
func Write[T any](in flow.Stream[T], encoder flow.Encoder[T], url string) {
	fs.To(in, encoder, fs.Output{Path: url, Store: NewStore(Config{})})
}
