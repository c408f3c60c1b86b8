package gcs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/streamer/streamer/internal/remote/bucket"
)

const (
	defaultEndpoint = "https://storage.googleapis.com"
	scope           = "https://www.googleapis.com/auth/devstorage.read_write"
)

// A session is where requests go, and as whom.
type session struct {
	endpoint *url.URL
	tokens   oauth2.TokenSource // nil if requests are anonymous
	// quotaProject is the project that a person's own credentials are counted against.
	quotaProject string
}

func (c Config) newSession() (*session, error) {
	emulator := cmp.Or(c.Endpoint, os.Getenv("STORAGE_EMULATOR_HOST"))
	if emulator != "" && !strings.Contains(emulator, "://") {
		emulator = "http://" + emulator
	}
	endpoint, err := url.Parse(cmp.Or(emulator, defaultEndpoint))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" || endpoint.User != nil {
		return nil, errors.New("STORAGE_EMULATOR_HOST must look like HOST:PORT or https://HOST:PORT, with no credentials in it")
	}
	s := &session{endpoint: endpoint}
	switch {
	case c.Tokens != nil:
		s.tokens = oauth2.ReuseTokenSource(nil, c.Tokens)
	case emulator == "":
		return s, s.findCredentials()
	}
	return s, nil
}

// findCredentials leaves the session anonymous if there are none, as suits a public bucket.
func (s *session) findCredentials() error {
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: bucket.Timeout})
	found, err := google.FindDefaultCredentials(ctx, scope)
	if err != nil && strings.Contains(err.Error(), "could not find default credentials") { // it has no type
		return nil
	} else if err != nil {
		return fmt.Errorf("reading Google's credentials: %w", err)
	}
	var file struct {
		QuotaProject string `json:"quota_project_id"`
	}
	_ = json.Unmarshal(found.JSON, &file) // a machine's own credentials have no file
	s.tokens, s.quotaProject = found.TokenSource, cmp.Or(os.Getenv("GOOGLE_CLOUD_QUOTA_PROJECT"), file.QuotaProject)
	return nil
}

func (s *session) authorize(request *http.Request) error {
	if s.tokens == nil {
		return nil
	}
	token, err := s.tokens.Token()
	if err != nil {
		return fmt.Errorf("getting a token from Google: %w", err)
	}
	token.SetAuthHeader(request)
	if s.quotaProject != "" {
		request.Header.Set("X-Goog-User-Project", s.quotaProject)
	}
	return nil
}
