// Package bucket makes a filestore.WritableStore of a service that keeps objects under
// keys, and writes them on a condition. A Service supplies its requests.
package bucket

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/remote"
)

// A Service is one cloud's requests. A URL's Host is the bucket, and its Path the key.
// Errors are as package filestore describes them.
type Service interface {
	// Validate checks the form of a URL.
	Validate(remote.URL) error
	// Head describes an object. It leaves Path empty.
	Head(ctx context.Context, at remote.URL) (Object, error)
	// ListPage describes, with their keys as Path, some of the objects whose keys start
	// with a prefix. It may leave out the keys up to after. page is empty, or the last call's next.
	ListPage(ctx context.Context, prefix remote.URL, after, page string) (objects []filestore.Info, next string, err error)
	// Get asks for an object that has a tag, with the given headers. It returns the tag of the answer too.
	Get(ctx context.Context, at remote.URL, tag string, header http.Header) (_ *http.Response, gotTag string, _ error)
	Put(ctx context.Context, at remote.URL, body filestore.Body, options filestore.PutOptions) error
	// Delete removes an object that has a tag, or any if that is empty.
	Delete(ctx context.Context, at remote.URL, tag string) error
	// Copy is Put of the content of another object, which must have a tag.
	Copy(ctx context.Context, from remote.URL, tag string, to remote.URL, options filestore.PutOptions) error
}

// An Object is what Head reports.
type Object struct {
	filestore.Info
	Metadata map[string]string
	// Incomplete says that it is the target of a copy that has not succeeded.
	Incomplete bool
}

// A Store is all the buckets that a Service can reach.
type Store struct {
	// Schemes are those of its URLs.
	Schemes []string
	Service Service
	// API is the one that Service uses.
	API *API
	// Uploads may be nil.
	Uploads filestore.Uploads
}

// Resolve implements filestore.Store.
func (s *Store) Resolve(path string) (string, bool) {
	url := remote.Split(path).Redacted()
	return url.String(), slices.Contains(s.Schemes, url.Scheme)
}

// Traits implements filestore.Store, given that a request takes some 30 ms to start.
func (s *Store) Traits() filestore.Traits {
	return filestore.Traits{Ahead: 64, Range: 3 << 20, Poll: 5 * time.Second, Streamer: s}
}

// WriteTraits implements filestore.WritableStore.
func (s *Store) WriteTraits() filestore.WriteTraits {
	return filestore.WriteTraits{Objects: s, Uploads: s.Uploads}
}

// Validate checks the form of a URL, without using the network. Its error never repeats a secret.
func (s *Store) Validate(url string) error {
	_, err := s.locate(url)
	return err
}

func (s *Store) locate(path string) (remote.URL, error) {
	url := remote.Split(path)
	switch {
	case !slices.Contains(s.Schemes, url.Scheme):
		return url, fmt.Errorf("the path must start with %s://", s.Schemes[0])
	case strings.ContainsAny(url.Host, "*[{"):
		return url, errors.New("a bucket's name cannot be a glob: list the buckets, with commas between them")
	}
	return url, s.Service.Validate(url)
}

func (s *Store) head(ctx context.Context, path string) (Object, error) {
	at, err := s.locate(path)
	if err != nil {
		return Object{}, err
	}
	if at.Path == "" || strings.HasSuffix(at.Path, "/") {
		return Object{}, fs.ErrNotExist
	}
	object, err := s.Service.Head(ctx, at)
	object.Path = path
	return object, err
}

// Stat implements filestore.Store.
func (s *Store) Stat(ctx context.Context, path string) (filestore.Info, error) {
	object, err := s.head(ctx, path)
	return object.Info, err
}

// Head implements filestore.Objects.
func (s *Store) Head(ctx context.Context, path string) (filestore.Object, error) {
	object, err := s.head(ctx, path)
	return filestore.Object{Tag: object.Tag, Metadata: object.Metadata}, err
}

