package iceberg

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/option"
)

// An authorizer adds credentials to a catalog's requests.
type authorizer interface {
	authorize(request *http.Request, body []byte) error
	// forget drops credentials that were refused, and reports whether it can get others.
	forget() bool
}

func (c *Catalog) newAuthorizer() authorizer {
	service, region := awsService(c.config.URL)
	switch {
	case c.config.Credential != "":
		id, secret, hasID := strings.Cut(c.config.Credential, ":")
		if !hasID {
			id, secret = "", id
		}
		return &oauthClient{client: c.client, config: clientcredentials.Config{
			ClientID: id, ClientSecret: secret, TokenURL: cmp.Or(c.config.OAuthURL, c.base+"oauth/tokens"),
			Scopes: []string{cmp.Or(c.config.Scope, "catalog")},
		}}
	case c.config.SigV4 != "" || service != "" && c.config.Token == "":
		return &sigV4{service: cmp.Or(c.config.SigV4, service), load: sync.OnceValues(func() (aws.Config, error) {
			return config.LoadDefaultConfig(context.Background(), config.WithRegion(cmp.Or(region, c.config.S3.Region)),
				config.WithSharedConfigProfile(c.config.S3.Profile))
		})}
	}
	return bearerToken(c.config.Token)
}

// awsService returns the service and region in a URL such as https://glue.eu-west-1.amazonaws.com/iceberg.
func awsService(catalog string) (service, region string) {
	u, err := url.Parse(catalog)
	if err != nil {
		return "", ""
	}
	labels := strings.SplitN(u.Hostname(), ".", 3)
	service = strings.TrimSuffix(labels[0], "-fips")
	if len(labels) < 3 || service != "glue" && service != "s3tables" || !slices.Contains([]string{"amazonaws.com", "amazonaws.com.cn", "api.aws"}, labels[2]) {
		return "", ""
	}
	return service, labels[1]
}

// A bearerToken is sent as it is, unless it is empty.
type bearerToken string

func (t bearerToken) authorize(request *http.Request, _ []byte) error {
	if t != "" {
		request.Header.Set("Authorization", "Bearer "+string(t))
	}
	return nil
}

func (bearerToken) forget() bool { return false }

// An oauthClient gets tokens by OAuth's client credentials flow.
type oauthClient struct {
	config clientcredentials.Config
	client *http.Client
	token  atomic.Pointer[oauth2.Token]
}

func (o *oauthClient) authorize(request *http.Request, _ []byte) (err error) {
	token := o.token.Load()
	if !token.Valid() {
		token, err = o.config.Token(context.WithValue(request.Context(), oauth2.HTTPClient, o.client))
		if err != nil {
			return o.explain(err)
		}
		o.token.Store(token)
	}
	return bearerToken(token.AccessToken).authorize(request, nil)
}

// explain leaves out the body of the reply, which the library's error would quote.
func (o *oauthClient) explain(err error) error {
	refusal, refused := errors.AsType[*oauth2.RetrieveError](err)
	if !refused {
		return transportError(err)
	}
	cause := strings.TrimSpace(refusal.Response.Status + " " + redact(refusal.ErrorCode, o.config.ClientSecret))
	if temporary(refusal.Response.StatusCode) {
		return fmt.Errorf("%s is %w: %q", o.config.TokenURL, filestore.ErrUnavailable, cause)
	}
	return option.Errorf("%s gave no token, but %q: check --iceberg-credential, --iceberg-scope and --iceberg-oauth-url", o.config.TokenURL, cause)
}

func (o *oauthClient) forget() bool {
	o.token.Store(nil)
	return true
}

// sigV4 signs requests with the credentials that the AWS SDK finds.
type sigV4 struct {
	service string
	load    func() (aws.Config, error)
	worked  atomic.Bool
}

func (s *sigV4) authorize(request *http.Request, body []byte) error {
	loaded, err := s.load()
	if err != nil {
		return fmt.Errorf("reading the AWS configuration: %w", err)
	}
	credentials, err := loaded.Credentials.Retrieve(request.Context())
	if err != nil && s.worked.Load() {
		return fmt.Errorf("AWS credentials are %w: %w", filestore.ErrUnavailable, err)
	} else if err != nil {
		return option.Errorf("getting AWS credentials for the catalog: %w; check --s3-profile or the AWS_* variables", err)
	}
	s.worked.Store(true)
	sum := sha256.Sum256(body)
	hash := hex.EncodeToString(sum[:])
	request.Header.Set("X-Amz-Content-Sha256", hash)
	return v4.NewSigner().SignHTTP(request.Context(), credentials, request, hash, s.service, cmp.Or(loaded.Region, "us-east-1"), time.Now())
}

func (s *sigV4) forget() bool {
	loaded, _ := s.load()
	cache, cached := loaded.Credentials.(*aws.CredentialsCache)
	if cached {
		cache.Invalidate()
	}
	return cached
}
