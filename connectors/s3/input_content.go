package s3

import (
	"context"
	"fmt"
	"io"

	"github.com/streamer/streamer/connectors/filestore"
)

// Open makes no request: the listing has said all that a read needs.
func (b buckets) Open(ctx context.Context, info filestore.Info) (filestore.Content, error) {
	return b.version(ctx, info)
}

// Stream implements volume.Streamer.
func (b buckets) Stream(ctx context.Context, info filestore.Info) (filestore.Content, error) {
	v, err := b.version(ctx, info)
	return &download{version: v, end: info.Size}, err
}

func (b buckets) version(ctx context.Context, info filestore.Info) (*version, error) {
	s, at, err := b.client.at(info.Path)
	return &version{ctx: ctx, session: s, at: at, size: info.Size, tag: info.Tag}, err
}

// A version is the content that an object had when it was listed.
type version struct {
	*session
	ctx  context.Context
	at   location
	size int64
	tag  string
}

func (*version) Close() error { return nil }

func (v *version) ReadAt(p []byte, offset int64) (int, error) {
	d := download{version: v, end: min(offset+int64(len(p)), v.size)}
	defer d.Close()
	return d.ReadAt(p, offset)
}

// request asks for the bytes in [offset, end). It checks the answer too, since some
// servers ignore conditions.
func (v *version) request(offset, end int64) (io.ReadCloser, error) {
	var byteRange, wantRange string
	if end-offset < v.size {
		byteRange, wantRange = fmt.Sprintf("bytes=%d-%d", offset, end-1), fmt.Sprintf("bytes %d-%d/%d", offset, end-1, v.size)
	}
	answer, err := v.get(v.ctx, v.at, v.tag, byteRange)
	if err != nil {
		return nil, err
	}
	gotTag, gotRange := answer.Header.Get("Etag"), answer.Header.Get("Content-Range")
	switch {
	case gotTag != "" && v.tag != "" && tagOf(&gotTag) != v.tag:
		err = filestore.ErrChanged
	case wantRange != "" && gotRange == "":
		err = fail(nil, "the server does not serve ranges")
	case wantRange != "" && gotRange != wantRange, answer.ContentLength >= 0 && answer.ContentLength != end-offset:
		err = filestore.ErrChanged
	default:
		return answer.Body, nil
	}
	_ = answer.Body.Close()
	return nil, err
}

// A download reads a version up to end, in as few requests as it can.
type download struct {
	*version
	end  int64
	body io.ReadCloser // nil between requests
	next int64         // the offset of the body's next byte
}

// ReadAt goes on from where a connection was cut.
func (d *download) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset != d.next {
		_ = d.Close()
		d.next = offset
	}
	wanted := p[:max(0, min(int64(len(p)), d.end-offset))]
	for n < len(wanted) && err == nil {
		err = d.try(d.ctx, func() error {
			got, err := d.read(wanted[n:])
			if n += got; got > 0 {
				return nil
			}
			return err
		})
	}
	if err == nil && n < len(p) {
		return n, io.EOF
	}
	return n, about(d.at, err)
}

func (d *download) read(p []byte) (n int, err error) {
	if d.body == nil {
		if d.body, err = d.request(d.next, d.end); err != nil {
			return 0, err
		}
	}
	n, err = io.ReadFull(d.body, p)
	if d.next += int64(n); err != nil {
		_ = d.Close()
		err = brokeOff(err)
	}
	return n, err
}

func (d *download) Close() (err error) {
	if d.body != nil {
		err, d.body = d.body.Close(), nil
	}
	return err
}

func brokeOff(cause error) error {
	return fail(filestore.ErrUnavailable, "the download broke off: %v", cause)
}
