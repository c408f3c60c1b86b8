package s3

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/remote"
)

// How S3 is best read, given that a request takes some 30 ms to start.
const (
	objectsAhead = 64
	rangeSize    = 3 << 20
	poll         = 5 * time.Second
	notifiedPoll = 5 * time.Minute
)

// Store returns all of S3 as a store of files, for an fs.Input or an fs.Output. From and
// To use it by themselves.
func (c *Client) Store() filestore.WritableStore { return store{c} }

// A store is all the buckets that a client can reach.
type store struct{ client *Client }

func (store) Resolve(path string) (string, bool) {
	rest, ok := cutScheme(path)
	if _, err := locate(path); ok && errors.Is(err, errCredentials) {
		rest = "…@…" // still refused when it is used, but safe to show
	}
	return scheme + strings.TrimSuffix(rest, "/"), ok
}

func (st store) Traits() filestore.Traits {
	traits := filestore.Traits{Ahead: objectsAhead, Range: rangeSize, Poll: poll, Streamer: st}
	if feed := st.client.feed(); feed != nil {
		traits.Poll, traits.Notifier = notifiedPoll, notifier{st.client, feed}
	}
	return traits
}

func (st store) WriteTraits() filestore.WriteTraits {
	return filestore.WriteTraits{Objects: st, Uploads: st}
}

func (st store) Stat(ctx context.Context, path string) (filestore.Info, error) {
	s, at, err := st.client.at(path)
	if err != nil {
		return filestore.Info{}, err
	}
	if at.key == "" || strings.HasSuffix(at.key, "/") {
		return filestore.Info{}, fs.ErrNotExist
	}
	head, err := s.head(ctx, at)
	if denied := errors.Is(err, fs.ErrPermission); denied || err == nil && aws.ToInt64(head.ContentLength) == 0 {
		if isFolder, listErr := s.namesFolder(ctx, at, denied); isFolder {
			err = fs.ErrNotExist
		} else if errors.Is(listErr, filestore.ErrUnavailable) {
			err = listErr
		}
	}
	if err != nil {
		return filestore.Info{}, s.bucket(at.bucket).tolerateOnceListed(err)
	}
	return describe(path, head.ContentLength, head.LastModified, head.ETag), nil
}

// namesFolder reports whether a key that is denied or empty stands for the folder of that
// name. A policy for in/* denies the key "in", and some programs mark a folder with an
// empty object of its name.
func (s *session) namesFolder(ctx context.Context, at location, denied bool) (bool, error) {
	first, err := s.firstKey(ctx, at.folder())
	if err != nil || first != "" || !denied {
		return first != "", err
	}
	// The folder is empty, as --after leaves it. It is still meant unless the key exists.
	first, err = s.firstKey(ctx, at)
	return first != at.key && !errors.Is(err, filestore.ErrUnavailable), err
}

// describe cuts the time to seconds, as a HEAD gives it, so that a listing yields the same Info.
func describe(path string, size *int64, modified *time.Time, etag *string) filestore.Info {
	return filestore.Info{Path: path, Size: aws.ToInt64(size), Modified: aws.ToTime(modified).Truncate(time.Second), Tag: tagOf(etag)}
}

// List asks for all keys below a folder in one flat listing, which takes the
// fewest requests. If a page ends within an unwanted folder, the next starts after it.
func (st store) List(ctx context.Context, wanted filestore.ListOptions, visit func(filestore.Info) error) error {
	s, at, err := st.client.at(wanted.Folder)
	if err != nil {
		return err
	}
	root, bucket := at, scheme+at.bucket+"/"
	if root.key != "" {
		root.key += "/"
	}
	filter := &folderFilter{enter: wanted.Enter, bucket: bucket, root: root.key}
	request := listing{prefix: root.plus(wanted.Prefix), after: strings.TrimPrefix(wanted.After, bucket), skip: func() string { return filter.unwanted }}
	found := wanted.After != ""
	err = s.list(ctx, request, func(key string, listed *types.Object) error {
		found = true
		if !filter.admits(key) || remote.IsFolderMarker(key) {
			return nil
		}
		return visit(describe(bucket+key, listed.Size, listed.LastModified, listed.ETag))
	})
	if err != nil {
		return s.bucket(at.bucket).tolerateOnceListed(err)
	}
	s.bucket(at.bucket).listed.Store(true)
	if !found && root.key != "" { // an empty bucket does exist
		return remote.Fail(fs.ErrNotExist, "no object has this key or lies below it")
	}
	return nil
}

// A folderFilter applies a listing's Enter to a flat list of keys. While keys come in
// order, it asks only once about each folder.
type folderFilter struct {
	enter  func(folder string) bool // nil admits all
	bucket string                   // what turns a key into a path
	root   string                   // the folder that is listed
	// admitted is the last key that passed. If the latest key did not, unwanted is the folder that stopped it.
	admitted, unwanted string
}

func (f *folderFilter) admits(key string) bool {
	if f.unwanted != "" && strings.HasPrefix(key, f.unwanted) {
		return false
	}
	f.unwanted = ""
	for i := len(f.root); i < len(key) && f.enter != nil; i++ {
		if key[i] == '/' && !strings.HasPrefix(f.admitted, key[:i+1]) && !f.enter(f.bucket+key[:i]) {
			f.unwanted = key[:i+1]
			return false
		}
	}
	f.admitted = key
	return true
}
