package s3test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/streamer/streamer/internal/testutil/loopback"
)

const startTimeout = 2 * time.Minute

// MinIO starts a MinIO server with extra environment variables, or skips the test.
func MinIO(t testing.TB, env ...string) *Server {
	t.Helper()
	port := loopback.Port(t)
	env = append(env, "MINIO_ROOT_USER="+accessKey, "MINIO_ROOT_PASSWORD="+secretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_CI_CD=on")
	return start(t, port, env, "minio", "server", "--quiet", "--address", "127.0.0.1:"+port, "data")
}

// SeaweedFS starts a SeaweedFS server, or skips the test. Each bucket takes
// volumes of its own, so a test should make few.
func SeaweedFS(t testing.TB) *Server {
	t.Helper()
	return seaweedFS(t, "0")
}

// SeaweedFSCatalog is SeaweedFS that also returns the URL of its Iceberg REST catalog.
func SeaweedFSCatalog(t testing.TB) (_ *Server, catalog string) {
	t.Helper()
	port := loopback.Port(t)
	server := seaweedFS(t, port)
	// The catalog keeps its tables in the table bucket of this name.
	const body = `{"name":"warehouse"}`
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, server.Endpoint+"/buckets", strings.NewReader(body))
	server.must(err)
	request.Header.Set("Content-Type", "application/json")
	server.must(v4.NewSigner().SignHTTP(t.Context(), aws.Credentials{AccessKeyID: accessKey, SecretAccessKey: secretKey},
		request, fmt.Sprintf("%x", sha256.Sum256([]byte(body))), "s3tables", Region, time.Now()))
	response, err := http.DefaultClient.Do(request)
	server.must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("creating a table bucket: %s", response.Status)
	}
	return server, "http://127.0.0.1:" + port
}

func seaweedFS(t testing.TB, catalogPort string) *Server {
	t.Helper()
	args := []string{
		"server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=" + catalogPort,
		"-master.electionTimeout=1s", "-master.volumeSizeLimitMB=512", "-volume.max=500", "-volume.minFreeSpace=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
	}
	ports := map[string]string{}
	for _, service := range []string{"s3", "master", "volume", "filer"} {
		ports[service] = loopback.Port(t)
		args = append(args, "-"+service+".port="+ports[service], "-"+service+".port.grpc="+loopback.Port(t))
	}
	return start(t, ports["s3"], []string{"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey}, "weed", args...)
}

// Moto starts moto's server, which has SQS as well as S3, or skips the test.
func Moto(t testing.TB) *Server {
	t.Helper()
	port := loopback.Port(t)
	return start(t, port, nil, "moto_server", "-H", "127.0.0.1", "-p", port)
}

// start runs a program until the test ends, and returns once it stores objects.
func start(t testing.TB, port string, env []string, program string, args ...string) *Server {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("%s is not on PATH", program)
	}
	dir := t.TempDir()
	log, err := os.Create(filepath.Join(dir, "server.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	command := exec.Command(program, args...)
	command.Dir, command.Stdout, command.Stderr = dir, log, log
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "AWS_EC2_METADATA_DISABLED=true"}, env...)
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	ctx, exited := context.WithCancel(context.Background())
	go func() {
		_ = command.Wait()
		exited()
	}()
	t.Cleanup(func() {
		_ = command.Process.Kill()
		<-ctx.Done()
	})
	server := newServer(t, "http://127.0.0.1:"+port, "http://127.0.0.1:"+port)
	if err := server.awaitReady(ctx); err != nil {
		said, _ := os.ReadFile(log.Name())
		t.Fatalf("%s did not start: %v\n%s", program, err, said)
	}
	return server
}

func (s *Server) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	once := func(o *s3.Options) { o.Retryer = aws.NopRetryer{} }
	for bucket := aws.String("ready"); ; time.Sleep(50 * time.Millisecond) {
		_, _ = s.API.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: bucket}, once)
		_, err := s.API.PutObject(ctx, &s3.PutObjectInput{Bucket: bucket, Key: bucket, Body: strings.NewReader("ready")}, once)
		if err == nil || ctx.Err() != nil {
			return err
		}
	}
}
