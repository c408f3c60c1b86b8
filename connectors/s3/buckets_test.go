package s3_test

import (
	"encoding/base64"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

// useEveryOperation reads, moves and writes, with small objects and large ones.
func (w *world) useEveryOperation(in, out string) {
	w.Helper()
	w.Put(in+"/in/a", "a")
	got, err := w.read(s3.Input{Paths: []string{in + "/in"}, After: after{MoveTo: out + "/done/"}})
	w.check(err)
	w.equal("read", got, []string{"a"})
	w.equal("moved", w.Keys(out+"/done/"), []string{"a"})
	w.beginUploadIn(out, "out/one.txt")
	w.check(w.write(s3.Output{Path: out + "/out/one.txt"}, large()...))
	w.equal("uploads", w.Uploads(out), nil)
	w.check(w.resume(w.newState(), s3.Output{Path: out + "/out/rolling/"}, []string{"b"}))
	w.reads(out+"/out/", append(numbered(len(large())), "b")...)
}

func (w *world) beginUploadIn(bucketURL, key string) {
	bucket, _ := s3test.Split(bucketURL)
	_, err := w.API.CreateMultipartUpload(w.Context(), &awss3.CreateMultipartUploadInput{Bucket: bucket, Key: &key})
	w.check(err)
}

func TestEachBucketsRegionIsFound(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	other := w.Bucket()
	regions := map[string]string{w.bucket: "eu-west-1", other: "ap-south-1"}
	var redirects atomic.Int64
	w.fake.Inject(func(r s3test.Request) s3test.Fault {
		region := regions["s3://"+r.Bucket]
		if strings.Contains(r.Header.Get("Authorization"), "/"+region+"/s3/") {
			return s3test.Fault{}
		}
		redirects.Add(1)
		return s3test.Fault{Status: 301, Code: "PermanentRedirect", Header: http.Header{"X-Amz-Bucket-Region": {region}}}
	})
	w.useEveryOperation(w.bucket, other)
	if redirects.Load() != 2 {
		t.Errorf("%d requests went to a wrong region, want one for each bucket", redirects.Load())
	}
}

func TestRegionOfMinIOIsFound(t *testing.T) {
	t.Parallel()
	w := newWorld(t, s3test.MinIO(t, "MINIO_SITE_REGION="+s3test.Region))
	w.Put(w.url("a"), "a")
	for _, url := range []string{w.url("a"), w.url("")} { // a HEAD comes first, or a listing
		w.client = w.newClient(s3.Config{Region: "eu-west-1"})
		w.reads(url, "a")
	}
	w.client = w.newClient(s3.Config{Region: "eu-west-1"})
	w.useEveryOperation(w.bucket, w.Bucket())
}

func TestRequesterPays(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	w.fake.Inject(func(r s3test.Request) s3test.Fault {
		if r.Header.Get("X-Amz-Request-Payer") != "requester" || !strings.Contains(r.Header.Get("Authorization"), "x-amz-request-payer") {
			return denied
		}
		return s3test.Fault{}
	})
	_, err := w.read(s3.Input{Paths: []string{w.bucket}})
	w.fails(err, "denied")
	w.client = w.newClient(s3.Config{RequesterPays: true})
	w.useEveryOperation(w.bucket, w.bucket)
}

func TestAcceptEncodingIsNotSigned(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	w.fake.Inject(func(r s3test.Request) s3test.Fault {
		if strings.Contains(r.Header.Get("Authorization"), "accept-encoding") {
			return s3test.Fault{Status: 400, Code: "SignedAcceptEncoding"}
		}
		return s3test.Fault{}
	})
	w.useEveryOperation(w.bucket, w.bucket)
}

func TestNamedEndpointWorksWithFIPSAndDualStackSettings(t *testing.T) {
	w := fakeWorld(t)
	w.Server.Setenv()
	w.client = s3.NewClient(s3.Config{})
	t.Setenv("AWS_USE_FIPS_ENDPOINT", "true")
	t.Setenv("AWS_USE_DUALSTACK_ENDPOINT", "true")
	w.useEveryOperation(w.bucket, w.bucket)
}

func TestDirectoryBucketIsListedOnlyByWholeFolders(t *testing.T) {
	w := fakeWorld(t)
	t.Setenv("AWS_S3_DISABLE_EXPRESS_SESSION_AUTH", "true") // the fake has no CreateSession
	const name = "fast--use1-az4--x-s3"
	_, err := w.API.CreateBucket(t.Context(), &awss3.CreateBucketInput{Bucket: aws.String(name)})
	w.check(err)
	w.fake.Inject(func(r s3test.Request) s3test.Fault {
		if prefix := r.URL.Query().Get("prefix"); prefix != "" && !strings.HasSuffix(prefix, "/") || r.URL.Query().Has("start-after") {
			return s3test.Fault{Status: 400, Code: "InvalidRequest"}
		}
		return s3test.Fault{}
	})
	w.useEveryOperation("s3://"+name, "s3://"+name)
}

func TestAccessPointARNIsAnsweredWithItsAlias(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	const url = "s3://arn:aws:s3:us-east-1:123456789012:accesspoint/orders/in/"
	_, err := w.read(s3.Input{Paths: []string{url}})
	w.fails(err, "write its alias")
	w.fails(w.write(s3.Output{Path: url}), "write its alias")
}

func TestEncryptionOnMinIO(t *testing.T) {
	w := newWorld(t, s3test.MinIO(t, "MINIO_KMS_SECRET_KEY=orders:"+base64.StdEncoding.EncodeToString(make([]byte, 32))))
	expectKMS := func(prefix string, count int) {
		t.Helper()
		keys := w.Keys(prefix)
		if len(keys) != count {
			t.Errorf("%s holds %q, want %d keys", prefix, keys, count)
		}
		for _, rest := range keys {
			bucket, key := s3test.Split(prefix + rest)
			head, err := w.API.HeadObject(t.Context(), &awss3.HeadObjectInput{Bucket: bucket, Key: key})
			w.check(err)
			if head.ServerSideEncryption != types.ServerSideEncryptionAwsKms || !strings.HasSuffix(aws.ToString(head.SSEKMSKeyId), "orders") {
				t.Errorf("%s is encrypted with %q and key %q", *key, head.ServerSideEncryption, aws.ToString(head.SSEKMSKeyId))
			}
		}
	}

	// A move takes the default of its destination, for a copy in one request or in chunks.
	set(t, s3.CopyLimit, 5<<20)
	archive := w.Bucket()
	name, _ := s3test.Split(archive)
	_, err := w.API.PutBucketEncryption(t.Context(), &awss3.PutBucketEncryptionInput{Bucket: name, ServerSideEncryptionConfiguration: &types.ServerSideEncryptionConfiguration{
		Rules: []types.ServerSideEncryptionRule{{ApplyServerSideEncryptionByDefault: &types.ServerSideEncryptionByDefault{
			SSEAlgorithm: types.ServerSideEncryptionAwsKms, KMSMasterKeyID: aws.String("orders"),
		}}},
	}})
	w.check(err)
	for path, content := range map[string]string{"in/a": "a", "in/b": text(large())} {
		bucket, key := s3test.Split(w.url(path))
		_, err = w.API.PutObject(t.Context(), &awss3.PutObjectInput{Bucket: bucket, Key: key, Body: strings.NewReader(content), ServerSideEncryption: types.ServerSideEncryptionAes256})
		w.check(err)
	}
	_, err = w.read(s3.Input{Paths: []string{w.url("in/")}, After: after{MoveTo: archive + "/"}})
	w.check(err)
	expectKMS(archive+"/", 2)

	// Every object of an output takes the key, also the marker and the manifest.
	w.client = w.newClient(s3.Config{KMSKey: "orders"})
	w.check(w.write(s3.Output{Path: w.url("out/whole/")}, "old"))
	w.check(w.write(s3.Output{Path: w.url("out/whole/"), Overwrite: true}, large()...))
	w.check(w.resume(w.newState(), s3.Output{Path: w.url("out/rolling/")}, []string{"a"}))
	expectKMS(w.url("out/"), 4)
	w.reads(w.url("out/whole/"), large()...)
}
