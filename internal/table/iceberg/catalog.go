// Package iceberg keeps the log of an Apache Iceberg table, in format version 2.
//
// A REST catalog holds the table's metadata, and commits by swapping it if the main branch
// has not moved. Each snapshot has a manifest list, whose manifests list the data files.
package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/internal/base/option"
)

const (
	requestTimeout = time.Minute
	maxReply       = 256 << 20
	// statusTokenExpired is how some catalogs answer an expired token.
	statusTokenExpired = 419
)

// Config says how a catalog and its tables' files are reached. The fields are those of
// the public iceberg.Config, which documents them.
type Config struct {
	URL, Warehouse                     string
	Token, Credential, OAuthURL, Scope string
	SigV4                              string
	S3                                 s3.Config
	Stores                             []filestore.WritableStore
}

// Validate checks the form of the options. Its errors quote none of them.
func (c Config) Validate() error {
	switch {
	case c.URL == "":
		return option.Error("an Iceberg table needs --iceberg-catalog, the URL of a REST catalog")
	case !isServerURL(c.URL):
		return option.Error("--iceberg-catalog must look like https://HOST:PORT/PATH, with no credentials in it")
	case c.OAuthURL != "" && !isServerURL(c.OAuthURL):
		return option.Error("--iceberg-oauth-url must look like https://HOST:PORT/PATH, with no credentials in it")
	case c.Credential == "" && (c.OAuthURL != "" || c.Scope != ""):
		return option.Error("--iceberg-oauth-url and --iceberg-scope need --iceberg-credential")
	case c.Token != "" && c.Credential != "", c.SigV4 != "" && c.Token+c.Credential != "":
		return option.Error("give only one of --iceberg-token, --iceberg-credential and --iceberg-sigv4")
	}
	return nil
}

func isServerURL(raw string) bool {
	u, err := url.Parse(raw)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil && u.RawQuery == ""
}

// A Catalog is a client of a REST catalog. Each call makes one try, and wraps
// filestore.ErrUnavailable if its failure may pass.
type Catalog struct {
	config Config
	base   string
	client *http.Client
	auth   authorizer

	mu       sync.Mutex
	settings map[string]string // nil until the catalog has given them
}

// NewCatalog returns a client, without using the network.
func NewCatalog(config Config) *Catalog {
	config.Token, config.Credential = strings.TrimSpace(config.Token), strings.TrimSpace(config.Credential)
	c := &Catalog{config: config, base: strings.TrimSuffix(strings.TrimRight(config.URL, "/"), "/v1") + "/v1/"}
	// A redirect would pass credentials on, or turn a commit into a GET that seems to succeed.
	c.client = &http.Client{Timeout: requestTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	c.auth = c.newAuthorizer()
	return c
}

// loadSettings asks the catalog for its settings, once.
func (c *Catalog) loadSettings(ctx context.Context) (map[string]string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.settings != nil {
		return c.settings, nil
	}
	if err := c.config.Validate(); err != nil {
		return nil, err
	}
	path := "config"
	if c.config.Warehouse != "" {
		path += "?warehouse=" + escape(c.config.Warehouse)
	}
	var reply struct{ Defaults, Overrides map[string]string }
	if err := c.send(ctx, http.MethodGet, path, nil, &reply); hasStatus(err, http.StatusNotFound) {
		// The status is left out of the chain, or it would pass for a missing table.
		return nil, option.Errorf("%s: check --iceberg-catalog and --iceberg-warehouse", err.Error())
	} else if err != nil {
		return nil, err
	}
	c.settings = map[string]string{}
	maps.Copy(c.settings, reply.Defaults)
	maps.Copy(c.settings, reply.Overrides)
	return c.settings, nil
}

// call makes a request about a path in the warehouse.
func (c *Catalog) call(ctx context.Context, method, path string, request, reply any) error {
	settings, err := c.loadSettings(ctx)
	if err != nil {
		return err
	}
	if prefix := strings.Trim(settings["prefix"], "/"); prefix != "" {
		path = prefix + "/" + path
	}
	return c.send(ctx, method, path, request, reply)
}

func (c *Catalog) send(ctx context.Context, method, path string, request, reply any) (err error) {
	var body []byte
	if request != nil {
		body, err = json.Marshal(request)
		if err != nil {
			return err
		}
	}
	content, err := c.exchange(ctx, method, path, body)
	if hasStatus(err, http.StatusUnauthorized, http.StatusForbidden, statusTokenExpired) && c.auth.forget() {
		content, err = c.exchange(ctx, method, path, body)
	}
	if err != nil || reply == nil {
		return err
	}
	if err := json.Unmarshal(content, reply); err != nil {
		return option.Errorf("the reply of %s is not that of an Iceberg REST catalog: check --iceberg-catalog (%w)", c.config.URL, err)
	}
	return nil
}

func (c *Catalog) exchange(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "streamer")
	request.Header.Set("X-Iceberg-Access-Delegation", "vended-credentials")
	if err := c.auth.authorize(request, body); err != nil {
		return nil, err
	}
	response, err := c.client.Do(request)
	if err != nil {
		return nil, transportError(err)
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	switch {
	case err != nil:
		return nil, transportError(err)
	case len(content) > maxReply:
		return nil, fmt.Errorf("the catalog's reply has more than %d MiB: expire some of the table's snapshots", maxReply>>20)
	case response.StatusCode/100 == 2:
		return content, nil
	}
	var reply struct {
		Error   struct{ Message string }
		Message string // as AWS gives it
	}
	_ = json.Unmarshal(content, &reply) // a proxy's page has no message worth showing
	message := cmp.Or(reply.Error.Message, reply.Message)
	_, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	return nil, &statusError{response.StatusCode, redact(message, token, request.Header.Get("X-Amz-Security-Token"))}
}

func transportError(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return err
	}
	return fmt.Errorf("the catalog is %w: %w", filestore.ErrUnavailable, err)
}

// redact removes secrets from a message, since a server may repeat what it was sent.
func redact(message string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "…")
		}
	}
	return message
}

// A statusError is a request that the catalog has refused.
type statusError struct {
	status  int
	message string
}

func (e *statusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("the catalog answered %d %s", e.status, http.StatusText(e.status)))
	if e.message != "" {
		text += fmt.Sprintf(": %.500q", e.message)
	}
	if e.status == http.StatusUnauthorized || e.status == http.StatusForbidden {
		text += option.Text("; check --iceberg-token, --iceberg-credential or --iceberg-sigv4")
	}
	return text
}

func (e *statusError) Is(target error) bool {
	return target == filestore.ErrUnavailable && temporary(e.status)
}

func temporary(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= 500 && status != http.StatusNotImplemented
}

func hasStatus(err error, statuses ...int) bool {
	refusal, ok := errors.AsType[*statusError](err)
	return ok && slices.Contains(statuses, refusal.status)
}

// escape encodes a name for a path or a query. Catalogs differ in what they make of a plus sign.
func escape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }
