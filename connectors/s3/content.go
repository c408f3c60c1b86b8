package s3

import (
	"context"
	"fmt"
	"io"

	"github.com/streamer/streamer/internal/volume"
)

// Open makes no request: the listing has said all that a read needs.
func (b buckets) Open(ctx context.Context, info volume.Info) (volume.Content, error) {
	s, at, err := b.client.at(info.Path)
	if err != nil {
		return nil, err
	}
	return &content{ctx: ctx, session: s, at: at, size: info.Size, tag: info.Tag}, nil
}

// content is one version of an object.
type content struct {
	ctx context.Context
	*session
	at   location
	size int64
	tag  string
}

func (*content) Close() error { return nil }

// ReadAt goes on from where a connection was cut.
func (c *content) ReadAt(p []byte, offset int64) (n int, err error) {
	wanted := p[:max(0, min(int64(len(p)), c.size-offset))]
	for n < len(wanted) && err == nil {
		err = c.try(c.ctx, func() error {
			got, err := c.fetch(wanted[n:], offset+int64(n))
			if n += got; got > 0 {
				return nil
			}
			return err
		})
	}
	if err == nil && n < len(p) {
		return n, io.EOF
	}
	return n, about(c.at, err)
}

// fetch makes one request. It checks the answer too, since some servers ignore conditions.
func (c *content) fetch(p []byte, offset int64) (int, error) {
	var byteRange, wantRange string
	if last := offset + int64(len(p)) - 1; int64(len(p)) < c.size {
		byteRange, wantRange = fmt.Sprintf("bytes=%d-%d", offset, last), fmt.Sprintf("bytes %d-%d/%d", offset, last, c.size)
	}
	answer, err := c.get(c.ctx, c.at, c.tag, byteRange)
	if err != nil {
		return 0, err
	}
	defer answer.Body.Close()
	gotTag, gotRange := answer.Header.Get("Etag"), answer.Header.Get("Content-Range")
	switch {
	case gotTag != "" && c.tag != "" && tagOf(&gotTag) != c.tag:
		return 0, volume.ErrChanged
	case wantRange != "" && gotRange == "":
		return 0, fail(nil, "the server does not serve ranges")
	case wantRange != "" && gotRange != wantRange, answer.ContentLength >= 0 && answer.ContentLength != int64(len(p)):
		return 0, volume.ErrChanged
	}
	n, err := io.ReadFull(answer.Body, p)
	if err != nil && c.ctx.Err() == nil {
		err = fail(volume.ErrUnavailable, "the download broke off: %v", err)
	}
	return n, err
}
