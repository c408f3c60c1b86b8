package s3

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/streamer/streamer/internal/base/disk"
)

// A listing is a request for the keys that start with a prefix.
type listing struct {
	prefix   location
	pageSize *int32
	// after, if set, is a key up to which the listing is not wanted.
	after string
	// skip, if set, is asked after each page for a folder whose rest is not wanted.
	skip func() (folder string)
}

// errEnough is what a visitor returns to end a listing early.
var errEnough = errors.New("enough has been listed")

// list visits the keys of every page.
func (s *session) list(ctx context.Context, l listing, visit func(key string, listed *types.Object) error) error {
	input := &s3.ListObjectsV2Input{Bucket: &l.prefix.bucket, Prefix: l.prefix.listable(), EncodingType: types.EncodingTypeUrl, MaxKeys: l.pageSize}
	if l.prefix.isDirectoryBucket() {
		l.after, l.skip = "", nil // it lists in no order
	}
	if l.after != "" {
		input.StartAfter = &l.after
	}
	for {
		page, err := call(ctx, s, l.prefix.bucket, s.api.ListObjectsV2, input)
		if err != nil {
			return err
		}
		if err := visitPage(page, l.prefix.key, visit); err != nil || !aws.ToBool(page.IsTruncated) {
			return disk.Ignore(err, errEnough)
		}
		if aws.ToString(page.NextContinuationToken) == "" {
			return errors.New("the server cut a listing short and gave no way to go on")
		}
		input.ContinuationToken = page.NextContinuationToken
		if l.skip == nil {
			continue
		}
		if folder := l.skip(); folder != "" && folder+string(unicode.MaxRune) > aws.ToString(input.StartAfter) {
			input.ContinuationToken, input.StartAfter = nil, aws.String(folder+string(unicode.MaxRune))
		}
	}
}

func visitPage(page *s3.ListObjectsV2Output, prefix string, visit func(string, *types.Object) error) error {
	for i := range page.Contents {
		key := aws.ToString(page.Contents[i].Key)
		if page.EncodingType == types.EncodingTypeUrl {
			var err error
			key, err = url.QueryUnescape(key)
			if err != nil {
				return fmt.Errorf("the server listed a malformed key: %w", err)
			}
		}
		if strings.HasPrefix(key, prefix) {
			if err := visit(key, &page.Contents[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// firstKey returns the first key that starts with a prefix, or "" if there is none.
func (s *session) firstKey(ctx context.Context, prefix location) (first string, err error) {
	err = s.list(ctx, listing{prefix: prefix, pageSize: aws.Int32(1)}, func(key string, _ *types.Object) error {
		first = key
		return errEnough
	})
	return first, err
}
