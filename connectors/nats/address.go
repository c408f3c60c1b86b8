package nats

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// An address is a parsed URL.
type address struct {
	servers []string // URLs with any credentials, for the client alone
	hosts   string   // the same without them
	path    string   // a subject or a bucket
}

func (a address) String() string { return a.hosts + "/" + a.path }

// about says where an error happened, if one did.
func (a address) about(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", a, err)
}

// credentials reaches to the last @, whatever a mistyped password holds.
var credentials = regexp.MustCompile(`(?s)^((?i:nats|tls)://)?.*@`)

// Redact returns a NATS URL without its credentials, even if it is malformed.
func Redact(rawURL string) string { return credentials.ReplaceAllString(rawURL, "$1") }

func parseAddress(rawURL string) (address, error) {
	a, err := splitAddress(rawURL)
	if err != nil {
		return a, fmt.Errorf("%s: %w", Redact(rawURL), err)
	}
	return a, nil
}

func splitAddress(rawURL string) (a address, err error) {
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
		if err != nil || parsed.Hostname() == "" || parsed.RawQuery+parsed.Fragment != "" ||
			user == nil && parsed.User == nil && strings.Contains(servers, "@") {
			// The parser's own error would quote the password.
			return a, errors.New("each server must be HOST:PORT, and punctuation in a password must be percent-encoded")
		}
		if parsed.User != nil {
			user = parsed.User
		}
		parsed.User = user
		a.servers, hosts = append(a.servers, parsed.String()), append(hosts, parsed.Host)
	}
	a.hosts, a.path = scheme+"://"+strings.Join(hosts, ","), strings.ReplaceAll(path, "%40", "@")
	return a, nil
}
