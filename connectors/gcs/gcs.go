// Package gcs reads and writes objects in Google Cloud Storage, exactly once. Outputs
// become visible by writes that are conditional on an object's generation.
//
// A URL is gs://BUCKET/KEY. For options, give a NewStore to fs.From or fs.To.
package gcs

import (
	"sync"

	"golang.org/x/oauth2"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/remote/bucket"
)

// Config says how to reach Cloud Storage.
type Config struct {
	// Endpoint is the URL of an emulator, in place of STORAGE_EMULATOR_HOST. It gets no
	// credentials but Tokens.
	Endpoint string
	// Tokens, if set, take the place of the application default credentials.
	Tokens oauth2.TokenSource
}

// NewStore returns all buckets as a store of files. It does nothing until it is used,
// and needs no closing.
func NewStore(config Config) filestore.WritableStore {
	s := &service{session: sync.OnceValues(config.newSession)}
	s.api = bucket.NewAPI(s.refusal)
	return &bucket.Store{Schemes: []string{"gs"}, Service: s, API: s.api}
}

// Read returns the records of the objects that urls name now, as fs.Read does.
func Read[T any](p *flow.Pipeline, decoder flow.Decoder[T], urls ...string) flow.Stream[T] {
	return fs.From(p, decoder, fs.Input{Paths: urls, Stores: []filestore.Store{NewStore(Config{})}})
}

// Watch is Read that goes on with new objects, as fs.Watch does.
func Watch[T any](p *flow.Pipeline, decoder flow.Decoder[T], urls ...string) flow.Stream[T] {
	return fs.From(p, decoder, fs.Input{Paths: urls, Stores: []filestore.Store{NewStore(Config{})}, Watch: true})
}

// Write ends a stream in parts below a prefix or in one object, as fs.Write does.
func Write[T any](in flow.Stream[T], encoder flow.Encoder[T], url string) {
	fs.To(in, encoder, fs.Output{Path: url, Store: NewStore(Config{})})
}
