package s3

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/streamer/streamer/internal/remote"
)

// A session is the AWS SDK as configured for a Client, with what it has learnt of the server.
type session struct {
	config Config
	api    *s3.Client
	aws    aws.Config
	signer *v4.Signer
	// credentials is nil if requests are anonymous.
	credentials *credentials
	// customEndpoint is set if the server is named by its URL, and so may not be AWS.
	customEndpoint bool

	buckets sync.Map // of *bucketState, by name
	urls    sync.Map // of url.URL, by bucketInRegion
	// succeeded is set once any request has.
	succeeded atomic.Bool
}

// A bucketState is what a session has learnt of one bucket.
type bucketState struct {
	region atomic.Pointer[string]
	// listed and written are set once a listing, or a write, has succeeded.
	listed, written atomic.Bool
	denials         remote.Denials
}

func (s *session) bucket(name string) *bucketState {
	known, ok := s.buckets.Load(name)
	if !ok {
		first := new(bucketState)
		first.region.Store(&s.aws.Region)
		known, _ = s.buckets.LoadOrStore(name, first)
	}
	return known.(*bucketState)
}

func newSession(c Config) (*session, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), defaultTimeout)
	defer cancel()
	loaded, err := config.LoadDefaultConfig(ctx, config.WithRegion(c.Region), config.WithSharedConfigProfile(c.Profile),
		config.WithHTTPClient(awshttp.NewBuildableClient()), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("reading the AWS configuration: %w", err)
	}
	if c.Credentials != nil {
		loaded.Credentials = c.Credentials
	}
	s := &session{config: c, aws: loaded, signer: v4.NewSigner()}
	if !c.Anonymous {
		s.credentials, err = findCredentials(ctx, loaded.Credentials)
		if err != nil {
			return nil, err
		}
	}
	s.aws.Credentials = aws.AnonymousCredentials{}
	if s.credentials != nil {
		s.aws.Credentials = s.credentials.cache
	}
	s.aws.Region = cmp.Or(loaded.Region, defaultRegion)
	s.aws.Retryer = func() aws.Retryer { return aws.NopRetryer{} } // the file source and sink repeat what fails
	if buildable, ok := loaded.HTTPClient.(*awshttp.BuildableClient); ok {
		s.aws.HTTPClient = buildable.WithTransportOptions(remote.TuneTransport(c.Timeout)).Freeze()
	}
	s.api = s3.NewFromConfig(s.aws, s.configure)
	if endpoint := s.api.Options().BaseEndpoint; endpoint != nil {
		s.customEndpoint = true
		if _, err := parseServer(*endpoint); err != nil {
			return nil, fmt.Errorf("AWS_ENDPOINT_URL %w", err)
		}
	}
	return s, nil
}

func (s *session) configure(o *s3.Options) {
	o.HTTPClient = remote.StallReporter{Client: s.aws.HTTPClient}
	o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired // ranges have no checksums
	o.ContinueHeaderThresholdBytes = -1                                       // "Expect: 100-continue" costs a round trip
	o.APIOptions = append(o.APIOptions, omitAcceptEncoding)
	if s.config.RequesterPays {
		o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue(payerHeader, payer))
	}
	if s.config.Endpoint != "" {
		o.BaseEndpoint = &s.config.Endpoint
	}
	if o.BaseEndpoint != nil {
		o.UsePathStyle = true
		// Some servers refuse checksum trailers, or store them as data.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		// These settings choose among AWS's own hosts, and the SDK refuses them beside a named one.
		o.EndpointOptions.UseFIPSEndpoint = aws.FIPSEndpointStateDisabled
		o.EndpointOptions.UseDualStackEndpoint = aws.DualStackEndpointStateDisabled
	}
}

// The header by which a request agrees to pay for itself.
const payerHeader, payer = "X-Amz-Request-Payer", "requester"

// omitAcceptEncoding keeps the SDK from sending and signing Accept-Encoding. Google Cloud
// Storage and some proxies rewrite that header, which breaks the signature. The transport
// asks for no compression anyway.
func omitAcceptEncoding(stack *middleware.Stack) error {
	_, _ = stack.Finalize.Remove("DisableAcceptEncodingGzip") // it fails only if the operation has none
	return nil
}
