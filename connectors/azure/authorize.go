package azure

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"golang.org/x/oauth2"

	"github.com/streamer/streamer/internal/remote/bucket"
)

const apiVersion = "2023-11-03"

// authorize uses the account's key, or else its signature, or else a token.
func (s *service) authorize(a account, request *http.Request) error {
	request.Header.Set("X-Ms-Version", apiVersion)
	request.Header.Set("X-Ms-Date", time.Now().UTC().Format(http.TimeFormat))
	switch {
	case len(a.key) > 0:
		mac := hmac.New(sha256.New, a.key)
		mac.Write([]byte(stringToSign(a.name, request)))
		request.Header.Set("Authorization", "SharedKey "+a.name+":"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	case a.signature != "":
		request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&"+a.signature, "&")
	case request.URL.Scheme != "https":
		return errors.New("a token is sent only over HTTPS: add an AccountKey or a SharedAccessSignature to the connection string")
	default:
		token, err := s.tokens.Token()
		if err != nil {
			return fmt.Errorf("cannot sign in to the Azure account %s: set AZURE_STORAGE_CONNECTION_STRING, or run `az login`: %w", a.name, err)
		}
		token.SetAuthHeader(request)
	}
	return nil
}

// stringToSign returns what Shared Key authorization covers of a request.
func stringToSign(account string, request *http.Request) string {
	header := request.Header.Clone()
	if request.ContentLength > 0 {
		header.Set("Content-Length", strconv.FormatInt(request.ContentLength, 10))
	}
	lines := []string{request.Method}
	for name := range strings.FieldsSeq("Content-Encoding Content-Language Content-Length Content-MD5 Content-Type Date " +
		"If-Modified-Since If-Match If-None-Match If-Unmodified-Since Range") {
		lines = append(lines, header.Get(name))
	}
	// Azure sorts an underscore before the digits.
	sortKey := func(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "!") }
	for _, name := range slices.SortedFunc(maps.Keys(header), func(a, b string) int { return strings.Compare(sortKey(a), sortKey(b)) }) {
		if strings.HasPrefix(name, "X-Ms-") {
			lines = append(lines, strings.ToLower(name)+":"+header.Get(name))
		}
	}
	lines = append(lines, "/"+account+request.URL.EscapedPath())
	query := request.URL.Query()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		lines = append(lines, name+":"+query.Get(name))
	}
	return strings.Join(lines, "\n")
}

// tokens keeps each token until shortly before it expires, since getting one may run a program.
func (c Config) tokens() oauth2.TokenSource {
	return oauth2.ReuseTokenSourceWithExpiry(nil, tokenSource(sync.OnceValues(func() (azcore.TokenCredential, error) {
		if c.Credential != nil {
			return c.Credential, nil
		}
		return azidentity.NewDefaultAzureCredential(nil)
	})), 2*time.Minute)
}

// A tokenSource returns the credential that gives its tokens.
type tokenSource func() (azcore.TokenCredential, error)

func (source tokenSource) Token() (*oauth2.Token, error) {
	credential, err := source()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), bucket.Timeout)
	defer cancel()
	token, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
	return &oauth2.Token{AccessToken: token.Token, Expiry: token.ExpiresOn}, err
}
