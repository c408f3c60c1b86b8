package s3

import (
	"context"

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
	return &remote.Version{Context: ctx, Size: info.Size, Tag: info.Tag, Get: func(byteRange string) (remote.Answer, error) {
		answer, err := s.getObject(ctx, get{at: at, tag: info.Tag, byteRange: byteRange})
		return answer, s.bucket(at.bucket).denials.Tolerate(err)
	}}, err
}
