package s3

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/disk"
)

// This file implements filestore.Uploads. What S3 calls a part of an upload is a chunk
// here, since a part is a file of an output.

func (st store) BeginUpload(ctx context.Context, path string, metadata map[string]string) (id string, err error) {
	s, at, err := st.client.at(path)
	if err != nil {
		return "", err
	}
	input := &s3.CreateMultipartUploadInput{Bucket: &at.bucket, Key: &at.key, Metadata: metadata}
	input.ServerSideEncryption, input.SSEKMSKeyId = s.encryption()
	begun, err := call(ctx, s, at.bucket, s.api.CreateMultipartUpload, input)
	if err == nil {
		id = aws.ToString(begun.UploadId)
	}
	return id, s.bucket(at.bucket).afterWrite(err)
}

func (st store) UploadChunk(ctx context.Context, upload filestore.Upload, index int, body filestore.Body) (etag string, err error) {
	s, at, err := st.client.at(upload.Path)
	if err != nil {
		return "", err
	}
	chunk, err := callWithBody(ctx, s, at.bucket, s.api.UploadPart, body, func(reader io.Reader) *s3.UploadPartInput {
		return &s3.UploadPartInput{
			Bucket: &at.bucket, Key: &at.key, UploadId: &upload.ID, PartNumber: aws.Int32(int32(index + 1)),
			Body: reader, ContentLength: &body.Size,
		}
	})
	if err == nil {
		etag = aws.ToString(chunk.ETag)
	}
	return etag, s.bucket(at.bucket).afterWrite(err)
}

func (st store) CompleteUpload(ctx context.Context, upload filestore.Upload, etags []string, options filestore.PutOptions) error {
	s, at, err := st.client.at(upload.Path)
	if err != nil {
		return err
	}
	chunks := make([]types.CompletedPart, len(etags))
	for i := range etags {
		chunks[i] = types.CompletedPart{PartNumber: aws.Int32(int32(i + 1)), ETag: &etags[i]}
	}
	ifMatch, ifNoneMatch := conditions(options.Replaces)
	_, err = call(ctx, s, at.bucket, s.api.CompleteMultipartUpload, &s3.CompleteMultipartUploadInput{
		Bucket: &at.bucket, Key: &at.key, UploadId: &upload.ID, IfMatch: ifMatch, IfNoneMatch: ifNoneMatch,
		MultipartUpload: &types.CompletedMultipartUpload{Parts: chunks},
	})
	return s.bucket(at.bucket).afterWrite(err)
}

func (st store) AbortUpload(ctx context.Context, upload filestore.Upload) error {
	s, at, err := st.client.at(upload.Path)
	if err != nil {
		return err
	}
	_, err = call(ctx, s, at.bucket, s.api.AbortMultipartUpload, &s3.AbortMultipartUploadInput{Bucket: &at.bucket, Key: &at.key, UploadId: &upload.ID})
	return disk.Ignore(disk.Ignore(err, filestore.ErrUploadLost), fs.ErrNotExist)
}

func (st store) ListUploads(ctx context.Context, prefix string) ([]filestore.Upload, error) {
	s, at, err := st.client.at(prefix)
	if err != nil {
		return nil, err
	}
	uploads, err := s.listUploads(ctx, at, at.listable())
	// MinIO finds uploads only by their whole key, or with no prefix at all.
	if err == nil && len(uploads) == 0 && s.customEndpoint && strings.HasSuffix(at.key, "/") {
		uploads, err = s.listUploads(ctx, at, aws.String(""))
		if errors.Is(err, fs.ErrPermission) { // a policy may allow only the prefix
			return nil, nil
		}
	}
	return uploads, err
}

// listUploads asks for the uploads with a prefix, and returns those whose keys start with wanted's.
func (s *session) listUploads(ctx context.Context, wanted location, prefix *string) (uploads []filestore.Upload, err error) {
	input := &s3.ListMultipartUploadsInput{Bucket: &wanted.bucket, Prefix: prefix}
	for {
		page, err := call(ctx, s, wanted.bucket, s.api.ListMultipartUploads, input)
		if err != nil {
			return uploads, disk.Ignore(err, filestore.ErrUploadLost) // how some servers say that there is none
		}
		for _, found := range page.Uploads {
			if key := aws.ToString(found.Key); strings.HasPrefix(key, wanted.key) {
				uploads = append(uploads, filestore.Upload{Path: scheme + wanted.bucket + "/" + key, ID: aws.ToString(found.UploadId)})
			}
		}
		if !aws.ToBool(page.IsTruncated) || aws.ToString(page.NextKeyMarker) == "" {
			return uploads, nil
		}
		input.KeyMarker, input.UploadIdMarker = page.NextKeyMarker, page.NextUploadIdMarker
	}
}
