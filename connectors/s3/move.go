package s3

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/remote"
)

// tokenField is the metadata by which a move recognises its own copy after a lost reply or a crash.
const tokenField = "streamer-token"

// copyLimit is the most that S3 copies in one request.
var copyLimit int64 = 5 << 30

// Remove checks the tag before it deletes, since some servers ignore the condition on a delete.
func (st store) Remove(ctx context.Context, info filestore.Info) error {
	s, at, err := st.client.at(info.Path)
	if err != nil {
		return err
	}
	_, err = s.headUnchanged(ctx, at, info)
	if err == nil {
		err = s.delete(ctx, at, info.Tag)
	}
	return about(at, s.bucket(at.bucket).tolerateOnceListed(err))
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
func (st store) Move(ctx context.Context, info filestore.Info, to string) error {
	s, from, err := st.client.at(info.Path)
	if err != nil {
		return err
	}
	target, err := locate(to)
	if err != nil {
		return err
	}
	if err := st.copyOnce(ctx, s, info, from, target); err != nil {
		return s.bucket(from.bucket).tolerateOnceListed(err)
	}
	return st.Remove(ctx, info)
}

// copyOnce makes a copy unless an earlier try has, which it can tell by a token in the
// copy's metadata. If another object is there, it fails with fs.ErrExist.
func (st store) copyOnce(ctx context.Context, s *session, info filestore.Info, from, to location) error {
	source, err := s.headUnchanged(ctx, from, info)
	if err != nil {
		return about(from, err)
	}
	sum := sha256.Sum256(fmt.Append(nil, info.Path, " ", info.Tag, " ", aws.ToTime(source.LastModified).Unix()))
	token := fmt.Sprintf("%x", sum[:12])
	switch existing, err := s.head(ctx, to); {
	case err == nil && existing.Metadata[tokenField] == token:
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
	return about(to, st.copyInChunks(ctx, s, c))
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

func (st store) copyInChunks(ctx context.Context, s *session, c objectCopy) error {
	defer st.abortUploads(ctx, c.to.String())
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
			return remote.Fail(filestore.ErrUnavailable, "the answer to UploadPartCopy was empty")
		}
		etags = append(etags, *chunk.CopyPartResult.ETag)
	}
	upload := filestore.Upload{Path: c.to.String(), ID: aws.ToString(begun.UploadId)}
	return restartIfLost(st.CompleteUpload(ctx, upload, etags, filestore.PutOptions{}))
}

// abortUploads frees what moves to a path have left when they failed or were killed. It
// ignores errors, since the uploads that stay do no harm to the move.
func (st store) abortUploads(ctx context.Context, path string) {
	uploads, _ := st.ListUploads(ctx, path)
	for _, upload := range uploads {
		if upload.Path == path {
			_ = st.AbortUpload(ctx, upload)
		}
	}
}

// restartIfLost has the move tried again if the server dropped its upload.
func restartIfLost(err error) error {
	if errors.Is(err, filestore.ErrUploadLost) {
		return remote.Fail(filestore.ErrUnavailable, "%v", err)
	}
	return err
}
