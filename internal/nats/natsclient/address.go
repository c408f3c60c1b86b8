package natsclient

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// An Address is a parsed URL: nats://HOST:PORT/PATH.
type Address struct {
	// Path is a subject or a bucket.
	Path string
	// Hosts is the URL without its credentials and its path.
	Hosts string

	servers []string // a URL for each server, with any credentials; never shown
}

// String returns the URL without its credentials.
func (a Address) String() string { return a.Hosts + "/" + a.Path }

// Wrap puts the address in front of an error. It returns nil for nil.
func (a Address) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", a, err)
}

// credentials matches up to the last @, so that it covers a password with unescaped punctuation too.
var credentials = regexp.MustCompile(`(?s)^((?i:nats|tls)://)?.*@`)

// Redact returns a NATS URL without its credentials, even if it is malformed.
func Redact(rawURL string) string { return credentials.ReplaceAllString(rawURL, "$1") }

// ParseAddress parses a URL. Its errors never quote the credentials.
func ParseAddress(rawURL string) (Address, error) {
	a, err := splitAddress(rawURL)
	if err != nil {
		return a, fmt.Errorf("%s: %w", Redact(rawURL), err)
	}
	return a, nil
}

func splitAddress(rawURL string) (a Address, err error) {
	scheme, rest, _ := strings.Cut(rawURL, "://")
	if scheme != "nats" && scheme != "tls" {
		return a, errors.New("a NATS URL looks like nats://HOST:PORT/SUBJECT")
	}
	servers, path, _ := strings.Cut(strings.ReplaceAll(rest, ","+scheme+"://", ","), "/")
	if strings.Contains(path, "@") {
		return a, errors.New("write / in a password as %2F, and @ in a subject as %40")
	}
	if strings.HasSuffix(servers, ":") && strings.HasPrefix(path, "/") {
		return a, errors.New("all servers of a list must have the same scheme")
	}
	var hosts []string
	var user *url.Userinfo
	for server := range strings.SplitSeq(servers, ",") {
		parsed, err := url.Parse(scheme + "://" + server)
		// An @ only after the first server means that a comma has split a password.
		if err != nil || parsed.Hostname() == "" || parsed.RawQuery+parsed.Fragment != "" ||
			user == nil && parsed.User == nil && strings.Contains(servers, "@") {
			// The parser's own error is left out, because it would quote the password.
			return a, errors.New("each server must be HOST:PORT, and punctuation in a password must be percent-encoded")
		}
		if parsed.User != nil {
			user = parsed.User
		}
		parsed.User = user // a server without credentials takes those of the one before
		a.servers, hosts = append(a.servers, parsed.String()), append(hosts, parsed.Host)
	}
	a.Hosts, a.Path = scheme+"://"+strings.Join(hosts, ","), strings.ReplaceAll(path, "%40", "@")
	return a, nil
}
