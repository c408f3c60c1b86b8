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

// beginUpload starts a multipart upload of an output's object. If that took several
// requests, it aborts the uploads whose replies were lost.
func (s *session) beginUpload(ctx context.Context, input *s3.CreateMultipartUploadInput) (id string, err error) {
	input.ServerSideEncryption, input.SSEKMSKeyId = s.encryption()
	attempts := 0
	err = s.request(ctx, *input.Bucket, func(ctx context.Context, region string) error {
		attempts++
		begun, err := s.api.CreateMultipartUpload(ctx, input, inRegion(region))
		if err == nil {
			id = aws.ToString(begun.UploadId)
		}
		return err
	})
	if at := (location{*input.Bucket, *input.Key}); err == nil && attempts > 1 {
		_ = s.abortAll(ctx, at, func(key, other string) bool { return key == at.key && other != id }) // the next run aborts what this misses
	}
	return id, err
}

// uploadChunk sends what S3 calls a part of an upload. Here a part is a file of an output.
func (s *session) uploadChunk(ctx context.Context, at location, id string, index int, content body) (etag string, err error) {
	chunk, err := upload(ctx, s, at.bucket, s.api.UploadPart, content, func(reader io.Reader) *s3.UploadPartInput {
		return &s3.UploadPartInput{
			Bucket: &at.bucket, Key: &at.key, UploadId: &id, PartNumber: aws.Int32(int32(index + 1)),
			Body: reader, ContentLength: &content.size,
		}
	})
	if err != nil {
		return "", err
	}
	return aws.ToString(chunk.ETag), nil
}

// completeUpload makes the object visible, on the conditions for replaces.
func (s *session) completeUpload(ctx context.Context, at location, id string, etags []string, replaces string) error {
	chunks := make([]types.CompletedPart, len(etags))
	for i := range etags {
		chunks[i] = types.CompletedPart{PartNumber: aws.Int32(int32(i + 1)), ETag: &etags[i]}
	}
	ifMatch, ifNoneMatch := conditions(replaces)
	_, err := call(ctx, s, at.bucket, s.api.CompleteMultipartUpload, &s3.CompleteMultipartUploadInput{
		Bucket: &at.bucket, Key: &at.key, UploadId: &id, IfMatch: ifMatch, IfNoneMatch: ifNoneMatch,
		MultipartUpload: &types.CompletedMultipartUpload{Parts: chunks},
	})
	return err
}

// abort ends an upload. One that is already gone is no error.
func (s *session) abort(ctx context.Context, at location, id string) error {
	_, err := call(ctx, s, at.bucket, s.api.AbortMultipartUpload, &s3.AbortMultipartUploadInput{Bucket: &at.bucket, Key: &at.key, UploadId: &id})
	return disk.Ignore(disk.Ignore(err, errUploadLost), fs.ErrNotExist)
}

// abortAll aborts the chosen uploads below a prefix. MinIO finds them only by their
// whole key, or with no prefix at all.
func (s *session) abortAll(ctx context.Context, prefix location, chosen func(key, id string) bool) error {
	uploads, err := s.listUploads(ctx, prefix)
	if err == nil && len(uploads) == 0 && s.customEndpoint && strings.HasSuffix(prefix.key, "/") {
		uploads, err = s.listUploads(ctx, location{bucket: prefix.bucket})
		if errors.Is(err, errDenied) {
			return nil
		}
	}
	for _, found := range uploads {
		key, id := aws.ToString(found.Key), aws.ToString(found.UploadId)
		if err == nil && strings.HasPrefix(key, prefix.key) && chosen(key, id) {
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
	input := &s3.ListMultipartUploadsInput{Bucket: &prefix.bucket, Prefix: prefix.listable()}
	for {
		page, err := call(ctx, s, prefix.bucket, s.api.ListMultipartUploads, input)
		if err != nil {
			return uploads, disk.Ignore(err, errUploadLost) // how some servers say that there is none
		}
		uploads = append(uploads, page.Uploads...)
		if !aws.ToBool(page.IsTruncated) || aws.ToString(page.NextKeyMarker) == "" {
			return uploads, nil
		}
		input.KeyMarker, input.UploadIdMarker = page.NextKeyMarker, page.NextUploadIdMarker
	}
}
