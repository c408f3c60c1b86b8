package azure

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/oauth2"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/remote"
	"github.com/streamer/streamer/internal/remote/bucket"
)

// metadataPrefix starts the headers of metadata. Their names have underscores for hyphens.
const metadataPrefix = "X-Ms-Meta-"

// A service implements bucket.Service and filestore.Uploads with the Blob service's REST API.
type service struct {
	api        *bucket.API
	configured func() (account, error)
	tokens     oauth2.TokenSource
}

// An operation is a request about a blob, or about a container if its URL has no path.
type operation struct {
	method string
	at     remote.URL
	query  url.Values
	header http.Header
	body   filestore.Body
	// decode, if set, gets the answer's body.
	decode func([]byte) error
}

func (s *service) request(o operation) (bucket.Request, error) {
	account, target, err := s.locate(o.at)
	if err != nil {
		return bucket.Request{}, err
	}
	target.RawQuery = strings.ReplaceAll(o.query.Encode(), "+", "%20")
	authorize := func(request *http.Request) error { return s.authorize(account, request) }
	return bucket.Request{Method: o.method, URL: target, Header: o.header, Body: o.body, Authorize: authorize}, nil
}

func (s *service) call(ctx context.Context, o operation) (http.Header, error) {
	request, err := s.request(o)
	if err != nil {
		return nil, err
	}
	return s.api.Call(ctx, request, o.decode)
}

func describe(size, modified, etag string) filestore.Info {
	info := filestore.Info{Tag: tagOf(etag)}
	info.Size, _ = strconv.ParseInt(size, 10, 64)
	info.Modified, _ = http.ParseTime(modified)
	return info
}

// tagOf returns an ETag without its quotes, which a listing leaves out.
func tagOf(etag string) string { return strings.Trim(etag, `"`) }
func etagOf(tag string) string { return `"` + tag + `"` }

func (s *service) Head(ctx context.Context, at remote.URL) (object bucket.Object, _ error) {
	header, err := s.call(ctx, operation{method: http.MethodHead, at: at})
	if err != nil {
		return object, err
	}
	if strings.EqualFold(header.Get(metadataPrefix+"hdi_isfolder"), "true") { // a folder of Data Lake Storage or Hadoop
		return object, fs.ErrNotExist
	}
	object.Info = describe(header.Get("Content-Length"), header.Get("Last-Modified"), header.Get("Etag"))
	object.Incomplete, object.Metadata = cmp.Or(header.Get("X-Ms-Copy-Status"), "success") != "success", map[string]string{}
	for name := range header {
		if field, ok := strings.CutPrefix(name, metadataPrefix); ok {
			object.Metadata[strings.ReplaceAll(strings.ToLower(field), "_", "-")] = header.Get(name)
		}
	}
	return object, nil
}

type listing struct {
	XMLName xml.Name `xml:"EnumerationResults"`
	Blobs   []struct {
		Name struct {
			Text    string `xml:",chardata"`
			Encoded bool   `xml:",attr"`
		}
		Size     string `xml:"Properties>Content-Length"`
		Modified string `xml:"Properties>Last-Modified"`
		ETag     string `xml:"Properties>Etag"`
		IsFolder string `xml:"Metadata>hdi_isfolder"`
		// Programs in Go have written it with a capital.
		IsFolderToo string `xml:"Metadata>Hdi_isfolder"`
		Type        string `xml:"Properties>ResourceType"`
	} `xml:"Blobs>Blob"`
	NextMarker string
}

func (s *service) ListPage(ctx context.Context, prefix remote.URL, _, page string) (objects []filestore.Info, next string, err error) {
	query := url.Values{"restype": {"container"}, "comp": {"list"}, "include": {"metadata"}}
	if prefix.Path != "" {
		query.Set("prefix", prefix.Path)
	}
	if page != "" {
		query.Set("marker", page)
	}
	var answer listing
	prefix.Path = ""
	_, err = s.call(ctx, operation{method: http.MethodGet, at: prefix, query: query, decode: func(body []byte) error { return xml.Unmarshal(body, &answer) }})
	for _, blob := range answer.Blobs {
		info := describe(blob.Size, blob.Modified, blob.ETag)
		info.Path = blob.Name.Text
		if plain, err := url.PathUnescape(info.Path); blob.Name.Encoded && err == nil {
			info.Path = plain
		}
		if strings.EqualFold(cmp.Or(blob.IsFolder, blob.IsFolderToo), "true") || blob.Type == "directory" {
			info.Kind = filestore.Folder
		}
		objects = append(objects, info)
	}
	return objects, answer.NextMarker, err
}

