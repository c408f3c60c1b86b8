package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/streamer/streamer/internal/volume"
)

// copyLimit is the most that S3 copies in one request.
var copyLimit int64 = 5 << 30

// Remove looks before it deletes, for the servers that ignore the condition.
func (b buckets) Remove(ctx context.Context, info volume.Info) error {
	s, at, err := b.client.at(info.Path)
	if err != nil {
		return err
	}
	if _, err := s.unchanged(ctx, at, info); err != nil {
		return about(at, err)
	}
	return about(at, s.remove(ctx, s.try, at, info.Tag))
}

func (s *session) unchanged(ctx context.Context, at location, info volume.Info) (*s3.HeadObjectOutput, error) {
	object, err := s.head(ctx, s.try, at)
	if err == nil && (tagOf(object.ETag) != info.Tag || aws.ToInt64(object.ContentLength) != info.Size) {
		err = volume.ErrChanged
	}
	return object, err
}

// remove deletes an object, if it has the tag or none is given. A missing one is no error.
func (s *session) remove(ctx context.Context, try retrier, at location, tag string) error {
	return ignore(try(ctx, func() error {
		_, err := s.api.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &at.bucket, Key: &at.key, IfMatch: etagOf(tag)})
		return err
	}), fs.ErrNotExist)
}

// Move copies and then removes. The copy's token lets a repeated Move know its own work.
func (b buckets) Move(ctx context.Context, info volume.Info, to string) error {
	s, from, err := b.client.at(info.Path)
	if err != nil {
		return err
	}
	target, err := locate(to)
	if err != nil {
		return err
	}
	source, err := s.unchanged(ctx, from, info)
	if err != nil {
		return about(from, err)
	}
	token := digest(fmt.Sprint(info.Path, " ", info.Tag, " ", aws.ToTime(source.LastModified).Unix()))
	copied, err := s.holds(ctx, s.try, target, token)
	if errors.Is(err, fs.ErrNotExist) {
		if err = s.copy(ctx, from, source, target, token); err != nil {
			copied, _ = s.holds(ctx, s.try, target, token) // the reply may have been lost
		} else {
			copied = true
		}
	}
	switch {
	case copied:
		return b.Remove(ctx, info)
	case err == nil:
		err = fs.ErrExist
	}
	return about(target, err)
}

func (s *session) copy(ctx context.Context, from location, source *s3.HeadObjectOutput, to location, token string) error {
	metadata := map[string]string{}
	maps.Copy(metadata, source.Metadata)
	metadata[tokenField] = token
	origin := aws.String(httpbinding.EscapePath(from.bucket+"/"+from.key, false))
	size := aws.ToInt64(source.ContentLength)
	if size <= copyLimit {
		return s.try(ctx, func() error {
			_, err := s.api.CopyObject(ctx, &s3.CopyObjectInput{
				Bucket: &to.bucket, Key: &to.key, IfNoneMatch: aws.String("*"), CopySource: origin, CopySourceIfMatch: source.ETag,
				MetadataDirective: types.MetadataDirectiveReplace, Metadata: metadata,
				ContentType: source.ContentType, ContentEncoding: source.ContentEncoding, ContentLanguage: source.ContentLanguage,
				ContentDisposition: source.ContentDisposition, CacheControl: source.CacheControl,
				ServerSideEncryption: source.ServerSideEncryption, SSEKMSKeyId: source.SSEKMSKeyId,
			})
			return err
		})
	}
	id, err := s.beginUpload(ctx, s.try, &s3.CreateMultipartUploadInput{
		Bucket: &to.bucket, Key: &to.key, Metadata: metadata,
		ContentType: source.ContentType, ContentEncoding: source.ContentEncoding, ContentLanguage: source.ContentLanguage,
		ContentDisposition: source.ContentDisposition, CacheControl: source.CacheControl,
		ServerSideEncryption: source.ServerSideEncryption, SSEKMSKeyId: source.SSEKMSKeyId,
	})
	if err != nil {
		return err
	}
	// This also frees the uploads of a move that was killed.
	defer func() { _ = s.abortAll(ctx, s.try, to, func(key string) bool { return key == to.key }) }()
	var etags []string
	for offset := int64(0); offset < size; offset += copyLimit {
		err := s.try(ctx, func() error {
			part, err := s.api.UploadPartCopy(ctx, &s3.UploadPartCopyInput{
				Bucket: &to.bucket, Key: &to.key, UploadId: &id, PartNumber: aws.Int32(int32(len(etags) + 1)),
				CopySource: origin, CopySourceIfMatch: source.ETag,
				CopySourceRange: aws.String(fmt.Sprintf("bytes=%d-%d", offset, min(offset+copyLimit, size)-1)),
			})
			if err == nil && part.CopyPartResult != nil {
				etags = append(etags, aws.ToString(part.CopyPartResult.ETag))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return s.complete(ctx, s.try, to, id, etags, "")
}
