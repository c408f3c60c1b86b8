package s3

import (
	"context"
	"io"
	"strings"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// A body is the content of a request, which can be read any number of times.
type body struct {
	size int64
	open func() io.ReadCloser
}

func textBody(text string) body {
	return body{int64(len(text)), func() io.ReadCloser { return io.NopCloser(strings.NewReader(text)) }}
}

// upload is call for an operation that sends content. input makes the operation's
// input from a new reader, since a request may be sent again to another region.
func upload[In, Out any](ctx context.Context, s *session, bucket string, do operation[In, Out], content body, input func(io.Reader) *In) (output *Out, err error) {
	err = s.request(ctx, bucket, func(ctx context.Context, region string) (err error) {
		var reader io.Reader
		if content.size > 0 {
			opened := content.open()
			defer opened.Close()
			reader = localReader{opened}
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

// A localReader marks its errors as classified. Otherwise a failure to read the content
// from disk would look like a network fault, and be repeated for ever.
type localReader struct{ io.Reader }

func (r localReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF {
		err = fail(err, "%v", err)
	}
	return n, err
}
