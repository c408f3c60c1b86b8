package job

import (
	"context"
	"net"
	"path"
	"slices"
	"strings"

	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/nats/natsclient"
	"github.com/streamer/streamer/internal/query/record"
)

var gapPolicies = map[string]nats.GapPolicy{"resend": nats.Resend, "skip": nats.Skip}

// Connection returns how a spec reaches NATS servers.
func Connection(s *spec.Spec) nats.Connection {
	n := s.NATS
	return nats.Connection{
		Credentials: n.Creds, NKey: n.NKey, Token: n.Token, User: n.User, Password: n.Password,
		CA: n.CA, Cert: n.Cert, Key: n.Key, Domain: n.Domain,
	}
}

func openNATS(p *Program) (driver, error) {
	locate := func(url string) (location, error) {
		return location{shape: flow.Messages, key: natsclient.Redact(url)}, nil
	}
	return driver{locate: locate, sink: p.subjectSink}, nil
}

func (p *Program) subjectSink(at location, o spec.Output) (sink, error) {
	output := nats.Output{
		URL: o.To, Connection: Connection(p.spec), Pack: o.Pack, AtLeastOnce: o.Delivery == "at-least-once",
		OnGap: gapPolicies[o.OnGap], Replicas: p.spec.NATS.Replicas,
	}
	check := func(ctx context.Context) (string, error) {
		if p.servesItself(o.To) {
			return onOwnServer, nil
		}
		return natsclient.Connection(output.Connection).CheckOutput(ctx, output.URL)
	}
	// The identity leaves the servers out, because each worker may name other ones.
	_, subject := path.Split(at.name)
	return sink{records: toSubject[record.Block](output), rejects: toSubject[flow.Reject](output), check: check, identity: "subject " + subject}, output.Validate()
}

func toSubject[T any](output nats.Output) writer[T] {
	return func(items flow.Stream[T], encoder flow.Encoder[T], _ *filesink.DeferredPublish) *flow.Stage {
		before := len(items.Pipeline().Stages())
		nats.To(items, encoder, output)
		return items.Pipeline().Stages()[before]
	}
}

// subjectFields returns the fields that fill the subject of an output. There are none unless that is a NATS URL.
func subjectFields(url string) []string {
	address, err := natsclient.ParseAddress(url)
	if err != nil {
		return nil
	}
	template, _ := natsclient.ParseTemplate(address.Path) // compiling the output reports a mistake
	return template.Fields
}

const onOwnServer = "on the server of --serve-nats, which a check does not start"

// servesItself reports whether a NATS URL names the server of --serve-nats.
func (p *Program) servesItself(url string) bool {
	address, err := natsclient.ParseAddress(url)
	if p.spec.ServeNATS == "" || err != nil {
		return false
	}
	ownHost, ownPort, _ := net.SplitHostPort(spec.Address(p.spec.ServeNATS)) // checkOperation has checked it
	isLoopback := func(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
	_, servers, _ := strings.Cut(address.Hosts, "://")
	return slices.ContainsFunc(strings.Split(servers, ","), func(server string) bool {
		host, port, err := net.SplitHostPort(server)
		if err != nil {
			host, port = server, "4222"
		}
		// A server that listens on all interfaces may go by any name.
		return port == ownPort && (host == ownHost || isLoopback(host) && isLoopback(ownHost) || net.ParseIP(ownHost).IsUnspecified())
	})
}

func (p *Program) compileSubjects(urls []string) error {
	in := &p.spec.Input
	for _, url := range urls {
		subject := nats.Input{
			URL: url, Connection: Connection(p.spec), Watch: p.mode == Run, StartAtEnd: in.Start == "end",
			Since: in.Since.Time, Until: in.Until.Time, OnGap: gapPolicies[in.OnGap],
		}
		if err := subject.Validate(); err != nil {
			return err
		}
		p.subjects = append(p.subjects, subject)
	}
	return nil
}

// covers reports whether a NATS URL, which may have wildcards, matches another URL.
func covers(pattern, url string) bool {
	server, wanted := path.Split(pattern)
	subject, sameServer := strings.CutPrefix(url, server)
	tokens, patterns := strings.Split(subject, "."), strings.Split(wanted, ".")
	if n := len(patterns); patterns[n-1] == ">" && len(tokens) > n {
		tokens = tokens[:n]
	}
	return sameServer && slices.EqualFunc(patterns, tokens, func(pattern, token string) bool {
		return pattern == token || pattern == "*" || pattern == ">"
	})
}
