package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/streamer/streamer/internal/testutil/storetest"
)

// storeProbes run the filter job on the servers that .ci/run installs.
var storeProbes = []probe{
	{"CSV filter from HDFS, against Spark", "3×", onStore(hdfsAndSpark, "orders")},
	{"5,000 small files from HDFS, against Spark", "3×", onStore(hdfsAndSpark, "orders-objects")},
	{"CSV filter from SFTP, against `rclone cat`", "", onStore(sftpAndRclone, "orders")},
	{"5,000 small files from SFTP, against `rclone cat`", "", onStore(sftpAndRclone, "orders-objects")},
	{"CSV filter from fake-gcs-server, against `rclone cat`", "", onStore(gcsAndRclone, "orders")},
	{"5,000 small files from fake-gcs-server, against `rclone cat`", "", onStore(gcsAndRclone, "orders-objects")},
	{"CSV filter from Azurite, against `rclone cat`", "", onStore(azureAndRclone, "orders")},
	{"5,000 small files from Azurite, against `rclone cat`", "", onStore(azureAndRclone, "orders-objects")},
}

// A storePeer times another program on the files in a server's URL. local is the same
// job on the local files, and want is the digest of its output.
type storePeer func(b *bench, local trial, want string) (timing, error)

func onStore(start func(storetest.T) (*storetest.Server, storePeer), data string) func(*bench) (string, error) {
	return func(b *bench) (figures string, err error) {
		local, err := b.newTrial(filter.named("", data, 0))
		if err != nil {
			return "", err
		}
		_, want, err := b.replayAndDigest(local)
		if err != nil {
			return "", err
		}
		host := &serverHost{dir: b.dir}
		defer host.end(&err)
		server, peer := start(host)
		if err := eachFile(local.in, func(name string, content []byte) { server.Put(server.URL+"/"+name, string(content)) }); err != nil {
			return "", err
		}
		t := local
		t.in, t.env, t.flags = server.URL, server.Env, slices.Concat(t.flags, server.Args)
		// The peer goes between, so that neither of the two meets a cold server.
		if _, err := b.replay(t); err != nil {
			return "", err
		}
		theirs, err := peer(b, local, want)
		if err != nil {
			return "", err
		}
		ours, got, err := b.replayAndDigest(t)
		if err != nil || got != want {
			return "", errors.Join(err, fmt.Errorf("the count and hash of the records are %s, and from local files %s", got, want))
		}
		return fmt.Sprintf("**%.2f×**: %.2f s against %.2f s, in %d MiB of memory", theirs.median()/ours.median(), ours.median(), theirs.median(), ours.PeakKiB>>10), nil
	}
}

func (b *bench) replayAndDigest(t trial) (_ timing, digest string, _ error) {
	timing, err := b.replay(t)
	if err == nil {
		digest, err = b.digest(t, false)
	}
	return timing, digest, err
}

func eachFile(dir string, visit func(name string, content []byte)) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		visit(entry.Name(), content)
	}
	return err
}

func hdfsAndSpark(host storetest.T) (*storetest.Server, storePeer) {
	cluster := storetest.HDFS(host, "-Xmx2g")
	return cluster.Server, func(b *bench, t trial, want string) (timing, error) {
		// With HADOOP_CONF_DIR, Spark would take its output's path for one in HDFS.
		t.spark = strings.Replace(t.spark, "(IN,", "("+strconv.Quote("hdfs://"+cluster.FirstNameNode()+"/data")+",", 1)
		timing, err := b.spark(t)
		if err != nil {
			return timing, err
		}
		if got, err := b.digest(t, false); err != nil || got != want {
			return timing, errors.Join(err, fmt.Errorf("the count and hash of Spark's records are %s, and of replay's %s", got, want))
		}
		return timing, nil
	}
}

func sftpAndRclone(host storetest.T) (*storetest.Server, storePeer) {
	s := storetest.OpenSSH(host)
	return s.Server, rcloneCat(fmt.Sprintf(":sftp,host=127.0.0.1,port=%s,key_file=%s,shell_type=none:%s", strings.TrimPrefix(s.Address, "127.0.0.1:"), s.Config.Key, s.Dir))
}

func gcsAndRclone(host storetest.T) (*storetest.Server, storePeer) {
	s := storetest.GCS(host)
	return s.Server, rcloneCat(fmt.Sprintf(":gcs,anonymous=true,endpoint='%s/storage/v1/':data", s.Endpoint))
}

func azureAndRclone(host storetest.T) (*storetest.Server, storePeer) {
	s := storetest.Azure(host)
	return s.Server, rcloneCat(fmt.Sprintf(":azureblob,account=%s,key='%s',endpoint='%s':data", storetest.AzureAccount, storetest.AzureKey, s.Endpoint))
}

// rcloneCat only fetches the files. It is checked to fetch all their bytes.
func rcloneCat(remote string) storePeer {
	return func(b *bench, t trial, _ string) (timing, error) {
		cat := func() *exec.Cmd { return exec.Command("rclone", "--config", os.DevNull, "cat", remote) }
		var surplus byteCount
		check := cat()
		check.Stdout = &surplus
		if err := errors.Join(check.Run(), eachFile(t.in, func(_ string, content []byte) { surplus -= byteCount(len(content)) })); err != nil || surplus != 0 {
			return timing{}, errors.Join(err, fmt.Errorf("what rclone fetched differs from the input by %d bytes", surplus))
		}
		return b.repeat(t, cat, untilExit)
	}
}

type byteCount int64

func (c *byteCount) Write(p []byte) (int, error) {
	*c += byteCount(len(p))
	return len(p), nil
}

// A serverHost stands in for the test that a server expects. A failure unwinds to end.
type serverHost struct {
	dir      string
	cleanups []func()
}

type serverFailure struct{ error }

func (*serverHost) Helper()             {}
func (*serverHost) Fatal(cause ...any)  { panic(serverFailure{errors.New(fmt.Sprintln(cause...))}) }
func (h *serverHost) Skip(cause ...any) { h.Fatal(cause...) }
func (h *serverHost) Cleanup(f func())  { h.cleanups = append(h.cleanups, f) }

func (h *serverHost) TempDir() string {
	dir, err := os.MkdirTemp(h.dir, "server")
	if err != nil {
		h.Fatal(err)
	}
	h.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// end must be deferred. It stops the servers, and sets err if one has failed.
func (h *serverHost) end(err *error) {
	for _, cleanup := range slices.Backward(h.cleanups) {
		cleanup()
	}
	switch failure := recover().(type) {
	case nil:
	case serverFailure:
		*err = failure.error
	default:
		panic(failure)
	}
}