func (s *service) Get(ctx context.Context, at remote.URL, tag string, header http.Header) (*http.Response, string, error) {
	header.Set("If-Match", etagOf(tag))
	request, err := s.request(operation{method: http.MethodGet, at: at, header: header})
	if err != nil {
		return nil, "", err
	}
	response, err := s.api.Do(ctx, request)
	if err != nil {
		return nil, "", err
	}
	return response, tagOf(response.Header.Get("Etag")), nil
}

func headerFor(options filestore.PutOptions) http.Header {
	header := http.Header{}
	for name, value := range options.Metadata {
		header.Set(metadataPrefix+strings.ReplaceAll(name, "-", "_"), value)
	}
	switch options.Replaces {
	case "":
		header.Set("If-None-Match", "*")
	case filestore.AnyTag:
	default:
		header.Set("If-Match", etagOf(options.Replaces))
	}
	return header
}

func (s *service) Put(ctx context.Context, at remote.URL, body filestore.Body, options filestore.PutOptions) error {
	header := headerFor(options)
	header.Set("X-Ms-Blob-Type", "BlockBlob")
	_, err := s.call(ctx, operation{method: http.MethodPut, at: at, header: header, body: body})
	return err
}

func (s *service) Delete(ctx context.Context, at remote.URL, tag string) error {
	header := headerFor(filestore.PutOptions{Replaces: cmp.Or(tag, filestore.AnyTag)})
	_, err := s.call(ctx, operation{method: http.MethodDelete, at: at, header: header})
	return err
}

func (s *service) Copy(ctx context.Context, from remote.URL, tag string, to remote.URL, options filestore.PutOptions) error {
	account, source, err := s.locate(from)
	if err != nil {
		return err
	}
	if other, _, _ := s.locate(to); other.name != account.name {
		return errors.New("a blob cannot be moved to another account: name a folder in " + account.name)
	}
	source.RawQuery = account.signature
	header := headerFor(options)
	header.Set("X-Ms-Copy-Source", source.String())
	header.Set("X-Ms-Source-If-Match", etagOf(tag))
	answer, err := s.call(ctx, operation{method: http.MethodPut, at: to, header: header})
	if err == nil && answer.Get("X-Ms-Copy-Status") != "success" {
		return errCopying
	}
	return err
}

var errCopying = remote.Fail(filestore.ErrUnavailable, "the server is still copying a blob")

// refusal goes by the error's code, and leaves out the server's words, which may quote a signature.
func refusal(response *http.Response, _ []byte) error {
	switch code, status := response.Header.Get("X-Ms-Error-Code"), response.StatusCode; {
	case code == "ContainerNotFound":
		return errors.New("the container does not exist: check its name, or create it")
	case code == "BlobArchived", code == "BlobBeingRehydrated":
		return remote.Fail(filestore.ErrInaccessible, "it is archived: rehydrate it with `az storage blob set-tier`")
	case code == "InvalidBlockList":
		return filestore.ErrUploadLost
	case code == "PendingCopyOperation":
		return errCopying
	case code == "BlobAlreadyExists", code == "PathAlreadyExists", strings.HasSuffix(code, "ConditionNotMet"), code == "InvalidRange":
		return filestore.ErrChanged
	case code == "AuthenticationFailed", status == http.StatusUnauthorized:
		return remote.Fail(bucket.ErrCredentials, "the credentials were refused (%s): check the account's name, its key or signature, and this machine's clock", code)
	case status == http.StatusForbidden:
		return remote.Fail(fs.ErrPermission, "access is denied (%s): check the credentials, their role or permissions, and the account's firewall", code)
	case status == http.StatusNotFound:
		return remote.Fail(fs.ErrNotExist, "there is no such blob")
	default:
		return remote.Fail(nil, "the request was refused (%s)", cmp.Or(code, response.Status))
	}
}
