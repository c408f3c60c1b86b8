package s3

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// A sender makes one request to a bucket in a region.
type sender func(ctx context.Context, region string) error

// request makes a request and classifies its error. If the server answers that the
// bucket is in another region, this request and all later ones go there.
func (s *session) request(ctx context.Context, bucket string, send sender) error {
	known := s.bucket(bucket)
	region := *known.region.Load()
	err := s.classify(ctx, send(ctx, region))
	if refusal, ok := errors.AsType[*failure](err); ok && refusal.region != "" && refusal.region != region {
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
