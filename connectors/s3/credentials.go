package s3

import (
	"context"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"

	"github.com/streamer/streamer/internal/base/option"
)

const (
	// renewEarly is how long before they expire credentials are renewed. Those with less
	// than twice that left are renewed halfway.
	renewEarly = 5 * time.Minute
	// minRenewalGap keeps many refused requests from each asking for new credentials.
	minRenewalGap = time.Second
)

// credentials renews temporary credentials before they expire. The SDK waits until they
// have, so a request signed just before is refused. Its ExpiryWindow option would renew
// short-lived ones for every request, and would drop valid ones if a renewal failed.
type credentials struct {
	// cache is what requests are signed from. It calls renew at the time that renew last gave.
	cache *aws.CredentialsCache
	// temporary is set if the credentials expire and the source can give new ones.
	temporary bool
	source    aws.CredentialsProvider

	mu      sync.Mutex
	current aws.Credentials
	asked   time.Time // when source was last asked
}

// findCredentials returns nil if the SDK's source has none.
func findCredentials(ctx context.Context, source aws.CredentialsProvider) (*credentials, error) {
	first, err := source.Retrieve(ctx)
	if err != nil {
		// The SDK turns to the EC2 instance's role only if nothing else is configured.
		if aws.IsCredentialsProvider(source, (*ec2rolecreds.Provider)(nil)) {
			return nil, nil
		}
		return nil, option.Errorf("getting AWS credentials: %w; check --s3-profile or the AWS_* variables", err)
	}
	c := &credentials{source: source, temporary: first.CanExpire, current: first, asked: time.Now()}
	c.cache = aws.NewCredentialsCache(aws.CredentialsProviderFunc(c.renew))
	_, err = c.cache.Retrieve(ctx)
	return c, err
}

// renew returns the newest credentials, with Expires set to when they should be renewed.
func (c *credentials) renew(ctx context.Context) (aws.Credentials, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.asked) >= minRenewalGap {
		if cached, ok := c.source.(*aws.CredentialsCache); ok {
			cached.Invalidate()
		}
		fresh, err := c.source.Retrieve(ctx)
		if err == nil {
			c.current = fresh
		} else if c.current.Expired() {
			return aws.Credentials{}, err
		}
		c.asked = time.Now()
	}
	result, left := c.current, c.current.Expires.Sub(c.asked)
	if result.CanExpire {
		result.Expires = c.asked.Add(max(left-renewEarly, left/2, minRenewalGap))
	}
	return result, nil
}

// refused notes that the server did not accept the credentials, as happens when they are
// revoked or this machine's clock is behind. It reports whether new ones will be fetched.
func (c *credentials) refused() (renewable bool) {
	if c == nil || !c.temporary {
		return false
	}
	c.cache.Invalidate()
	return true
}