// List implements filestore.Store with one flat listing, which takes the fewest requests.
func (s *Store) List(ctx context.Context, wanted filestore.ListOptions, visit func(filestore.Info) error) error {
	folder, err := s.locate(wanted.Folder)
	if err != nil {
		return err
	}
	prefix := folder
	prefix.Path = strings.TrimPrefix(folder.Path+"/", "/") + wanted.Prefix
	root := folder.Scheme + "://" + folder.Host + "/"
	found := wanted.After != "" || folder.Path == "" // an empty bucket does exist
	for page, more := "", true; more; more = page != "" {
		var objects []filestore.Info
		objects, page, err = s.Service.ListPage(ctx, prefix, strings.TrimPrefix(wanted.After, root), page)
		if err != nil {
			return err
		}
		for _, object := range objects {
			found, object.Path = true, root+object.Path
			if object.Kind == filestore.Folder || remote.IsFolderMarker(object.Path) {
				continue
			}
			if err := visit(object); err != nil {
				return err
			}
		}
	}
	if !found {
		return remote.Fail(fs.ErrNotExist, "no object has this key or lies below it")
	}
	return nil
}

// Open implements filestore.Store. It makes no request.
func (s *Store) Open(ctx context.Context, info filestore.Info) (filestore.Content, error) {
	return s.version(ctx, info)
}

// Stream implements filestore.Streamer.
func (s *Store) Stream(ctx context.Context, info filestore.Info) (filestore.Content, error) {
	version, err := s.version(ctx, info)
	return version.Stream(), err
}

func (s *Store) version(ctx context.Context, info filestore.Info) (*remote.Version, error) {
	s.API.contact.Made() // the object has been listed, if only by another worker
	at, err := s.locate(info.Path)
	return &remote.Version{Context: ctx, Size: info.Size, Tag: info.Tag, Get: func(byteRange string) (remote.Answer, error) {
		header := http.Header{}
		if byteRange != "" {
			header.Set("Range", byteRange)
		}
		response, tag, err := s.Service.Get(ctx, at, info.Tag, header) //nolint:bodyclose // the Version closes it
		if err != nil {
			return remote.Answer{}, err
		}
		return remote.Answer{Body: response.Body, Tag: tag, ContentRange: response.Header.Get("Content-Range"), Length: response.ContentLength}, nil
	}}, err
}

// Put implements filestore.Objects.
func (s *Store) Put(ctx context.Context, path string, body filestore.Body, options filestore.PutOptions) error {
	at, err := s.locate(path)
	if err != nil {
		return err
	}
	return s.Service.Put(ctx, at, body, options)
}

// Delete implements filestore.Objects.
func (s *Store) Delete(ctx context.Context, path, tag string) error {
	at, err := s.locate(path)
	if err != nil {
		return err
	}
	return disk.Ignore(s.Service.Delete(ctx, at, tag), fs.ErrNotExist)
}

// Remove implements filestore.Store. It looks first, since an emulator may ignore the condition.
func (s *Store) Remove(ctx context.Context, info filestore.Info) error {
	if _, err := s.headUnchanged(ctx, info); err != nil {
		return err
	}
	return s.Delete(ctx, info.Path, info.Tag)
}

func (s *Store) headUnchanged(ctx context.Context, info filestore.Info) (Object, error) {
	object, err := s.head(ctx, info.Path)
	if err == nil && object.Tag != info.Tag {
		err = filestore.ErrChanged
	}
	return object, err
}

// tokenField is the metadata by which a move recognises its own copy after a lost reply or a crash.
const tokenField = "streamer-token"

// Move implements filestore.Store. It copies the object on the server, and then deletes it.
func (s *Store) Move(ctx context.Context, info filestore.Info, to string) error {
	source, err := s.headUnchanged(ctx, info)
	if err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(info.Path + " " + info.Tag))
	token := fmt.Sprintf("%x", sum[:12])
	existing, err := s.head(ctx, to)
	switch {
	case err == nil && existing.Metadata[tokenField] != token:
		return fs.ErrExist
	case err == nil && existing.Incomplete, errors.Is(err, fs.ErrNotExist):
		options := filestore.PutOptions{Replaces: existing.Tag, Metadata: map[string]string{}}
		maps.Copy(options.Metadata, source.Metadata)
		options.Metadata[tokenField] = token
		err = s.Service.Copy(ctx, remote.Split(info.Path), info.Tag, remote.Split(to), options)
	}
	if err != nil {
		return err
	}
	return s.Delete(ctx, info.Path, info.Tag)
}
