// Package hdfs reads and writes files in Hadoop's file system, exactly once. It speaks
// to NameNodes and DataNodes itself, and needs no Java.
//
// A URL is hdfs://HOST:PORT/PATH, hdfs://NAMESERVICE/PATH, or hdfs:///PATH for
// fs.defaultFS. For options, give a NewStore to fs.From or fs.To.
package hdfs

import (
	"errors"
	"strings"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/remote"
	"github.com/streamer/streamer/internal/remote/tree"
)

// Config says how to reach HDFS. What it leaves out comes from Hadoop's usual places.
type Config struct {
	// ConfDir holds core-site.xml and hdfs-site.xml, in place of HADOOP_CONF_DIR.
	ConfDir string
	// User is who to act as without Kerberos, in place of HADOOP_USER_NAME.
	User string
	// Keytab is a file with a Kerberos principal's keys, in place of KRB5_CLIENT_KTNAME.
	// Without one, the tickets of kinit are used.
	Keytab string
}

// NewStore returns all of HDFS as a store of files. It does nothing until it is used,
// and needs no closing.
func NewStore(config Config) filestore.WritableStore {
	return tree.New(tree.Driver{
		Scheme: "hdfs", DefaultHost: config.defaultHost, Validate: validate, Connect: config.connect,
		// A client sends its NameNode one request at a time.
		Connections: 4,
		// There is no Range, because a DataNode answers each request with the rest of a block.
		Traits: filestore.Traits{Ahead: 16, Poll: 2 * time.Second},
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
	switch {
	case strings.ContainsAny(url.Host, "@*?{"):
		return errors.New("an HDFS URL is hdfs://HOST:PORT/PATH, with no user or glob in its host: set HADOOP_USER_NAME for a user")
	case url.Host == "":
		return errors.New("the URL has no host, and no fs.defaultFS names one: write hdfs://HOST:PORT/PATH, or set HADOOP_CONF_DIR")
	}
	return nil
}
