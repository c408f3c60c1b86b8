package gcs

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/remote"
	"github.com/streamer/streamer/internal/remote/bucket"
)

// A service implements bucket.Service with Cloud Storage's JSON API. A tag is a generation.
type service struct {
	api     *bucket.API
	session func() (*session, error)
}

// A resource is how the API describes an object.
type resource struct {
	Name            string            `json:"name,omitempty"`
	Size            int64             `json:"size,string,omitempty"`
	Generation      string            `json:"generation,omitempty"`
	Created         time.Time         `json:"timeCreated,omitzero"`
	Metadata        map[string]string `json:"metadata,omitempty"`
	ContentType     string            `json:"contentType,omitempty"`
	ContentEncoding string            `json:"contentEncoding,omitempty"`
}

// info takes the generation's time, since an object's own changes with its metadata.
func (r resource) info() filestore.Info {
	return filestore.Info{Path: r.Name, Size: r.Size, Modified: r.Created, Tag: r.Generation}
}

func (*service) Validate(at remote.URL) error {
	if at.Host == "" || strings.ContainsAny(at.Host, ":@?#% ") {
		return errors.New("a Cloud Storage URL is gs://BUCKET/KEY, with no credentials, host or port")
	}
	return nil
}

func objectsIn(at remote.URL) string { return "/b/" + at.Host + "/o" }
func objectAt(at remote.URL) string  { return objectsIn(at) + "/" + url.PathEscape(at.Path) }

// request returns a request for an escaped path. It leaves out the parameters that are empty.
func (s *service) request(method, path string, parameters map[string]string) (bucket.Request, error) {
	session, err := s.session()
	if err != nil {
		return bucket.Request{}, err
	}
	query := url.Values{}
	for name, value := range parameters {
		if value != "" {
			query.Set(name, value)
		}
	}
	target, err := url.Parse(session.endpoint.Scheme + "://" + session.endpoint.Host + path + "?" + query.Encode())
	return bucket.Request{Method: method, URL: target, Header: http.Header{}, Authorize: session.authorize}, err
}

// call sends body, unless it is nil, and returns the answer.
func call[Answer any](ctx context.Context, s *service, method, path string, parameters map[string]string, body *resource) (answer Answer, err error) {
	request, err := s.request(method, "/storage/v1"+path, parameters)
	if err != nil {
		return answer, err
	}
	if body != nil {
		encoded, _ := json.Marshal(body)
		request.Body = filestore.BodyOf(encoded)
		request.Header.Set("Content-Type", "application/json")
	}
	_, err = s.api.Call(ctx, request, func(body []byte) error { return json.Unmarshal(body, &answer) })
	return answer, err
}

func (s *service) Head(ctx context.Context, at remote.URL) (bucket.Object, error) {
	object, err := call[resource](ctx, s, http.MethodGet, objectAt(at), nil, nil)
	return bucket.Object{Info: object.info(), Metadata: object.Metadata}, err
}

type listing struct {
	Items         []resource
	NextPageToken string
}

func (s *service) ListPage(ctx context.Context, prefix remote.URL, after, page string) (objects []filestore.Info, next string, err error) {
	answer, err := call[listing](ctx, s, http.MethodGet, objectsIn(prefix), map[string]string{
		"prefix": prefix.Path, "startOffset": after, "pageToken": page,
		"fields": "nextPageToken,items(name,size,generation,timeCreated)", "prettyPrint": "false",
	}, nil)
	for _, item := range answer.Items {
		if item.Name != after {
			objects = append(objects, item.info())
		}
	}
	return objects, answer.NextPageToken, explainMissing(err)
}

// explainMissing is for a request that needs no object to exist, so "not found" means the bucket.
func explainMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("the bucket does not exist: check its name, or create it")
	}
	return err
}

func (s *service) Get(ctx context.Context, at remote.URL, tag string, header http.Header) (*http.Response, string, error) {
	request, err := s.request(http.MethodGet, "/download/storage/v1"+objectAt(at), map[string]string{"alt": "media", "ifGenerationMatch": tag})
	if err != nil {
		return nil, "", err
	}
	request.Header = header
	header.Set("Accept-Encoding", "gzip") // or the server would unpack a compressed object, and ignore ranges
	response, err := s.api.Do(ctx, request)
	if err != nil {
		return nil, "", err
	}
	return response, response.Header.Get("X-Goog-Generation"), nil
}

