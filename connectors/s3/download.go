package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/streamer/streamer/connectors/filestore"
)

// Open makes no request, since the listing has said all that a read needs.
func (st store) Open(ctx context.Context, info filestore.Info) (filestore.Content, error) {
	return st.version(ctx, info)
}

// Stream implements filestore.Streamer.
func (st store) Stream(ctx context.Context, info filestore.Info) (filestore.Content, error) {
	v, err := st.version(ctx, info)
	return &download{version: v, end: info.Size}, err
}

func (st store) version(ctx context.Context, info filestore.Info) (*version, error) {
	s, at, err := st.client.at(info.Path)
	return &version{ctx: ctx, session: s, at: at, size: info.Size, tag: info.Tag}, err
}

// A version is the content that an object had when it was listed.
type version struct {
	session *session
	ctx     context.Context
	at      location
	size    int64
	tag     string
}

func (*version) Close() error { return nil }

func (v *version) ReadAt(p []byte, offset int64) (int, error) {
	d := download{version: v, end: min(offset+int64(len(p)), v.size)}
	defer d.Close()
	return d.ReadAt(p, offset)
}

// get asks for the bytes in [offset, end). It checks the answer too, since some
// servers ignore conditions.
func (v *version) get(offset, end int64) (io.ReadCloser, error) {
	input, wantRange := &s3.GetObjectInput{Bucket: &v.at.bucket, Key: &v.at.key, IfMatch: etagOf(v.tag)}, ""
	if end-offset < v.size {
		input.Range = aws.String(fmt.Sprintf("bytes=%d-%d", offset, end-1))
		wantRange = fmt.Sprintf("bytes %d-%d/%d", offset, end-1, v.size)
	}
	object, err := v.session.getObject(v.ctx, input)
	if err != nil {
		return nil, v.deferDenial(err)
	}
	gotTag, gotRange := tagOf(object.ETag), aws.ToString(object.ContentRange)
	switch {
	case gotTag != "" && v.tag != "" && gotTag != v.tag:
		err = filestore.ErrChanged
	case wantRange != "" && gotRange == "":
		err = errors.New("the server does not serve ranges")
	case wantRange != "" && gotRange != wantRange, object.ContentLength != nil && *object.ContentLength != end-offset:
		err = filestore.ErrChanged
	default:
		return object.Body, nil
	}
	_ = object.Body.Close()
	return nil, err
}

// deferDenial keeps a denial from failing an object for good, since it says nothing about
// the content. A brief one is an outage. After a lasting one the source goes on with other
// objects and comes back to this one.
func (v *version) deferDenial(err error) error {
	err = v.session.bucket(v.at.bucket).denials.excuse(err)
	if errors.Is(err, fs.ErrPermission) {
		return fail(filestore.ErrInaccessible, "%v", err)
	}
	return err
}

// A download reads a version up to end, in as few requests as it can.
type download struct {
	*version
	end  int64
	body io.ReadCloser // nil between requests
	next int64         // the offset of the body's next byte
}

// ReadAt goes on with the open request if offset is where the last read ended.
func (d *download) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset >= d.size {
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
		return n, d.session.classify(d.ctx, brokeOff(err))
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

func brokeOff(cause error) error {
	return fail(filestore.ErrUnavailable, "the download broke off: %v", cause)
}
