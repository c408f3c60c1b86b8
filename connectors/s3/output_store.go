package s3

import (
	"context"
	"errors"
	"io/fs"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/streamer/streamer/connectors/filestore"
)

// Store returns all of S3 as a store for fs.Output.Store. To sets it itself.
func (c *Client) Store() filestore.WritableStore { return writableBuckets{c.Volume(), objects{c}} }

type writableBuckets struct {
	filestore.Volume
	objects objects
}

func (b writableBuckets) WriteTraits() filestore.WriteTraits {
	return filestore.WriteTraits{Objects: b.objects, Uploads: b.objects}
}

func (b writableBuckets) List(ctx context.Context, listing filestore.Listing, visit func(filestore.Info) error) error {
	return inContract(b.Volume.List(ctx, listing, visit))
}

// inContract gives an error the kind by which package filestore knows it.
func inContract(err error) error {
	switch {
	case errors.Is(err, errUploadLost):
		return fail(filestore.ErrUploadLost, "%v", err)
	case errors.Is(err, errDenied):
		return fail(fs.ErrPermission, "%v", err)
	}
	return err
}

// objects implements filestore.Objects and filestore.Uploads.
type objects struct{ client *Client }

func (o objects) Put(ctx context.Context, path string, content filestore.Body, options filestore.PutOptions) error {
	s, at, err := o.client.at(path)
	if err != nil {
		return err
	}
	return s.put(ctx, at, body{content.Size, content.Open}, options.Metadata, options.Replaces)
}

func (o objects) Head(ctx context.Context, path string) (filestore.Object, error) {
	s, at, err := o.client.at(path)
	if err != nil {
		return filestore.Object{}, err
	}
	head, err := s.head(ctx, at)
	if err != nil {
		return filestore.Object{}, err
	}
	return filestore.Object{Tag: tagOf(head.ETag), Metadata: head.Metadata}, nil
}

func (o objects) Delete(ctx context.Context, path, tag string) error {
	s, at, err := o.client.at(path)
	if err != nil {
		return err
	}
	return s.remove(ctx, at, tag)
}

func (o objects) BeginUpload(ctx context.Context, path string, metadata map[string]string) (string, error) {
	s, at, err := o.client.at(path)
	if err != nil {
		return "", err
	}
	return s.beginUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &at.bucket, Key: &at.key, Metadata: metadata})
}

func (o objects) UploadChunk(ctx context.Context, upload filestore.Upload, index int, content filestore.Body) (string, error) {
	s, at, err := o.client.at(upload.Path)
	if err != nil {
		return "", err
	}
	etag, err := s.uploadChunk(ctx, at, upload.ID, index, body{content.Size, content.Open})
	return etag, inContract(err)
}

func (o objects) CompleteUpload(ctx context.Context, upload filestore.Upload, etags []string, options filestore.PutOptions) error {
	s, at, err := o.client.at(upload.Path)
	if err != nil {
		return err
	}
	return inContract(s.completeUpload(ctx, at, upload.ID, etags, options.Replaces))
}

func (o objects) AbortUpload(ctx context.Context, upload filestore.Upload) error {
	s, at, err := o.client.at(upload.Path)
	if err != nil {
		return err
	}
	return s.abort(ctx, at, upload.ID)
}

func (o objects) ListUploads(ctx context.Context, prefix string) (uploads []filestore.Upload, err error) {
	s, at, err := o.client.at(prefix)
	if err != nil {
		return nil, err
	}
	// abortAll knows how each server lists uploads. It is told to abort none.
	err = s.abortAll(ctx, at, func(key, id string) bool {
		uploads = append(uploads, filestore.Upload{Path: scheme + at.bucket + "/" + key, ID: id})
		return false
	})
	return uploads, err
}
