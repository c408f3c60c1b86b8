package s3

import (
	"errors"
	"fmt"
	"strings"

	"github.com/streamer/streamer/internal/base/option"
)

const scheme = "s3://"

// A location is a key, or a prefix of keys, in a bucket.
type location struct{ bucket, key string }

func (l location) String() string { return strings.TrimSuffix(scheme+l.bucket+"/"+l.key, "/") }

// folder returns the prefix of the keys below l.
func (l location) folder() location {
	if l.key != "" && !strings.HasSuffix(l.key, "/") {
		l.key += "/"
	}
	return l
}

// plus returns l with more appended to its key.
func (l location) plus(more string) location { return location{l.bucket, l.key + more} }

// isDirectoryBucket reports whether the bucket is one of S3 Express, or an access point to one.
func (l location) isDirectoryBucket() bool {
	return strings.HasSuffix(l.bucket, "--x-s3") || strings.HasSuffix(l.bucket, "--xa-s3")
}

// listable returns the prefix with which to list the keys or uploads that start with l.
// A directory bucket accepts only whole folders, so the caller must filter the result.
func (l location) listable() *string {
	if l.isDirectoryBucket() {
		l.key = l.key[:strings.LastIndex(l.key, "/")+1]
	}
	return &l.key
}

// IsURL reports whether a path starts with s3://, s3a:// or s3n://.
func IsURL(path string) bool {
	_, ok := cutScheme(path)
	return ok
}

func cutScheme(url string) (rest string, ok bool) {
	name, rest, found := strings.Cut(url, "://")
	name = strings.ToLower(name)
	return rest, found && (name == "s3" || name == "s3a" || name == "s3n")
}

var errCredentials = option.Error("an S3 URL is s3://BUCKET/KEY, with no credentials, host or port: " +
	"set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and name a server with --s3-endpoint")

var errARN = errors.New("an S3 URL is s3://BUCKET/KEY, and cannot hold an ARN: in place of an access point's ARN " +
	"write its alias, which ends in -s3alias and which `aws s3control get-access-point` shows")

// Validate checks the form of the S3 URLs in a path or a comma list of paths, and
// ignores other paths. Its error never repeats credentials.
func Validate(paths string) error {
	for path := range strings.SplitSeq(paths, ",") {
		path = strings.TrimSpace(path)
		if IsURL(path) {
			if _, err := locate(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// locate splits a URL. Its key is taken as it is, without unescaping or cleaning.
func locate(url string) (location, error) {
	rest, ok := cutScheme(url)
	bucket, key, _ := strings.Cut(rest, "/")
	switch {
	case strings.HasPrefix(bucket, "arn:aws") && !strings.Contains(bucket, "@"):
		return location{}, errARN
	case strings.ContainsAny(bucket, ":@"):
		return location{}, errCredentials
	case !ok || bucket == "":
		return location{}, errors.New("an S3 URL is s3://BUCKET/KEY")
	case strings.ContainsAny(bucket, "*?[{"):
		return location{}, fmt.Errorf("%s%s: a bucket's name cannot be a glob; list the buckets, with commas between them", scheme, bucket)
	}
	return location{bucket, key}, nil
}
