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
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/disk"
)

// tokenField is the metadata by which a writer recognises its own object after a lost reply.
const tokenField = "streamer-token"

func tokenOf(token string) map[string]string { return map[string]string{tokenField: token} }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:12])
}

// head describes an object, or fails with fs.ErrNotExist.
func (s *session) head(ctx context.Context, at location) (*s3.HeadObjectOutput, error) {
	input := &s3.HeadObjectInput{Bucket: &at.bucket, Key: &at.key}
	object, err := call(ctx, s, at.bucket, s.api.HeadObject, input)
	if !errors.Is(err, errDenied) {
		return object, err
	}
	// The answer to a HEAD has no body to say why it was refused, so a GET asks for the reason.
	probe, err := s.getObject(ctx, &s3.GetObjectInput{Bucket: &at.bucket, Key: &at.key, Range: aws.String("bytes=0-0")})
	if errors.Is(err, errDenied) || errors.Is(err, filestore.ErrUnavailable) {
		return nil, err
	}
	if err == nil {
		_ = probe.Body.Close()
	}
	// The GET was let in, so the HEAD may only have met a token that was just expiring.
	return call(ctx, s, at.bucket, s.api.HeadObject, input)
}

// readAll returns the content and the tag of a small object.
func (s *session) readAll(ctx context.Context, at location) (content []byte, tag string, err error) {
	err = s.request(ctx, at.bucket, func(ctx context.Context, _ string) error {
		object, err := s.getObject(ctx, &s3.GetObjectInput{Bucket: &at.bucket, Key: &at.key})
		if err != nil {
			return err
		}
		defer object.Body.Close()
		if content, err = io.ReadAll(object.Body); err != nil {
			return brokeOff(err)
		}
		tag = tagOf(object.ETag)
		return nil
	})
	return content, tag, err
}

// holds reports whether an object has a token. It fails with fs.ErrNotExist if there is no object.
func (s *session) holds(ctx context.Context, at location, token string) (bool, error) {
	object, err := s.head(ctx, at)
	return err == nil && object.Metadata[tokenField] == token, err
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

// unconditional is the value of "replaces" with which a write replaces any object.
const unconditional = "*"

// conditions returns the headers with which a write replaces only the object with a
// tag. If that is empty, the write replaces no object.
func conditions(replaces string) (ifMatch, ifNoneMatch *string) {
	switch replaces {
	case "":
		return nil, aws.String("*")
	case unconditional:
		return nil, nil
	}
	return etagOf(replaces), nil
}

// encryption returns the headers for an output's objects. Without them, the bucket's default applies.
func (s *session) encryption() (method types.ServerSideEncryption, key *string) {
	if s.config.KMSKey == "" {
		return "", nil
	}
	return types.ServerSideEncryptionAwsKms, &s.config.KMSKey
}

// put writes an object in one request, on the conditions for replaces.
func (s *session) put(ctx context.Context, at location, content body, metadata map[string]string, replaces string) error {
	ifMatch, ifNoneMatch := conditions(replaces)
	method, key := s.encryption()
	_, err := upload(ctx, s, at.bucket, s.api.PutObject, content, func(reader io.Reader) *s3.PutObjectInput {
		return &s3.PutObjectInput{
			Bucket: &at.bucket, Key: &at.key, Body: reader, ContentLength: &content.size, Metadata: metadata,
			IfMatch: ifMatch, IfNoneMatch: ifNoneMatch, ServerSideEncryption: method, SSEKMSKeyId: key,
		}
	})
	return err
}

// remove deletes an object if it has the tag, or if tag is empty. A missing object is no error.
func (s *session) remove(ctx context.Context, at location, tag string) error {
	_, err := call(ctx, s, at.bucket, s.api.DeleteObject, &s3.DeleteObjectInput{Bucket: &at.bucket, Key: &at.key, IfMatch: etagOf(tag)})
	return disk.Ignore(err, fs.ErrNotExist)
}
