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
	"github.com/streamer/streamer/internal/remote"
)

// Open makes no request, since the listing has said all that a read needs.
func (st store) Open(ctx context.Context, info filestore.Info) (filestore.Content, error) {
	return st.version(ctx, info)
}

// Stream implements filestore.Streamer.
func (st store) Stream(ctx context.Context, info filestore.Info) (filestore.Content, error) {
	v, err := st.version(ctx, info)
	return v.Stream(), err
}

func (st store) version(ctx context.Context, info filestore.Info) (*remote.Version, error) {
	s, at, err := st.client.at(info.Path)
	v := &version{ctx: ctx, session: s, at: at, size: info.Size, tag: info.Tag}
	return &remote.Version{Context: ctx, Size: info.Size, Get: v.get}, err
}

// A version makes the requests of a remote.Version.
type version struct {
	session *session
	ctx     context.Context
	at      location
	size    int64
	tag     string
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
	err = v.session.bucket(v.at.bucket).denials.Excuse(err)
	if errors.Is(err, fs.ErrPermission) {
		return fail(filestore.ErrInaccessible, "%v", err)
	}
	return err
}
