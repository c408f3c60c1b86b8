// Package s3test gives tests an S3 server on a loopback port: a fake that can be
// made to fail, or a real one if it is installed.
package s3test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// The credentials that every server accepts.
const (
	accessKey = "test-access-key"
	secretKey = "test-secret-key"
	Region    = "us-east-1"
)

// A Server is a running S3 server. Its methods take whole s3:// URLs.
type Server struct {
	Endpoint string
	// API is a client of the server that meets none of the injected faults.
	API *s3.Client

	t       testing.TB
	buckets atomic.Int64 // how many have been made
}

func newServer(t testing.TB, endpoint, direct string) *Server {
	return &Server{Endpoint: endpoint, t: t, API: s3.New(s3.Options{
		BaseEndpoint: &direct, Region: Region, UsePathStyle: true,
		DisableS3ExpressSessionAuth: aws.Bool(true),
		Credentials:                 credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
		RequestChecksumCalculation:  aws.RequestChecksumCalculationWhenRequired,
		ResponseChecksumValidation:  aws.ResponseChecksumValidationWhenRequired,
	})}
}

// Env returns the variables that point the AWS SDK at this server and nowhere else.
func (s *Server) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + s.Endpoint, "AWS_ENDPOINT_URL_S3=" + s.Endpoint, "AWS_REGION=" + Region,
		"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey, "AWS_SESSION_TOKEN=",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_PROFILE=", "AWS_WEB_IDENTITY_TOKEN_FILE=", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=",
		"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false",
	}
}

// Setenv puts Env into the environment of a test that is not parallel.
func (s *Server) Setenv() {
	for _, variable := range s.Env() {
		name, value, _ := strings.Cut(variable, "=")
		s.t.Setenv(name, value)
	}
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Split returns the bucket and the key of a URL.
func Split(url string) (bucket, key *string) {
	b, k, _ := strings.Cut(strings.TrimPrefix(url, "s3://"), "/")
	return &b, &k
}

// Bucket makes a bucket, and returns its URL with no slash at the end.
func (s *Server) Bucket() string {
	s.t.Helper()
	name := fmt.Sprint("bucket-", s.buckets.Add(1))
	_, err := s.API.CreateBucket(context.Background(), &s3.CreateBucketInput{Bucket: &name})
	s.must(err)
	return "s3://" + name
}

// Put writes an object.
func (s *Server) Put(url, content string) {
	s.t.Helper()
	bucket, key := Split(url)
	_, err := s.API.PutObject(context.Background(), &s3.PutObjectInput{Bucket: bucket, Key: key, Body: strings.NewReader(content)})
	s.must(err)
}

// Get returns an object's content.
func (s *Server) Get(url string) string {
	s.t.Helper()
	bucket, key := Split(url)
	object, err := s.API.GetObject(context.Background(), &s3.GetObjectInput{Bucket: bucket, Key: key})
	s.must(err)
	defer object.Body.Close()
	content, err := io.ReadAll(object.Body)
	s.must(err)
	return string(content)
}

// Delete removes an object.
func (s *Server) Delete(url string) {
	s.t.Helper()
	bucket, key := Split(url)
	_, err := s.API.DeleteObject(context.Background(), &s3.DeleteObjectInput{Bucket: bucket, Key: key})
	s.must(err)
}

// Keys returns the keys that start with a prefix, in order and without the prefix.
func (s *Server) Keys(prefix string) (keys []string) {
	s.t.Helper()
	bucket, start := Split(prefix)
	for pages := s3.NewListObjectsV2Paginator(s.API, &s3.ListObjectsV2Input{Bucket: bucket, Prefix: start}); pages.HasMorePages(); {
		page, err := pages.NextPage(context.Background())
		s.must(err)
		for _, object := range page.Contents {
			keys = append(keys, strings.TrimPrefix(*object.Key, *start))
		}
	}
	slices.Sort(keys)
	return keys
}

// Parts returns the Keys below a prefix that are those of an output's parts.
func (s *Server) Parts(prefix string) []string {
	s.t.Helper()
	return slices.DeleteFunc(s.Keys(prefix), func(key string) bool { return !strings.HasPrefix(path.Base(key), "part-") })
}

// Lines returns the lines of all Parts, whether or not a manifest lists them.
func (s *Server) Lines(prefix string) (lines []string) {
	s.t.Helper()
	for _, key := range s.Parts(prefix) {
		for line := range strings.Lines(s.Get(prefix + key)) {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
		}
	}
	return lines
}

// Uploads returns the keys of the unfinished uploads in the bucket of a URL.
func (s *Server) Uploads(url string) (keys []string) {
	s.t.Helper()
	bucket, _ := Split(url)
	page, err := s.API.ListMultipartUploads(context.Background(), &s3.ListMultipartUploadsInput{Bucket: bucket})
	if err != nil && strings.Contains(err.Error(), "NoSuchUpload") { // how the fake says that there are none
		return nil
	}
	s.must(err)
	for _, upload := range page.Uploads {
		keys = append(keys, *upload.Key)
	}
	return keys
}
