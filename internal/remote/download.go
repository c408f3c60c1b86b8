package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/streamer/streamer/connectors/filestore"
)

// A Version is the content that an object had when it was listed. As a
// filestore.Content, it makes one request for each read.
type Version struct {
	// Context covers the reads.
	Context context.Context
	Size    int64
	Tag     string
	// Get asks for the version, with a Range header unless that is empty.
	Get func(byteRange string) (Answer, error)
}

// An Answer is a server's successful answer to a Get.
type Answer struct {
	Body io.ReadCloser
	// Tag and ContentRange are empty, and Length is -1, if the server does not give them.
	Tag, ContentRange string
	Length            int64
}

// get returns the bytes in [offset, end). It checks the answer, since some servers ignore conditions.
func (v *Version) get(offset, end int64) (io.ReadCloser, error) {
	var byteRange, wantRange string
	if end-offset < v.Size {
		byteRange, wantRange = fmt.Sprintf("bytes=%d-%d", offset, end-1), fmt.Sprintf("bytes %d-%d/%d", offset, end-1, v.Size)
	}
	answer, err := v.Get(byteRange)
	switch {
	case errors.Is(err, fs.ErrPermission): // that says nothing about the content, so the object is tried again later
		return nil, Fail(filestore.ErrInaccessible, "%v", err)
	case err != nil:
		return nil, err
	case answer.Tag != "" && v.Tag != "" && answer.Tag != v.Tag:
		err = filestore.ErrChanged
	case wantRange != "" && answer.ContentRange == "":
		err = errors.New("the server does not serve ranges")
	case wantRange != "" && answer.ContentRange != wantRange, answer.Length >= 0 && answer.Length != end-offset:
		err = filestore.ErrChanged
	default:
		return answer.Body, nil
	}
	_ = answer.Body.Close()
	return nil, err
}

// Close has nothing to do.
func (*Version) Close() error { return nil }

// ReadAt implements io.ReaderAt.
func (v *Version) ReadAt(p []byte, offset int64) (int, error) {
	d := download{Version: v, end: min(offset+int64(len(p)), v.Size)}
	defer d.Close()
	return d.ReadAt(p, offset)
}

// Stream returns the content as a filestore.Streamer does.
func (v *Version) Stream() filestore.Content { return &download{Version: v, end: v.Size} }

// A download reads a version up to end, in as few requests as it can.
type download struct {
	*Version
	end  int64
	body io.ReadCloser // nil between requests
	next int64         // the offset of the body's next byte
}

// ReadAt goes on with the open request if offset is where the last read ended.
func (d *download) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset >= d.Size {
		return 0, io.EOF
	}
	if len(p) == 0 {
		return 0, nil
	}
	if d.body == nil || offset != d.next {
		_ = d.Close()
		d.body, err = d.get(offset, d.end)
		if err != nil {
			return 0, err
		}
	}
	n, err = io.ReadFull(d.body, p[:min(int64(len(p)), d.end-offset)])
	d.next = offset + int64(n)
	switch {
	case err != nil:
		_ = d.Close()
		return n, BrokeOff(d.Context, err)
	case n < len(p):
		return n, io.EOF
	}
	return n, nil
}

func (d *download) Close() (err error) {
	if d.body != nil {
		err, d.body = d.body.Close(), nil
	}
	return err
}

// BrokeOff returns the error for an answer that could not be read to its end.
func BrokeOff(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return Fail(filestore.ErrUnavailable, "the download broke off: %v", cause)
}
