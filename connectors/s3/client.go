package s3

import (
	"cmp"
	"errors"
	"net/url"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/base/option"
)

const (
	defaultRegion  = "us-east-1"
	defaultGiveUp  = 2 * time.Minute
	defaultTimeout = 30 * time.Second
)

// Config says how to reach S3. What it leaves out comes from the AWS SDK's usual
// places: AWS_* variables, profiles and roles.
type Config struct {
	// Endpoint is the URL of a compatible server. It implies path-style requests.
	Endpoint string
	// Region and Profile take the place of AWS_REGION and AWS_PROFILE. A bucket in
	// another region is found by itself, at the cost of one request.
	Region, Profile string
	// Credentials, if set, take the place of those that the SDK finds.
	Credentials aws.CredentialsProvider
	// Anonymous sends no credentials, as is also done when there are none.
	Anonymous bool
	// RequesterPays accepts the charges for requests to requester-pays buckets.
	RequesterPays bool
	// KMSKey is the id, ARN or alias of the KMS key that encrypts outputs. Without it,
	// the bucket's default applies.
	KMSKey string

	// Notify is the URL of an SQS queue at which bucket notifications arrive. A watching
	// source then reads new objects at once, and lists rarely.
	Notify string
	// Feed is any other source of notifications, such as a nats.Feed, in place of Notify.
	Feed Feed

	// Timeout is how long a connection may be silent. The default is 30 s.
	Timeout time.Duration
	// GiveUp is how long a pipeline that would end by itself waits out an outage.
	// The default is 2 minutes. An endless pipeline waits for ever.
	GiveUp time.Duration
	// Log receives warnings about notifications. It may be nil.
	Log *zap.Logger
}

// Validate checks the form of the options, without using the network.
func (c Config) Validate() error {
	if c.Endpoint != "" {
		if _, err := parseServer(c.Endpoint); err != nil {
			return option.Errorf("--s3-endpoint %w", err)
		}
	}
	if c.Notify == "" {
		return nil
	}
	if c.Feed != nil {
		return errors.New("notifications come from Config.Notify or from Config.Feed: set only one")
	}
	if _, err := parseQueue(c.Notify); err != nil {
		return option.Errorf("--s3-notify %w", err)
	}
	return nil
}

// parseServer parses a server's URL. Its error does not quote it, since it may hold a secret.
func parseServer(raw string) (*url.URL, error) {
	server, err := url.Parse(raw)
	if err != nil || server.Scheme != "http" && server.Scheme != "https" || server.Host == "" || server.User != nil || server.RawQuery != "" {
		return nil, errors.New("must look like https://HOST:PORT, with no credentials in it")
	}
	return server, nil
}

// A Client holds credentials and connections, for any number of inputs, outputs
// and pipelines at once. It does nothing until one of them needs S3.
type Client struct {
	config  Config
	connect func() (*session, error)
}

// NewClient returns a client. It needs no closing.
func NewClient(config Config) *Client {
	config.Log = cmp.Or(config.Log, zap.NewNop())
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	return &Client{config: config, connect: sync.OnceValues(func() (*session, error) { return newSession(config) })}
}

// at parses a URL and returns the session with which to reach it.
func (c *Client) at(url string) (*session, location, error) {
	at, err := locate(url)
	if err != nil {
		return nil, at, err
	}
	s, err := c.connect()
	return s, at, err
}
