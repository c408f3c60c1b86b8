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

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/disk"
)

// tokenField is the metadata by which a writer knows its own object after a lost reply.
const tokenField = "streamer-token"

func tokenOf(token string) map[string]string { return map[string]string{tokenField: token} }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:12])
}

// head describes an object, or fails with fs.ErrNotExist.
func (s *session) head(ctx context.Context, at location) (*s3.HeadObjectOutput, error) {
	object, err := call(ctx, s, s.api.HeadObject, &s3.HeadObjectInput{Bucket: &at.bucket, Key: &at.key})
	if errors.Is(err, errDenied) {
		// The answer to a HEAD has no room for a reason, and that to a GET has.
		refusal := s.try(ctx, func() error {
			answer, err := s.get(ctx, at, "", "bytes=0-0")
			if err != nil {
				return err
			}
			return answer.Body.Close()
		})
		if errors.Is(refusal, errDenied) || errors.Is(refusal, filestore.ErrUnavailable) {
			err = refusal
		}
	}
	return object, err
}

// readAll returns the content and the tag of a small object.
func (s *session) readAll(ctx context.Context, at location) (content []byte, tag string, err error) {
	err = s.try(ctx, func() error {
		answer, err := s.get(ctx, at, "", "")
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		if content, err = io.ReadAll(answer.Body); err != nil {
			return brokeOff(err)
		}
		tag = tagOf(new(answer.Header.Get("Etag")))
		return nil
	})
	return content, tag, err
}

// holds reports whether an object has a token. It fails with fs.ErrNotExist if there is none.
func (s *session) holds(ctx context.Context, at location, token string) (bool, error) {
	object, err := s.head(ctx, at)
	return err == nil && object.Metadata[tokenField] == token, err
}

// tagOf leaves out the quotes, which not every server puts everywhere.
func tagOf(etag *string) string { return strings.Trim(aws.ToString(etag), `"`) }

// etagOf returns the value of a condition on a tag, or nil if there is no tag.
func etagOf(tag string) *string {
	if tag == "" {
		return nil
	}
	return aws.String(`"` + tag + `"`)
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

func (s *session) put(ctx context.Context, at location, content body, metadata map[string]string, replaces string) error {
	ifMatch, ifNoneMatch := conditions(replaces)
	return s.send(ctx, content, func(reader io.Reader) error {
		_, err := s.api.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &at.bucket, Key: &at.key, Body: reader, ContentLength: &content.size,
			Metadata: metadata, IfMatch: ifMatch, IfNoneMatch: ifNoneMatch,
		}, s.streamed)
		return err
	})
}

// remove deletes an object, if it has the tag or none is given. A missing one is no error.
func (s *session) remove(ctx context.Context, at location, tag string) error {
	_, err := call(ctx, s, s.api.DeleteObject, &s3.DeleteObjectInput{Bucket: &at.bucket, Key: &at.key, IfMatch: etagOf(tag)})
	return disk.Ignore(err, fs.ErrNotExist)
}
