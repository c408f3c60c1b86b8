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

	"github.com/streamer/streamer/internal/base/disk"
)

// beginUpload starts a multipart upload, and frees those that it started unawares.
func (s *session) beginUpload(ctx context.Context, input *s3.CreateMultipartUploadInput) (id string, err error) {
	attempts := 0
	err = s.try(ctx, func() error {
		attempts++
		upload, err := s.api.CreateMultipartUpload(ctx, input)
		if err == nil {
			id = aws.ToString(upload.UploadId)
		}
		return err
	})
	if at := (location{*input.Bucket, *input.Key}); err == nil && attempts > 1 {
		_ = s.abortAll(ctx, at, func(key, other string) bool { return key == at.key && other != id }) // what this misses, the next run frees
	}
	return id, err
}

func (s *session) uploadChunk(ctx context.Context, at location, id string, index int, content body) (etag string, err error) {
	err = s.send(ctx, content, func(reader io.Reader) error {
		part, err := s.api.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: &at.bucket, Key: &at.key, UploadId: &id, PartNumber: aws.Int32(int32(index + 1)),
			Body: reader, ContentLength: &content.size,
		}, s.streamed)
		if err == nil {
			etag = aws.ToString(part.ETag)
		}
		return err
	})
	return etag, err
}

func (s *session) completeUpload(ctx context.Context, at location, id string, etags []string, replaces string) error {
	chunks := make([]types.CompletedPart, len(etags))
	for i := range etags {
		chunks[i] = types.CompletedPart{PartNumber: aws.Int32(int32(i + 1)), ETag: &etags[i]}
	}
	ifMatch, ifNoneMatch := conditions(replaces)
	_, err := call(ctx, s, s.api.CompleteMultipartUpload, &s3.CompleteMultipartUploadInput{
		Bucket: &at.bucket, Key: &at.key, UploadId: &id, IfMatch: ifMatch, IfNoneMatch: ifNoneMatch,
		MultipartUpload: &types.CompletedMultipartUpload{Parts: chunks},
	})
	return err
}

func (s *session) abort(ctx context.Context, at location, id string) error {
	_, err := call(ctx, s, s.api.AbortMultipartUpload, &s3.AbortMultipartUploadInput{Bucket: &at.bucket, Key: &at.key, UploadId: &id})
	return disk.Ignore(disk.Ignore(err, errUploadLost), fs.ErrNotExist)
}

// abortAll aborts the chosen uploads below a prefix. MinIO finds them only by their
// whole key, or with no prefix at all.
func (s *session) abortAll(ctx context.Context, prefix location, chosen func(key, id string) bool) error {
	uploads, err := s.listUploads(ctx, prefix)
	if err == nil && len(uploads) == 0 && s.custom && strings.HasSuffix(prefix.key, "/") {
		if uploads, err = s.listUploads(ctx, location{bucket: prefix.bucket}); errors.Is(err, errDenied) {
			return nil
		}
	}
	for _, upload := range uploads {
		if key, id := aws.ToString(upload.Key), aws.ToString(upload.UploadId); err == nil && strings.HasPrefix(key, prefix.key) && chosen(key, id) {
			err = s.abort(ctx, location{prefix.bucket, key}, id)
		}
	}
	return err
}

// only chooses every upload of one key.
func only(at location) func(key, id string) bool {
	return func(key, _ string) bool { return key == at.key }
}

func (s *session) listUploads(ctx context.Context, prefix location) (uploads []types.MultipartUpload, err error) {
	input := &s3.ListMultipartUploadsInput{Bucket: &prefix.bucket, Prefix: &prefix.key}
	for {
		page, err := call(ctx, s, s.api.ListMultipartUploads, input)
		if err != nil {
			return uploads, disk.Ignore(err, errUploadLost) // how some servers say that there is none
		}
		if uploads = append(uploads, page.Uploads...); !aws.ToBool(page.IsTruncated) || aws.ToString(page.NextKeyMarker) == "" {
			return uploads, nil
		}
		input.KeyMarker, input.UploadIdMarker = page.NextKeyMarker, page.NextUploadIdMarker
	}
}
