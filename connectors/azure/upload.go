package azure

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/remote"
)

// An upload is a blob's uncommitted blocks, whose ids start with the upload's. Azure
// frees those when the blob is written, or after a week.

func (s *service) BeginUpload(_ context.Context, path string, _ map[string]string) (string, error) {
	return rand.Text(), s.Validate(remote.Split(path))
}

func (s *service) UploadChunk(ctx context.Context, upload filestore.Upload, index int, body filestore.Body) (string, error) {
	block := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%s-%06d", upload.ID, index)) // all must have one length
	_, err := s.call(ctx, operation{method: http.MethodPut, at: remote.Split(upload.Path), query: url.Values{"comp": {"block"}, "blockid": {block}}, body: body})
	return block, err
}

// A blockList names the blocks that make up a blob.
type blockList struct {
	XMLName xml.Name `xml:"BlockList"`
	Latest  []string
}

func (s *service) CompleteUpload(ctx context.Context, upload filestore.Upload, blocks []string, options filestore.PutOptions) error {
	list, _ := xml.Marshal(blockList{Latest: blocks})
	_, err := s.call(ctx, operation{
		method: http.MethodPut, at: remote.Split(upload.Path), query: url.Values{"comp": {"blocklist"}},
		header: headerFor(options), body: filestore.BodyOf(append([]byte(xml.Header), list...)),
	})
	return err
}

func (*service) AbortUpload(context.Context, filestore.Upload) error { return nil }

func (*service) ListUploads(context.Context, string) ([]filestore.Upload, error) { return nil, nil }
