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

// Put implements filestore.Objects.
func (st store) Put(ctx context.Context, path string, body filestore.Body, options filestore.PutOptions) error {
	s, at, err := st.client.at(path)
	if err != nil {
		return err
	}
	ifMatch, ifNoneMatch := conditions(options.Replaces)
	method, key := s.encryption()
	_, err = callWithBody(ctx, s, at.bucket, s.api.PutObject, body, func(reader io.Reader) *s3.PutObjectInput {
		return &s3.PutObjectInput{
			Bucket: &at.bucket, Key: &at.key, Body: reader, ContentLength: &body.Size, Metadata: options.Metadata,
			IfMatch: ifMatch, IfNoneMatch: ifNoneMatch, ServerSideEncryption: method, SSEKMSKeyId: key,
		}
	})
	return s.bucket(at.bucket).afterWrite(err)
}

// Head implements filestore.Objects.
func (st store) Head(ctx context.Context, path string) (filestore.Object, error) {
	s, at, err := st.client.at(path)
	if err != nil {
		return filestore.Object{}, err
	}
	object, err := s.head(ctx, at)
	if err != nil {
		return filestore.Object{}, s.bucket(at.bucket).tolerateOnceWritten(err)
	}
	return filestore.Object{Tag: tagOf(object.ETag), Metadata: object.Metadata}, nil
}

// Delete implements filestore.Objects.
func (st store) Delete(ctx context.Context, path, tag string) error {
	s, at, err := st.client.at(path)
	if err != nil {
		return err
	}
	return s.delete(ctx, at, tag)
}

// head describes an object, or fails with fs.ErrNotExist.
func (s *session) head(ctx context.Context, at location) (*s3.HeadObjectOutput, error) {
	input := &s3.HeadObjectInput{Bucket: &at.bucket, Key: &at.key}
	object, err := call(ctx, s, at.bucket, s.api.HeadObject, input)
	if !errors.Is(err, fs.ErrPermission) {
		return object, err
	}
	// The answer to a HEAD has no body to say why it was refused, so a GET asks for the reason.
	probe, err := s.getObject(ctx, get{at: at, byteRange: "bytes=0-0"})
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, filestore.ErrUnavailable) {
		return nil, err
	}
	if err == nil {
		_ = probe.Body.Close()
	}
	// The GET was allowed, so the HEAD may only have met a token that was just expiring.
	return call(ctx, s, at.bucket, s.api.HeadObject, input)
}

// delete removes an object if it has the tag, or if tag is empty. A missing object is no error.
func (s *session) delete(ctx context.Context, at location, tag string) error {
	_, err := call(ctx, s, at.bucket, s.api.DeleteObject, &s3.DeleteObjectInput{Bucket: &at.bucket, Key: &at.key, IfMatch: etagOf(tag)})
	return disk.Ignore(err, fs.ErrNotExist)
}

// encryption returns the headers for an output's objects. Without them, the bucket's default applies.
func (s *session) encryption() (method types.ServerSideEncryption, key *string) {
	if s.config.KMSKey == "" {
		return "", nil
	}
	return types.ServerSideEncryptionAwsKms, &s.config.KMSKey
}

// conditions returns the headers for a value of filestore.PutOptions.Replaces.
func conditions(replaces string) (ifMatch, ifNoneMatch *string) {
	switch replaces {
	case "":
		return nil, aws.String("*")
	case filestore.AnyTag:
		return nil, nil
	}
	return etagOf(replaces), nil
}

// tagOf returns an ETag without its quotes, which some servers leave out of some answers.
func tagOf(etag *string) string { return strings.Trim(aws.ToString(etag), `"`) }

// etagOf returns a tag as a condition needs it, or nil if the tag is empty.
func etagOf(tag string) *string {
	if tag == "" {
		return nil
	}
	return aws.String(`"` + tag + `"`)
}
