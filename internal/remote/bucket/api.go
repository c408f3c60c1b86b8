package bucket

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/remote"
)

// Timeout is how long a connection may be silent.
const Timeout = 30 * time.Second

// ErrCredentials is the kind of a refusal that is about the credentials themselves.
var ErrCredentials = errors.New("the credentials were refused")

// An API makes a service's requests, each once, and classifies their errors. Those never
// hold a request's URL, which may be signed.
type API struct {
	// refusal describes an answer that is no success, from its head and the start of its body.
	refusal func(response *http.Response, body []byte) error
	client  remote.StallReporter
	contact remote.Contact

	allowed atomic.Bool // a request has succeeded
	denials remote.Denials
}

// NewAPI returns an API that uses HTTP/1, since parallel connections are faster than one.
func NewAPI(refusal func(response *http.Response, body []byte) error) *API {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: Timeout}).DialContext}
	remote.TuneTransport(Timeout)(transport)
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &API{refusal: refusal, client: remote.StallReporter{Client: &http.Client{Transport: transport, CheckRedirect: noRedirects}}}
}

// A Request is one call of an API.
type Request struct {
	Method string
	URL    *url.URL
	Header http.Header
	Body   filestore.Body
	// Authorize adds the credentials, once the rest is set.
	Authorize func(*http.Request) error
}

// Do makes a request. The caller closes the answer's body.
func (a *API) Do(ctx context.Context, r Request) (*http.Response, error) {
	request := (&http.Request{Method: r.Method, URL: r.URL, Header: http.Header{"User-Agent": {"streamer"}}, ContentLength: r.Body.Size}).WithContext(ctx)
	maps.Copy(request.Header, r.Header)
	if err := r.Authorize(request); err != nil {
		return nil, a.contact.Failed("%v", err)
	}
	if r.Body.Size > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return remote.LocalBody{ReadCloser: r.Body.Open()}, nil }
		request.Body, _ = request.GetBody()
	}
	response, err := a.client.Do(request)
	if local, ok := errors.AsType[*remote.Failure](err); ok {
		return nil, local.Unwrap()
	}
	if err != nil {
		return nil, cmp.Or(ctx.Err(), a.contact.Failed("no answer from %s: %v", r.URL.Host, errors.Unwrap(err)))
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, a.classify(response)
	}
	a.contact.Made()
	a.allowed.Store(true)
	return response, nil
}

func (a *API) classify(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10))
	err := a.refusal(response, body)
	if errors.Is(err, ErrCredentials) {
		return a.contact.Failed("%v", err)
	}
	a.contact.Made()
	switch {
	case remote.IsBusy(response.StatusCode):
		return remote.Fail(filestore.ErrUnavailable, "%s answered with %s", response.Request.URL.Host, response.Status)
	case errors.Is(err, fs.ErrPermission) && a.allowed.Load():
		return a.denials.Tolerate(err)
	}
	return err
}

// Call is Do for an answer that is read whole. decode, unless nil, gets its body.
func (a *API) Call(ctx context.Context, r Request, decode func(body []byte) error) (http.Header, error) {
	response, err := a.Do(ctx, r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, remote.BrokeOff(ctx, err)
	}
	if decode != nil {
		if err := decode(body); err != nil {
			return nil, remote.Fail(nil, "%s gave an answer that makes no sense here: %v", r.URL.Host, err)
		}
	}
	return response.Header, nil
}
