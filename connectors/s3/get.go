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
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/streamer/streamer/internal/remote"
)

// emptyPayload is the SHA-256 of no bytes.
const emptyPayload = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

// A get is a request for an object. Its tag and its range may be empty.
type get struct {
	at             location
	tag, byteRange string
}

// getObject builds its request by hand, from the SDK's endpoints, credentials and signer,
// because the SDK's middleware takes more time than all else that is done with a small object.
func (s *session) getObject(ctx context.Context, g get) (answer remote.Answer, err error) {
	if hasOwnSigning(g.at.bucket) {
		return s.getThroughSDK(ctx, g)
	}
	err = s.request(ctx, g.at.bucket, func(ctx context.Context, region string) error {
		request, err := s.newGet(ctx, region, g)
		if err == nil {
			answer, err = s.sendGet(request)
		}
		return err
	})
	return answer, err
}

func (s *session) getThroughSDK(ctx context.Context, g get) (remote.Answer, error) {
	input := &s3.GetObjectInput{Bucket: &g.at.bucket, Key: &g.at.key, IfMatch: etagOf(g.tag)}
	if g.byteRange != "" {
		input.Range = &g.byteRange
	}
	object, err := call(ctx, s, g.at.bucket, s.api.GetObject, input)
	if err != nil {
		return remote.Answer{}, err
	}
	length := *cmp.Or(object.ContentLength, aws.Int64(-1))
	return remote.Answer{Body: object.Body, Tag: tagOf(object.ETag), ContentRange: aws.ToString(object.ContentRange), Length: length}, nil
}

// hasOwnSigning reports whether AWS reserves a name for buckets whose requests are
// signed in another way, such as those of S3 Express and Outposts.
func hasOwnSigning(bucket string) bool {
	return strings.HasSuffix(bucket, "-s3") && strings.Contains(bucket, "--")
}

func (s *session) newGet(ctx context.Context, region string, g get) (*http.Request, error) {
	target, err := s.bucketURL(ctx, bucketInRegion{g.at.bucket, region})
	if err != nil {
		return nil, err
	}
	target.Path += "/" + g.at.key
	target.RawPath = httpbinding.EscapePath(target.Path, false)
	request := (&http.Request{Method: http.MethodGet, URL: &target, Header: http.Header{"User-Agent": {"streamer"}}}).WithContext(ctx)
	if g.tag != "" {
		request.Header.Set("If-Match", *etagOf(g.tag))
	}
	if g.byteRange != "" {
		request.Header.Set("Range", g.byteRange)
	}
	if s.config.RequesterPays {
		request.Header.Set(payerHeader, payer)
	}
	if s.credentials == nil {
		return request, nil
	}
	keys, err := s.aws.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, s.renewalFailed(err)
	}
	request.Header.Set("X-Amz-Content-Sha256", emptyPayload)
	return request, s.signer.SignHTTP(ctx, keys, request, emptyPayload, "s3", region, time.Now(),
		func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
}

func (s *session) sendGet(request *http.Request) (remote.Answer, error) {
	response, err := remote.StallReporter{Client: s.aws.HTTPClient}.Do(request)
	if err != nil {
		return remote.Answer{}, s.classifyNetworkError(err)
	}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusPartialContent {
		tag := tagOf(new(response.Header.Get("Etag")))
		return remote.Answer{Body: response.Body, Tag: tag, ContentRange: response.Header.Get("Content-Range"), Length: response.ContentLength}, nil
	}
	defer response.Body.Close()
	var refusal smithy.GenericAPIError
	_ = xml.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(&refusal) // without a body, the status is enough
	refusal.Code = cmp.Or(refusal.Code, http.StatusText(response.StatusCode))
	return remote.Answer{}, s.classifyRefusal("GetObject", &refusal, response)
}

type bucketInRegion struct{ bucket, region string }

// bucketURL returns the URL to which a slash and a key are added.
func (s *session) bucketURL(ctx context.Context, at bucketInRegion) (url.URL, error) {
	if known, ok := s.urls.Load(at); ok {
		return known.(url.URL), nil
	}
	o := s.api.Options()
	endpoint, err := o.EndpointResolverV2.ResolveEndpoint(ctx, s3.EndpointParameters{
		Bucket: &at.bucket, Region: &at.region, Endpoint: o.BaseEndpoint, ForcePathStyle: &o.UsePathStyle,
		UseFIPS:      aws.Bool(o.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled),
		UseDualStack: aws.Bool(o.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled),
	})
	if err == nil {
		endpoint.URI.Path = strings.TrimSuffix(endpoint.URI.Path, "/")
		s.urls.Store(at, endpoint.URI)
	}
	return endpoint.URI, err
}