// condition returns ifGenerationMatch for a value of filestore.PutOptions.Replaces.
func condition(replaces string) string {
	if replaces == filestore.AnyTag {
		return ""
	}
	return cmp.Or(replaces, "0")
}

// Put sends the description and the content as the two parts of one request.
func (s *service) Put(ctx context.Context, at remote.URL, body filestore.Body, options filestore.PutOptions) error {
	request, err := s.request(http.MethodPost, "/upload/storage/v1"+objectsIn(at),
		map[string]string{"uploadType": "multipart", "ifGenerationMatch": condition(options.Replaces)})
	if err != nil {
		return err
	}
	description, _ := json.Marshal(resource{Name: at.Path, Metadata: options.Metadata})
	boundary := rand.Text()
	head := fmt.Sprintf("--%[1]s\r\nContent-Type: application/json\r\n\r\n%[2]s\r\n--%[1]s\r\nContent-Type: application/octet-stream\r\n\r\n", boundary, description)
	tail := "\r\n--" + boundary + "--\r\n"
	request.Header.Set("Content-Type", "multipart/related; boundary="+boundary)
	request.Body = filestore.Body{Size: int64(len(head)+len(tail)) + body.Size, Open: func() io.ReadCloser {
		content := body.Open()
		return struct {
			io.Reader
			io.Closer
		}{io.MultiReader(strings.NewReader(head), content, strings.NewReader(tail)), content}
	}}
	_, err = s.api.Call(ctx, request, nil)
	return explainMissing(err)
}

func (s *service) Delete(ctx context.Context, at remote.URL, tag string) error {
	request, err := s.request(http.MethodDelete, "/storage/v1"+objectAt(at), map[string]string{"ifGenerationMatch": tag})
	if err == nil {
		_, err = s.api.Call(ctx, request, nil)
	}
	return err
}

type rewriteProgress struct {
	Done         bool
	RewriteToken string
}

// Copy takes several requests if the object is large and changes its location or class.
func (s *service) Copy(ctx context.Context, from remote.URL, tag string, to remote.URL, options filestore.PutOptions) error {
	source, err := call[resource](ctx, s, http.MethodGet, objectAt(from), nil, nil)
	if err != nil {
		return err
	}
	target := &resource{Metadata: options.Metadata, ContentType: source.ContentType, ContentEncoding: source.ContentEncoding}
	var progress rewriteProgress
	for err == nil && !progress.Done {
		progress, err = call[rewriteProgress](ctx, s, http.MethodPost, objectAt(from)+"/rewriteTo"+objectAt(to), map[string]string{
			"ifSourceGenerationMatch": tag, "ifGenerationMatch": condition(options.Replaces), "rewriteToken": progress.RewriteToken,
			"maxBytesRewrittenPerCall": fmt.Sprint(256 << 20), // so that each is answered in time
		}, target)
	}
	return explainMissing(err)
}

func (s *service) refusal(response *http.Response, body []byte) error {
	var answer struct{ Error struct{ Message string } }
	if json.Unmarshal(body, &answer) != nil && len(body) < 1000 {
		answer.Error.Message = string(body) // a download is refused in plain text
	}
	words := cmp.Or(answer.Error.Message, response.Status)
	session, _ := s.session()
	switch status := response.StatusCode; {
	case session.tokens == nil && (status == http.StatusUnauthorized || status == http.StatusForbidden):
		return remote.Fail(fs.ErrPermission, "access is denied without credentials: set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`")
	case status == http.StatusUnauthorized:
		return remote.Fail(bucket.ErrCredentials, "the credentials were refused: check GOOGLE_APPLICATION_CREDENTIALS")
	case status == http.StatusForbidden:
		return remote.Fail(fs.ErrPermission, "access is denied: %q", words)
	case status == http.StatusNotFound:
		return remote.Fail(fs.ErrNotExist, "there is no such object")
	case status == http.StatusPreconditionFailed, status == http.StatusRequestedRangeNotSatisfiable:
		return filestore.ErrChanged
	case status == http.StatusConflict, status == http.StatusGone: // two writes have met, or a copy has expired
		return remote.Fail(filestore.ErrUnavailable, "%q", words)
	}
	return remote.Fail(nil, "the request was refused: %q", words)
}
