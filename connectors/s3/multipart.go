package s3

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// tokenField is the metadata by which a writer knows its own object after a lost reply.
const tokenField = "streamer-token"

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:12])
}

// holds reports whether an object has a token. It fails with fs.ErrNotExist if there is none.
func (s *session) holds(ctx context.Context, try retrier, at location, token string) (bool, error) {
	object, err := s.head(ctx, try, at)
	return err == nil && object.Metadata[tokenField] == token, err
}

// A body is the content of a request, which can be read any number of times.
type body struct {
	size int64
	open func() io.ReadCloser
}

func textBody(text string) body {
	return body{int64(len(text)), func() io.ReadCloser { return io.NopCloser(strings.NewReader(text)) }}
}

// send lends a reader of the body to one attempt at a request.
func (b body) send(request func(io.Reader) error) error {
	if b.size == 0 {
		return request(nil)
	}
	reader := b.open()
	defer reader.Close()
	return request(ownErrors{reader})
}

// streamed spares reading a body twice and hashing it, as the SDK does by itself over TLS.
func (s *session) streamed(o *s3.Options) {
	if s.custom {
		o.APIOptions = append(o.APIOptions, v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
	}
}

// unconditional, as the tag of the object that a write replaces, stands for any.
const unconditional = "*"

// conditions make a write replace only the object with a tag, or none if that is empty.
func conditions(replaces string) (ifMatch, ifNoneMatch *string) {
	switch replaces {
	case "":
		return nil, aws.String("*")
	case unconditional:
		return nil, nil
	}
	return etagOf(replaces), nil
}

func (s *session) put(ctx context.Context, try retrier, at location, content body, metadata map[string]string, replaces string) error {
	ifMatch, ifNoneMatch := conditions(replaces)
	return try(ctx, func() error {
		return content.send(func(reader io.Reader) error {
			_, err := s.api.PutObject(ctx, &s3.PutObjectInput{
				Bucket: &at.bucket, Key: &at.key, Body: reader, ContentLength: &content.size,
				Metadata: metadata, IfMatch: ifMatch, IfNoneMatch: ifNoneMatch,
			}, s.streamed)
			return err
		})
	})
}

// beginUpload starts a multipart upload, and frees those that it started unawares.
func (s *session) beginUpload(ctx context.Context, try retrier, input *s3.CreateMultipartUploadInput) (id string, err error) {
	attempts := 0
	err = try(ctx, func() error {
		attempts++
		upload, err := s.api.CreateMultipartUpload(ctx, input)
		if err == nil {
			id = aws.ToString(upload.UploadId)
		}
		return err
	})
	if at := (location{*input.Bucket, *input.Key}); err == nil && attempts > 1 {
		_ = s.eachUpload(ctx, try, at, func(key, other string) error { // what this misses, the next run frees
			if key != at.key || other == id {
				return nil
			}
			return s.abort(ctx, try, at, other)
		})
	}
	return id, err
}

func (s *session) uploadChunk(ctx context.Context, try retrier, at location, id string, index int, content body) (etag string, err error) {
	err = try(ctx, func() error {
		return content.send(func(reader io.Reader) error {
			part, err := s.api.UploadPart(ctx, &s3.UploadPartInput{
				Bucket: &at.bucket, Key: &at.key, UploadId: &id, PartNumber: aws.Int32(int32(index + 1)),
				Body: reader, ContentLength: &content.size,
			}, s.streamed)
			if err == nil {
				etag = aws.ToString(part.ETag)
			}
			return err
		})
	})
	return etag, err
}

func (s *session) complete(ctx context.Context, try retrier, at location, id string, etags []string, replaces string) error {
	chunks := make([]types.CompletedPart, len(etags))
	for i := range etags {
		chunks[i] = types.CompletedPart{PartNumber: aws.Int32(int32(i + 1)), ETag: &etags[i]}
	}
	ifMatch, ifNoneMatch := conditions(replaces)
	return try(ctx, func() error {
		_, err := s.api.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &at.bucket, Key: &at.key, UploadId: &id, IfMatch: ifMatch, IfNoneMatch: ifNoneMatch,
			MultipartUpload: &types.CompletedMultipartUpload{Parts: chunks},
		})
		return err
	})
}

func (s *session) abort(ctx context.Context, try retrier, at location, id string) error {
	err := try(ctx, func() error {
		_, err := s.api.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &at.bucket, Key: &at.key, UploadId: &id})
		return err
	})
	return ignore(ignore(err, errUploadLost), fs.ErrNotExist)
}

// abortAll aborts the chosen uploads below a prefix.
func (s *session) abortAll(ctx context.Context, try retrier, prefix location, chosen func(key string) bool) error {
	return s.eachUpload(ctx, try, prefix, func(key, id string) error {
		if !chosen(key) {
			return nil
		}
		return s.abort(ctx, try, location{prefix.bucket, key}, id)
	})
}

// eachUpload visits the unfinished uploads below a prefix. MinIO finds them only
// by their whole key, or with no prefix at all.
func (s *session) eachUpload(ctx context.Context, try retrier, prefix location, visit func(key, id string) error) error {
	uploads, err := s.listUploads(ctx, try, prefix)
	if err == nil && len(uploads) == 0 && s.custom && strings.HasSuffix(prefix.key, "/") {
		if uploads, err = s.listUploads(ctx, try, location{bucket: prefix.bucket}); errors.Is(err, errDenied) {
			return nil
		}
	}
	for _, upload := range uploads {
		if key := aws.ToString(upload.Key); err == nil && strings.HasPrefix(key, prefix.key) {
			err = visit(key, aws.ToString(upload.UploadId))
		}
	}
	return err
}

func (s *session) listUploads(ctx context.Context, try retrier, prefix location) (uploads []types.MultipartUpload, err error) {
	input := &s3.ListMultipartUploadsInput{Bucket: &prefix.bucket, Prefix: &prefix.key}
	for more := true; more && err == nil; {
		err = try(ctx, func() error {
			page, err := s.api.ListMultipartUploads(ctx, input)
			if err == nil {
				uploads = append(uploads, page.Uploads...)
				input.KeyMarker, input.UploadIdMarker = page.NextKeyMarker, page.NextUploadIdMarker
				more = aws.ToBool(page.IsTruncated) && aws.ToString(page.NextKeyMarker) != ""
			}
			return err
		})
	}
	return uploads, ignore(err, errUploadLost) // how some servers say that there is none
}
