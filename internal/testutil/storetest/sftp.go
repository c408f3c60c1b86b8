package storetest

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"

	"github.com/streamer/streamer/connectors/sftp"
	"github.com/streamer/streamer/internal/remote"
	"github.com/streamer/streamer/internal/testutil/loopback"
)

// An SSHD is OpenSSH's server, which lets the current user in with a key.
type SSHD struct {
	*Server
	// Dir is the local folder that URL names.
	Dir string
	// Config is that of Store. Its KnownHosts has only the less preferred of the server's two keys.
	Config sftp.Config
	// Address is HOST:PORT.
	Address string
}

// OpenSSH starts a server. The options are those of sftp-server.
func OpenSSH(t T, options ...string) *SSHD {
	program, err := exec.LookPath("sshd")
	if err != nil {
		t.Skip("sshd is not on PATH")
	}
	if os.Geteuid() == 0 {
		must(t, os.MkdirAll("/run/sshd", 0o755)) // where it confines itself
	}
	current, err := user.Current()
	must(t, err)
	keys, port := t.TempDir(), loopback.Port(t)
	for name, kind := range map[string]string{"user": "ed25519", "host": "ed25519", "other": "ecdsa"} {
		must(t, command(keys, "ssh-keygen", "-q", "-N", "", "-t", kind, "-f", name).Run())
	}
	s := &SSHD{Dir: t.TempDir(), Address: "127.0.0.1:" + port, Config: sftp.Config{Key: keys + "/user", KnownHosts: keys + "/known_hosts"}}
	hostKey, err := os.ReadFile(keys + "/host.pub")
	must(t, cmp.Or(err, os.WriteFile(s.Config.KnownHosts, fmt.Appendf(nil, "[127.0.0.1]:%s %s", port, hostKey), 0o600)))
	settings := fmt.Sprintf("HostKey %[1]s/other\nHostKey %[1]s/host\nAuthorizedKeysFile %[1]s/user.pub\nStrictModes no\nUsePAM no\nPermitUserRC no\n"+
		"PasswordAuthentication no\nKbdInteractiveAuthentication no\nSubsystem sftp internal-sftp -d %s %s\n", keys, s.Dir, strings.Join(options, " "))
	must(t, os.WriteFile(keys+"/sshd_config", []byte(settings), 0o600))
	s.Server = &Server{
		URL: "sftp://" + current.Username + "@" + s.Address + s.Dir, Args: []string{"--sftp-key", s.Config.Key, "--sftp-known-hosts", s.Config.KnownHosts},
		Store: sftp.NewStore(s.Config), t: t, deliver: deliverLocally,
	}
	s.Start = func() { s.Stop = s.listen(program, keys) }
	s.Start()
	return s
}

// listen starts a server for each connection, as inetd does, so that a stop can end them all.
func (s *SSHD) listen(program, keys string) (stop func()) {
	listener, err := net.Listen("tcp", s.Address)
	must(s.t, err)
	var sessions sync.WaitGroup
	sessions.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			socket := conn.(*net.TCPConn)
			defer socket.Close()
			defer func() { _, _ = socket.CloseRead(), socket.CloseWrite() }()
			if file, err := socket.File(); err == nil {
				cmd := command(keys, program, "-i", "-e", "-f", keys+"/sshd_config")
				cmd.Stdin, cmd.Stdout = file, file
				sessions.Go(func() { _, _ = cmd.Run(), file.Close() })
			}
		}
	})
	stop = func() {
		_ = listener.Close()
		sessions.Wait()
	}
	s.t.Cleanup(stop)
	return stop
}

func deliverLocally(url string, content []byte) error {
	name := "/" + remote.Split(url).Path
	return cmp.Or(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name+".part", content, 0o666), os.Rename(name+".part", name))
}
