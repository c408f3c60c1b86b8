package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"
)

const accessKey, secretKey = "benchmark", "benchmark-secret"

// An objectStore is a MinIO server on loopback. It keeps its objects between runs.
type objectStore struct {
	address string
	server  *exec.Cmd
	client  *s3.Client
}

func (b *bench) startS3() (*objectStore, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	store := &objectStore{address: address, server: exec.Command(b.minio, "server", "--quiet", "--address", address, filepath.Join(b.dir, "minio"))}
	store.server.Env = append(os.Environ(), "MINIO_ROOT_USER="+accessKey, "MINIO_ROOT_PASSWORD="+secretKey, "MINIO_UPDATE=off", "MINIO_BROWSER=off")
	store.client = s3.New(s3.Options{
		BaseEndpoint: aws.String("http://" + address), Region: "us-east-1", UsePathStyle: true,
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	})
	if err := store.server.Start(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		_, err = store.client.ListBuckets(context.Background(), nil)
		if err == nil || time.Now().After(deadline) {
			return store, err
		}
	}
}

func (s *objectStore) stop() {
	if s != nil {
		_ = s.server.Process.Kill()
		_ = s.server.Wait()
	}
}

func (*objectStore) env(address string) []string {
	return []string{
		"AWS_ENDPOINT_URL=http://" + address, "AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey,
		"AWS_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true", "AWS_ALLOW_HTTP=true",
	}
}

// upload copies a folder to a bucket of the same name, and returns its URL there.
func (b *bench) upload(dir string) (_ string, err error) {
	if b.s3 == nil {
		b.s3, err = b.startS3()
		if err != nil {
			return "", err
		}
	}
	ctx, client, bucket, complete := context.Background(), b.s3.client, aws.String(filepath.Base(dir)), aws.String("complete")
	url := "s3://" + *bucket + "/in"
	if _, err := client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: bucket, Key: complete}); err == nil {
		return url, nil
	}
	_, _ = client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: bucket}) // it may exist already; any other fault makes the uploads fail
	entries, err := os.ReadDir(dir)
	var group errgroup.Group
	group.SetLimit(4)
	for _, entry := range entries {
		group.Go(func() error {
			file, err := os.Open(filepath.Join(dir, entry.Name()))
			if err != nil {
				return err
			}
			defer file.Close()
			_, err = client.PutObject(ctx, &s3.PutObjectInput{Bucket: bucket, Key: aws.String("in/" + entry.Name()), Body: file})
			return err
		})
	}
	if err = errors.Join(err, group.Wait()); err == nil {
		_, err = client.PutObject(ctx, &s3.PutObjectInput{Bucket: bucket, Key: complete})
	}
	return url, err
}

// delayed starts a proxy for the server that delays each request.
func (s *objectStore) delayed(delay time.Duration) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	forward := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", s.address)
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(client, server) }()
		for request := make([]byte, 64<<10); err == nil; {
			var size int
			size, err = client.Read(request)
			time.Sleep(delay)
			_, _ = server.Write(request[:size])
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go forward(client)
		}
	}()
	return listener, nil
}

const requestDelay = 30 * time.Millisecond

// slowS3 runs the filter job on a bucket that answers as slowly as a remote one.
func (b *bench) slowS3() (string, error) {
	var timings [2]timing
	for i, data := range []string{"orders-objects", "orders"} {
		t, err := b.newTrial(filter.withoutSpark("", data, 0).with(onS3))
		if err != nil {
			return "", err
		}
		proxy, err := b.s3.delayed(requestDelay)
		if err != nil {
			return "", err
		}
		t.env = b.s3.env(proxy.Addr().String())
		timings[i], err = b.replay(t)
		if err = errors.Join(err, proxy.Close()); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%.0f objects a second; %.0f MiB a second, in %d MiB of memory",
		float64(datasets["orders-objects"].files)/timings[0].median(), float64(b.mebibytes)/timings[1].median(), timings[1].PeakKiB>>10), nil
}
