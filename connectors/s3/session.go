package s3

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
)

// idleConnections covers all requests in flight, so that none needs a new handshake.
const idleConnections = 256

// A session is a configured SDK.
type session struct {
	api       *s3.Client
	aws       aws.Config
	signer    *v4.Signer
	buckets   *sync.Map // their URLs by name
	anonymous bool
	// custom says that the server is not AWS.
	custom bool
	// answered is set once a request has succeeded.
	answered *atomic.Bool
	// patience is nil unless the session waits out outages.
	patience *patience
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
	s := &session{aws: loaded, signer: v4.NewSigner(), buckets: new(sync.Map), answered: new(atomic.Bool), anonymous: c.Anonymous}
	if !s.anonymous {
		// The search for credentials ends at the instance's role if there are no others.
		_, err := loaded.Credentials.Retrieve(ctx)
		if s.anonymous = err != nil; s.anonymous && !aws.IsCredentialsProvider(loaded.Credentials, (*ec2rolecreds.Provider)(nil)) {
			return nil, fmt.Errorf("getting AWS credentials: %w; check --s3-profile or the AWS_* variables", err)
		}
	}
	if s.anonymous {
		s.aws.Credentials = aws.AnonymousCredentials{}
	}
	s.aws.Region = cmp.Or(loaded.Region, defaultRegion)
	s.aws.Retryer = func() aws.Retryer { return aws.NopRetryer{} }
	if buildable, ok := loaded.HTTPClient.(*awshttp.BuildableClient); ok {
		s.aws.HTTPClient = buildable.WithTransportOptions(tuneTransport(cmp.Or(c.Timeout, defaultTimeout))).Freeze()
	}
	s.api = s3.NewFromConfig(s.aws, func(o *s3.Options) {
		if c.Endpoint != "" {
			o.BaseEndpoint = &c.Endpoint
		}
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired // ranges have none
		o.ContinueHeaderThresholdBytes = -1                                       // it costs a round trip
		if s.custom = o.BaseEndpoint != nil; s.custom {
			// Some servers refuse checksum trailers, or store them as data.
			o.UsePathStyle, o.RequestChecksumCalculation = true, aws.RequestChecksumCalculationWhenRequired
		}
	})
	if s.custom {
		if _, err := parseServer(*s.api.Options().BaseEndpoint); err != nil {
			return nil, fmt.Errorf("AWS_ENDPOINT_URL %w", err)
		}
	}
	return s, nil
}

func tuneTransport(timeout time.Duration) func(*http.Transport) {
	return func(t *http.Transport) {
		t.MaxIdleConns, t.MaxIdleConnsPerHost, t.IdleConnTimeout = idleConnections, idleConnections, timeout/2
		t.DisableCompression = true // an object's bytes are wanted as they are stored
		dial := t.DialContext
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return watchedConn{conn, timeout}, nil
		}
	}
}

// A watchedConn fails once nothing has moved either way for a time. The SDK's own
// read timeout would also end an upload that is merely slow.
type watchedConn struct {
	net.Conn
	timeout time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout)) // it fails only if Read will
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout))
	return c.Conn.Write(p)
}
