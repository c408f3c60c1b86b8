package sftp_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	server "github.com/pkg/sftp"
	"go.uber.org/zap"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/sftp"
	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/remote"
	"github.com/streamer/streamer/internal/remote/tree"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/storetest"
)

const user, password = "ann@example.com", "hush"

// A goServer is an SFTP server in this process. OpenSSH would need a user of the machine for a password.
type goServer struct {
	url    string
	config sftp.Config
	// frozen is locked to keep the server from answering.
	frozen sync.RWMutex
}

func startGoServer(t *testing.T, settings *ssh.ServerConfig) *goServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	key, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	expect.NoError(t, err)
	settings.AddHostKey(key)
	dir, address := t.TempDir(), listener.Addr().String()
	t.Setenv("HOME", dir)
	s := &goServer{url: "sftp://" + user + "@" + address + "/~/a.txt", config: sftp.Config{Password: password, KnownHosts: filepath.Join(dir, "hosts")}}
	expect.NoError(t, os.WriteFile(s.config.KnownHosts, []byte(knownhosts.Line([]string{address}, key.PublicKey())), 0o600))
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "a.txt"), []byte("line\n"), 0o600))
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go serve(freezable{socket, &s.frozen}, settings, dir)
		}
	}()
	return s
}

func serve(socket net.Conn, settings *ssh.ServerConfig, dir string) {
	defer socket.Close()
	_, channels, requests, err := ssh.NewServerConn(socket, settings)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offered := range channels {
		channel, requests, _ := offered.Accept()
		_ = (<-requests).Reply(true, nil) // it asks for the subsystem
		files, _ := server.NewServer(channel, server.ReadOnly(), server.WithServerWorkingDirectory(dir))
		_ = files.Serve()
	}
}

type freezable struct {
	net.Conn
	frozen *sync.RWMutex
}

func (f freezable) Write(p []byte) (int, error) {
	f.frozen.RLock()
	defer f.frozen.RUnlock()
	return f.Conn.Write(p)
}

func checkPassword(client ssh.ConnMetadata, given []byte) (*ssh.Permissions, error) {
	if client.User() != user || string(given) != password {
		return nil, errors.New("refused")
	}
	return nil, nil
}

func TestPassword(t *testing.T) {
	ask := func(client ssh.ConnMetadata, challenge ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
		answers, _ := challenge("", "", []string{"Password: "}, []bool{false})
		return checkPassword(client, []byte(strings.Join(answers, "")))
	}
	for _, settings := range []*ssh.ServerConfig{{PasswordCallback: checkPassword}, {KeyboardInteractiveCallback: ask}} {
		s := startGoServer(t, settings)
		reads(t, sftp.NewStore(s.config), s.url, "line")
		reads(t, sftp.NewStore(s.config), strings.Replace(s.url, "@", "%40", 1), "line")
		s.config.Password = "wrong-one"
		_, err := storetest.Read(t, sftp.NewStore(s.config), s.url)
		expect.Error(t, err, "refused the credentials")
		expect.Equal(t, strings.Contains(err.Error(), "wrong-one"), false)
	}
}

func lower(t *testing.T, limit *time.Duration) {
	usual := *limit
	*limit = time.Second
	t.Cleanup(func() { *limit = usual })
}

func TestSilentServer(t *testing.T) {
	s := startGoServer(t, &ssh.ServerConfig{PasswordCallback: checkPassword})
	store := sftp.NewStore(s.config)
	stat := func(ctx context.Context) error {
		_, err := store.Stat(ctx, s.url)
		return err
	}
	freeze := func(t *testing.T) {
		expect.NoError(t, stat(t.Context()))
		s.frozen.Lock()
		t.Cleanup(s.frozen.Unlock)
	}
	t.Run("shows as an outage, and does not hold up a stop", func(t *testing.T) {
		freeze(t)
		lower(t, &remote.StallAfter)
		var down atomic.Bool
		ctx, stop := context.WithCancel(t.Context())
		go func() {
			for !down.Load() && retry.Sleep(ctx, 10*time.Millisecond) {
				continue
			}
			stop()
		}()
		err := retry.Policy{MaxTries: 1, Observer: &retry.Outage{Log: zap.NewNop(), Down: &down}}.Do(ctx, stat)
		expect.Error(t, err, "canceled")
		expect.Equal(t, down.Load(), false)
	})
	t.Run("times out", func(t *testing.T) {
		freeze(t)
		lower(t, &tree.Timeout)
		err := stat(t.Context())
		expect.Error(t, err, "no answer")
		expect.Equal(t, errors.Is(err, filestore.ErrUnavailable), true)
	})
	expect.NoError(t, stat(t.Context()))
}
