// Package sftp reads and writes files on SFTP servers, exactly once. A server's host
// key is always verified.
//
// A URL is sftp://USER@HOST:PORT/PATH. A PATH that starts with ~/ lies in the user's
// home. For options, give a NewStore to fs.From or fs.To.
package sftp

import (
	"errors"
	"net"
	"strings"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/remote"
	"github.com/streamer/streamer/internal/remote/tree"
)

// Config says how to reach SFTP servers.
type Config struct {
	// Key is the file of a private key. Without one, the agent's keys and those in ~/.ssh are tried.
	Key string
	// Password is the user's, or else the passphrase of Key. The default is SFTP_PASSWORD.
	Password string
	// KnownHosts is the file of host keys. The default is ~/.ssh/known_hosts.
	KnownHosts string
	// NoFsync allows outputs on a server that cannot sync files. If that server then
	// loses power, it may lose committed records.
	NoFsync bool
}

// NewStore returns all SFTP servers as a store of files. It does nothing until it is
// used, and needs no closing.
func NewStore(config Config) filestore.WritableStore {
	return tree.New(tree.Driver{
		Scheme: "sftp", Validate: validate, Connect: config.connect,
		// Servers limit the logins of a user, and one connection carries many requests at once.
		Connections: 1,
		Traits:      filestore.Traits{Ahead: 32, Range: window, Poll: 5 * time.Second},
		RacyRename:  true,
	})
}

// Read returns the records of the files that urls name now, as fs.Read does.
func Read[T any](p *flow.Pipeline, decoder flow.Decoder[T], urls ...string) flow.Stream[T] {
	return fs.From(p, decoder, fs.Input{Paths: urls, Stores: []filestore.Store{NewStore(Config{})}})
}

// Watch is Read that goes on with new files and appended records, as fs.Watch does.
func Watch[T any](p *flow.Pipeline, decoder flow.Decoder[T], urls ...string) flow.Stream[T] {
	return fs.From(p, decoder, fs.Input{Paths: urls, Stores: []filestore.Store{NewStore(Config{})}, Watch: true})
}

// Write ends a stream in a folder of parts or in one file, as fs.Write does.
func Write[T any](in flow.Stream[T], encoder flow.Encoder[T], url string) {
	fs.To(in, encoder, fs.Output{Path: url, Store: NewStore(Config{})})
}

func validate(url remote.URL) error {
	_, address := splitUser(url.Host)
	_, port, _ := net.SplitHostPort(address)
	switch {
	case url.HasPassword():
		return option.Error("an SFTP URL cannot hold a password: set SFTP_PASSWORD, or use --sftp-key")
	case address == "" || strings.ContainsAny(address, "*?{") || strings.Trim(port, "0123456789") != "":
		return errors.New("an SFTP URL is sftp://USER@HOST:PORT/PATH")
	}
	return nil
}

// splitUser cuts at the last @, since a user's name may be a mail address.
func splitUser(host string) (user, address string) {
	at := strings.LastIndexByte(host, '@')
	return host[:max(at, 0)], host[at+1:]
}
