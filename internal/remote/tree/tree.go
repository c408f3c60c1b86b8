// Package tree makes a filestore.WritableStore of servers that have folders and a
// rename, and whose files are written in place. A Driver supplies blocking calls on one
// connection. This package connects when there is work, and again after a failure; ends
// calls that a silent server holds up; and walks folders.
package tree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/remote"
)

// A Driver is one protocol.
type Driver struct {
	// Scheme is that of its URLs.
	Scheme string
	// DefaultHost, if set, returns the host of a URL that has none.
	DefaultHost func() string
	// Validate checks the form of a URL.
	Validate func(remote.URL) error
	// Connect returns a connection to a host, whose sockets come from dial.
	Connect func(host string, dial DialFunc) (Conn, error)
	// Connections is how many a host gets while all of them are busy.
	Connections int

	// Traits need no Mutable or Streamer.
	Traits     filestore.Traits
	RacyRename bool
}

// A Conn is a connection to a server. Its methods may be called concurrently, and are
// those of filestore.FileSystem unless they say more. A name is a URL's path, with its first slash.
type Conn interface {
	// Stat leaves Path empty. It follows links.
	Stat(name string) (filestore.Info, error)
	// ReadDir describes each entry as Stat would, with its base name as Path. It sets
	// Linked for a link, and leaves out those that lead nowhere.
	ReadDir(name string) ([]filestore.Info, error)
	// RealPath resolves the links in a name.
	RealPath(name string) (string, error)
	// Open fails with filestore.ErrChanged if another file than info's is there. The
	// content fails with io.EOF only at the file's end.
	Open(name string, info filestore.Info) (filestore.Content, error)
	// Writer reports whether a file is open for writing.
	Writer(name string) (filestore.Writer, error)

	// CheckWritable returns why the server cannot hold an output.
	CheckWritable() error
	Create(name string) (io.WriteCloser, error)
	Mkdir(name string) error
	MkdirAll(name string) error
	Rename(from, to string) error
	Delete(name string) error
	DeleteAll(name string) error
	SyncFolder(name string) error

	// Classify gives the error of any call its kind. After filestore.ErrUnavailable
	// the connection gets no new work.
	Classify(error) error
	Close() error
}

// A Store is all the hosts that a Driver can reach.
type Store struct {
	driver Driver

	mu      sync.Mutex
	servers map[string]*server
}

// New returns a store. It needs no closing, since connections end when they are idle.
func New(driver Driver) *Store { return &Store{driver: driver, servers: map[string]*server{}} }

// Resolve implements filestore.Store.
func (s *Store) Resolve(typed string) (string, bool) {
	url := remote.Split(typed).Redacted()
	if url.Scheme != s.driver.Scheme {
		return "", false
	}
	if url.Host == "" && s.driver.DefaultHost != nil {
		url.Host = s.driver.DefaultHost()
	}
	url.Path = path.Clean("/" + url.Path)[1:]
	return url.String(), true
}

// Traits implements filestore.Store.
func (s *Store) Traits() filestore.Traits {
	traits := s.driver.Traits
	traits.Mutable, traits.Streamer = mutable{s}, s
	return traits
}

// WriteTraits implements filestore.WritableStore.
func (s *Store) WriteTraits() filestore.WriteTraits {
	return filestore.WriteTraits{FileSystem: fileSystem{s}, RacyRename: s.driver.RacyRename}
}

// locate returns the server of a path, and the path's name there.
func (s *Store) locate(path string) (_ *server, name string, _ error) {
	url := remote.Split(path)
	if url.Scheme != s.driver.Scheme {
		return nil, "", fmt.Errorf("the path must start with %s://", s.driver.Scheme)
	}
	if err := s.driver.Validate(url); err != nil {
		return nil, "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.servers[url.Host] == nil {
		s.servers[url.Host] = &server{driver: &s.driver, host: url.Host}
	}
	return s.servers[url.Host], "/" + url.Path, nil
}

// do makes a call on the server of a path.
func (s *Store) do(ctx context.Context, path string, call func(conn Conn, name string) error) error {
	server, name, err := s.locate(path)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	c := server.acquire()
	defer c.release()
	return c.do(ctx, func(conn Conn) error { return call(conn, name) })
}

// Stat implements filestore.Store.
func (s *Store) Stat(ctx context.Context, path string) (info filestore.Info, err error) {
	err = s.do(ctx, path, func(conn Conn, name string) (err error) {
		info, err = conn.Stat(name)
		return err
	})
	info.Path = path
	return info, err
}

// Remove implements filestore.Store. No server can delete on a condition, so the check comes just before.
func (s *Store) Remove(ctx context.Context, info filestore.Info) error {
	return s.do(ctx, info.Path, func(conn Conn, name string) error {
		if err := checkUnchanged(conn, name, info); err != nil {
			return err
		}
		return conn.Delete(name)
	})
}

// Move implements filestore.Store.
func (s *Store) Move(ctx context.Context, info filestore.Info, to string) error {
	return s.move(ctx, info, to, checkUnchanged)
}

// move renames a file, if check passes just before.
func (s *Store) move(ctx context.Context, info filestore.Info, to string, check func(Conn, string, filestore.Info) error) error {
	target := remote.Split(to)
	if target.Host != remote.Split(info.Path).Host {
		return fmt.Errorf("a file cannot be moved to another server: name a folder on %s", remote.Split(info.Path).Host)
	}
	return s.do(ctx, info.Path, func(conn Conn, name string) error {
		if err := conn.MkdirAll(path.Dir("/" + target.Path)); err != nil {
			return err
		}
		if err := check(conn, name, info); err != nil {
			return err
		}
		return rename(conn, name, "/"+target.Path)
	})
}

func checkUnchanged(conn Conn, name string, info filestore.Info) error {
	now, err := conn.Stat(name)
	if err == nil && (now.ID != info.ID || now.Size != info.Size || !now.Modified.Equal(info.Modified)) {
		return filestore.ErrChanged
	}
	return err
}

func checkSameFile(conn Conn, name string, info filestore.Info) error {
	now, err := conn.Stat(name)
	if err == nil && now.ID != info.ID {
		return filestore.ErrChanged
	}
	return err
}

// rename looks for the cause of a failure, since servers often give none.
func rename(conn Conn, from, to string) error {
	err := conn.Rename(from, to)
	if !isUnexplained(conn, err) {
		return err
	}
	if _, err := conn.Stat(from); err != nil {
		return err
	}
	return explainTaken(conn, to, err)
}

// explainTaken turns the failure to make a name into fs.ErrExist, if the name is taken.
func explainTaken(conn Conn, name string, failure error) error {
	if !isUnexplained(conn, failure) {
		return failure
	}
	switch _, err := conn.Stat(name); {
	case err == nil:
		return &fs.PathError{Op: "create", Path: name, Err: fs.ErrExist}
	case errors.Is(conn.Classify(err), filestore.ErrUnavailable):
		return err
	}
	return failure
}

func isUnexplained(conn Conn, err error) bool {
	return err != nil && !slices.ContainsFunc([]error{fs.ErrNotExist, fs.ErrExist, filestore.ErrUnavailable},
		func(kind error) bool { return errors.Is(conn.Classify(err), kind) })
}

// Validate checks the form of a URL, without using the network. Its error never repeats a password.
func (s *Store) Validate(url string) error {
	canonical, _ := s.Resolve(strings.TrimSpace(url))
	_, _, err := s.locate(canonical)
	return err
}
