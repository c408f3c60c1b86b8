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

	"github.com/streamer/streamer/connectors/filestore"
)

// copyLimit is the most that S3 copies in one request.
var copyLimit int64 = 5 << 30

// Remove looks before it deletes, for the servers that ignore the condition.
func (b buckets) Remove(ctx context.Context, info filestore.Info) error {
	s, at, err := b.client.at(info.Path)
	if err != nil {
		return err
	}
	if _, err := s.unchanged(ctx, at, info); err != nil {
		return about(at, err)
	}
	return about(at, s.remove(ctx, at, info.Tag))
}

func (s *session) unchanged(ctx context.Context, at location, info filestore.Info) (*s3.HeadObjectOutput, error) {
	object, err := s.head(ctx, at)
	if err == nil && (tagOf(object.ETag) != info.Tag || aws.ToInt64(object.ContentLength) != info.Size) {
		err = filestore.ErrChanged
	}
	return object, err
}

// Move copies and then removes. The copy's token lets a repeated Move know its own work.
func (b buckets) Move(ctx context.Context, info filestore.Info, to string) error {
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
	copied, err := s.holds(ctx, target, token)
	if errors.Is(err, fs.ErrNotExist) {
		if err = s.copy(ctx, from, source, target, token); err != nil {
			copied, _ = s.holds(ctx, target, token) // the reply may have been lost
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
		_, err := call(ctx, s, s.api.CopyObject, &s3.CopyObjectInput{
			Bucket: &to.bucket, Key: &to.key, IfNoneMatch: aws.String("*"), CopySource: origin, CopySourceIfMatch: source.ETag,
			MetadataDirective: types.MetadataDirectiveReplace, Metadata: metadata,
			ContentType: source.ContentType, ContentEncoding: source.ContentEncoding, ContentLanguage: source.ContentLanguage,
			ContentDisposition: source.ContentDisposition, CacheControl: source.CacheControl,
			ServerSideEncryption: source.ServerSideEncryption, SSEKMSKeyId: source.SSEKMSKeyId,
		})
		return err
	}
	id, err := s.beginUpload(ctx, &s3.CreateMultipartUploadInput{
		Bucket: &to.bucket, Key: &to.key, Metadata: metadata,
		ContentType: source.ContentType, ContentEncoding: source.ContentEncoding, ContentLanguage: source.ContentLanguage,
		ContentDisposition: source.ContentDisposition, CacheControl: source.CacheControl,
		ServerSideEncryption: source.ServerSideEncryption, SSEKMSKeyId: source.SSEKMSKeyId,
	})
	if err != nil {
		return err
	}
	// This also frees the uploads of a move that was killed.
	defer func() { _ = s.abortAll(ctx, to, only(to)) }()
	var etags []string
	for offset := int64(0); offset < size; offset += copyLimit {
		part, err := call(ctx, s, s.api.UploadPartCopy, &s3.UploadPartCopyInput{
			Bucket: &to.bucket, Key: &to.key, UploadId: &id, PartNumber: aws.Int32(int32(len(etags) + 1)),
			CopySource: origin, CopySourceIfMatch: source.ETag,
			CopySourceRange: aws.String(fmt.Sprintf("bytes=%d-%d", offset, min(offset+copyLimit, size)-1)),
		})
		if err != nil {
			return err
		}
		// To go on would leave the range out of the copy, and the source is removed next.
		if part.CopyPartResult == nil || part.CopyPartResult.ETag == nil {
			return fail(filestore.ErrUnavailable, "the answer to UploadPartCopy was empty")
		}
		etags = append(etags, *part.CopyPartResult.ETag)
	}
	return s.completeUpload(ctx, to, id, etags, "")
}
