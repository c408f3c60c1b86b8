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

// Remove checks the tag before it deletes, since some servers ignore the condition on a delete.
func (b buckets) Remove(ctx context.Context, info filestore.Info) error {
	s, at, err := b.client.at(info.Path)
	if err != nil {
		return err
	}
	if _, err = s.headUnchanged(ctx, at, info); err == nil {
		err = s.remove(ctx, at, info.Tag)
	}
	return about(at, s.bucket(at.bucket).excuseOnceListed(err))
}

// headUnchanged is head that fails with ErrChanged unless the object is as info describes it.
func (s *session) headUnchanged(ctx context.Context, at location, info filestore.Info) (*s3.HeadObjectOutput, error) {
	object, err := s.head(ctx, at)
	if err == nil && (tagOf(object.ETag) != info.Tag || aws.ToInt64(object.ContentLength) != info.Size) {
		err = filestore.ErrChanged
	}
	return object, err
}

// Move copies an object and then removes it.
func (b buckets) Move(ctx context.Context, info filestore.Info, to string) error {
	s, from, err := b.client.at(info.Path)
	if err != nil {
		return err
	}
	target, err := locate(to)
	if err != nil {
		return err
	}
	if err := s.copyOnce(ctx, info, from, target); err != nil {
		return s.bucket(from.bucket).excuseOnceListed(err)
	}
	return b.Remove(ctx, info)
}

// copyOnce makes a copy unless an earlier try has, which it can tell by a token in the
// copy's metadata. If another object is there, it fails with fs.ErrExist.
func (s *session) copyOnce(ctx context.Context, info filestore.Info, from, to location) error {
	source, err := s.headUnchanged(ctx, from, info)
	if err != nil {
		return about(from, err)
	}
	token := digest(fmt.Sprint(info.Path, " ", info.Tag, " ", aws.ToTime(source.LastModified).Unix()))
	switch copied, err := s.holds(ctx, to, token); {
	case copied:
		return nil
	case err == nil:
		return about(to, fs.ErrExist)
	case !errors.Is(err, fs.ErrNotExist):
		return about(to, err)
	}
	c := objectCopy{from: from, to: to, source: source, metadata: map[string]string{}}
	maps.Copy(c.metadata, source.Metadata)
	c.metadata[tokenField] = token
	if aws.ToInt64(source.ContentLength) <= copyLimit {
		return about(to, s.copyWhole(ctx, c))
	}
	return about(to, s.copyInChunks(ctx, c))
}

// An objectCopy keeps an object's metadata and content headers. It names no encryption,
// since that would override the default of the bucket that it goes to.
type objectCopy struct {
	from, to location
	source   *s3.HeadObjectOutput
	metadata map[string]string
}

func (c objectCopy) origin() *string {
	return aws.String(httpbinding.EscapePath(c.from.bucket+"/"+c.from.key, false))
}

func (s *session) copyWhole(ctx context.Context, c objectCopy) error {
	input := &s3.CopyObjectInput{
		Bucket: &c.to.bucket, Key: &c.to.key, IfNoneMatch: aws.String("*"), CopySource: c.origin(), CopySourceIfMatch: c.source.ETag,
		MetadataDirective: types.MetadataDirectiveReplace, Metadata: c.metadata,
		ContentType: c.source.ContentType, ContentEncoding: c.source.ContentEncoding, ContentLanguage: c.source.ContentLanguage,
		ContentDisposition: c.source.ContentDisposition, CacheControl: c.source.CacheControl,
	}
	// Tags are left behind, because copying them needs two more permissions. A compatible
	// server may have no tags and refuse this header, so it gets it only for a tagged object.
	if !s.customEndpoint || aws.ToInt32(c.source.TagCount) > 0 {
		input.TaggingDirective = types.TaggingDirectiveReplace
	}
	_, err := call(ctx, s, c.to.bucket, s.api.CopyObject, input)
	return err
}

func (s *session) copyInChunks(ctx context.Context, c objectCopy) error {
	// This also aborts the uploads of a move that failed or was killed.
	defer func() { _ = s.abortAll(ctx, c.to, only(c.to)) }()
	begun, err := call(ctx, s, c.to.bucket, s.api.CreateMultipartUpload, &s3.CreateMultipartUploadInput{
		Bucket: &c.to.bucket, Key: &c.to.key, Metadata: c.metadata,
		ContentType: c.source.ContentType, ContentEncoding: c.source.ContentEncoding, ContentLanguage: c.source.ContentLanguage,
		ContentDisposition: c.source.ContentDisposition, CacheControl: c.source.CacheControl,
	})
	if err != nil {
		return err
	}
	var etags []string
	for offset, size := int64(0), aws.ToInt64(c.source.ContentLength); offset < size; offset += copyLimit {
		chunk, err := call(ctx, s, c.to.bucket, s.api.UploadPartCopy, &s3.UploadPartCopyInput{
			Bucket: &c.to.bucket, Key: &c.to.key, UploadId: begun.UploadId, PartNumber: aws.Int32(int32(len(etags) + 1)),
			CopySource: c.origin(), CopySourceIfMatch: c.source.ETag,
			CopySourceRange: aws.String(fmt.Sprintf("bytes=%d-%d", offset, min(offset+copyLimit, size)-1)),
		})
		if err != nil {
			return restartIfLost(err)
		}
		// To go on would leave this range out of the copy, and the source is removed next.
		if chunk.CopyPartResult == nil || chunk.CopyPartResult.ETag == nil {
			return fail(filestore.ErrUnavailable, "the answer to UploadPartCopy was empty")
		}
		etags = append(etags, *chunk.CopyPartResult.ETag)
	}
	return restartIfLost(s.completeUpload(ctx, c.to, aws.ToString(begun.UploadId), etags, ""))
}

// restartIfLost has the move tried again if the server dropped its upload.
func restartIfLost(err error) error {
	if errors.Is(err, errUploadLost) {
		return fail(filestore.ErrUnavailable, "%v", err)
	}
	return err
}
