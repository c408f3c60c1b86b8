package s3

import (
	"cmp"
	"context"
	"encoding/xml"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/encoding/httpbinding"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// emptyPayload is the SHA-256 of no bytes.
const emptyPayload = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

// get requests an object, or a range of it, if it has a tag or none is given.
//
// It uses the SDK's endpoints, credentials and signer but not its operation, whose
// middleware takes more time than all else that is done with a small object.
func (s *session) get(ctx context.Context, at location, tag, byteRange string) (*http.Response, error) {
	if at.hasOwnSigning() {
		return s.getBySDK(ctx, at, tag, byteRange)
	}
	target, err := s.bucketURL(ctx, at.bucket)
	if err != nil {
		return nil, err
	}
	target.Path += "/" + at.key
	target.RawPath = httpbinding.EscapePath(target.Path, false)
	request := (&http.Request{Method: http.MethodGet, URL: &target, Header: http.Header{"User-Agent": {"streamer"}}}).WithContext(ctx)
	if tag != "" {
		request.Header.Set("If-Match", *etagOf(tag))
	}
	if byteRange != "" {
		request.Header.Set("Range", byteRange)
	}
	if err := s.sign(ctx, request); err != nil {
		return nil, fail(s.passing(), "renewing the AWS credentials: %v", err)
	}
	response, err := s.aws.HTTPClient.Do(request)
	if err != nil {
		return nil, s.explainSilence(err)
	}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusPartialContent {
		return response, nil
	}
	defer response.Body.Close()
	var refusal smithy.GenericAPIError
	_ = xml.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(&refusal) // the status can speak for itself
	refusal.Code = cmp.Or(refusal.Code, http.StatusText(response.StatusCode))
	return nil, s.explainRefusal("GetObject", &refusal, response)
}

func (s *session) sign(ctx context.Context, request *http.Request) error {
	if s.anonymous {
		return nil
	}
	credentials, err := s.aws.Credentials.Retrieve(ctx)
	if err != nil {
		return err
	}
	request.Header.Set("X-Amz-Content-Sha256", emptyPayload)
	return s.signer.SignHTTP(ctx, credentials, request, emptyPayload, "s3", s.aws.Region, time.Now(),
		func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
}

// bucketURL returns the URL to which a slash and a key are added.
func (s *session) bucketURL(ctx context.Context, bucket string) (url.URL, error) {
	if known, ok := s.buckets.Load(bucket); ok {
		return known.(url.URL), nil
	}
	o := s.api.Options()
	endpoint, err := o.EndpointResolverV2.ResolveEndpoint(ctx, s3.EndpointParameters{
		Bucket: &bucket, Region: &o.Region, Endpoint: o.BaseEndpoint, ForcePathStyle: &o.UsePathStyle,
		UseFIPS:      aws.Bool(o.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled),
		UseDualStack: aws.Bool(o.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled),
	})
	if err == nil {
		endpoint.URI.Path = strings.TrimSuffix(endpoint.URI.Path, "/")
		s.buckets.Store(bucket, endpoint.URI)
	}
	return endpoint.URI, err
}

func (s *session) getBySDK(ctx context.Context, at location, tag, byteRange string) (*http.Response, error) {
	input := &s3.GetObjectInput{Bucket: &at.bucket, Key: &at.key, IfMatch: etagOf(tag)}
	if byteRange != "" {
		input.Range = &byteRange
	}
	output, err := s.api.GetObject(ctx, input)
	if err != nil {
		return nil, err
	}
	response := *awsmiddleware.GetRawResponse(output.ResultMetadata).(*smithyhttp.Response).Response
	response.Body = output.Body
	return &response, nil
}
