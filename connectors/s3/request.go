package s3

import (
	"context"
	"errors"
	"io"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/remote"
)

// A sender makes one request to a bucket in a region.
type sender func(ctx context.Context, region string) error

// request makes a request and classifies its error. If the server answers that the
// bucket is in another region, this request and all later ones go there.
func (s *session) request(ctx context.Context, bucket string, send sender) error {
	known := s.bucket(bucket)
	region := *known.region.Load()
	err := s.classify(ctx, send(ctx, region))
	if refusal, ok := errors.AsType[wrongRegion](err); ok && refusal.region != region {
		known.region.Store(&refusal.region)
		err = s.classify(ctx, send(ctx, refusal.region))
	}
	return err
}

// An operation is a method of the SDK's client.
type operation[In, Out any] func(context.Context, *In, ...func(*s3.Options)) (*Out, error)

// call is request for an operation that sends no content.
func call[In, Out any](ctx context.Context, s *session, bucket string, do operation[In, Out], input *In) (output *Out, err error) {
	err = s.request(ctx, bucket, func(ctx context.Context, region string) (err error) {
		output, err = do(ctx, input, inRegion(region))
		return err
	})
	return output, err
}

func inRegion(region string) func(*s3.Options) {
	return func(o *s3.Options) { o.Region = region }
}

// callWithBody is call for an operation that sends content. input makes the operation's
// input from a new reader, since a request may be sent again to another region.
func callWithBody[In, Out any](ctx context.Context, s *session, bucket string, do operation[In, Out], body filestore.Body, input func(io.Reader) *In) (output *Out, err error) {
	err = s.request(ctx, bucket, func(ctx context.Context, region string) (err error) {
		var reader io.Reader
		if body.Size > 0 {
			opened := body.Open()
			defer opened.Close()
			reader = remote.LocalBody{ReadCloser: opened}
		}
		output, err = do(ctx, input(reader), inRegion(region), s.unsignedPayload)
		return err
	})
	return output, err
}

// unsignedPayload saves reading a body twice in order to hash it. Over TLS the SDK
// does this by itself, but a compatible server may speak plain HTTP.
func (s *session) unsignedPayload(o *s3.Options) {
	if s.customEndpoint {
		o.APIOptions = append(o.APIOptions, v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
	}
}
