package sftp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	client "github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/remote/tree"
)

// connect reads the keys afresh, so a daemon gets those that have been replaced.
func (c Config) connect(host string, dial tree.DialFunc) (tree.Conn, error) {
	name, address := userAndAddress(host)
	settings := &ssh.ClientConfig{User: name}
	if err := verifyHost(settings, cmp.Or(c.KnownHosts, inDotSSH("known_hosts")), address); err != nil {
		return nil, err
	}
	if err := c.offerCredentials(settings, dial); err != nil {
		return nil, err
	}
	socket, err := dial(context.Background(), "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("no SSH server answers: %w", err)
	}
	secure, channels, requests, err := ssh.NewClientConn(socket, address, settings)
	if refusal, ok := errors.AsType[hostKeyError](err); ok {
		return nil, refusal
	} else if err != nil && strings.Contains(err.Error(), "unable to authenticate") {
		return nil, option.Errorf("%s refused the credentials of %s: check the user, and --sftp-key, the agent or SFTP_PASSWORD", address, name)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	files, err := client.NewClient(ssh.NewClient(secure, channels, requests), client.UseConcurrentWrites(true), client.UseFstat(true))
	if err != nil {
		return nil, fmt.Errorf("%s offers %s no SFTP: %w", address, name, err)
	}
	conn := &conn{client: files, user: name, noFsync: c.NoFsync}
	if conn.offers("limits") && strings.Contains(string(secure.ServerVersion()), "OpenSSH") {
		_ = client.MaxPacketUnchecked(128 << 10)(files) // it takes up to 255 KiB, and other servers only 32
	}
	return conn, nil
}

func userAndAddress(host string) (name, address string) {
	name, address = splitUser(host)
	if plain, err := url.PathUnescape(name); err == nil {
		name = plain
	}
	if current, err := user.Current(); name == "" && err == nil {
		name = current.Username
	}
	address = strings.TrimSuffix(address, ":") // as in scp's HOST:/PATH
	if _, _, err := net.SplitHostPort(address); err != nil {
		address += ":22"
	}
	return name, address
}

func inDotSSH(name string) string {
	home, _ := os.UserHomeDir()
	return filepath.Join(home, ".ssh", name)
}

// offerCredentials offers keys first, and then any password. A server may ask for both.
func (c Config) offerCredentials(settings *ssh.ClientConfig, dial tree.DialFunc) error {
	password := cmp.Or(c.Password, os.Getenv("SFTP_PASSWORD"))
	var keys []ssh.Signer
	if c.Key == "" {
		keys = usualKeys(dial)
	} else {
		key, err := readKey(c.Key, "")
		if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked && password != "" {
			key, err = readKey(c.Key, password)
			password = "" // a passphrase is not for the server
		}
		if err != nil {
			return option.Errorf("--sftp-key %s: %w; it must be a private key in OpenSSH or PEM form, with any passphrase in SFTP_PASSWORD", c.Key, err)
		}
		keys = append(keys, key)
	}
	settings.Auth = []ssh.AuthMethod{ssh.PublicKeys(keys...)}
	if password != "" {
		settings.Auth = append(settings.Auth, ssh.Password(password), ssh.KeyboardInteractive(answerWith(password)))
	}
	return nil
}

func answerWith(password string) ssh.KeyboardInteractiveChallenge {
	return func(_, _ string, questions []string, echoed []bool) ([]string, error) {
		answers := make([]string, len(questions))
		for i := range answers {
			if !echoed[i] {
				answers[i] = password
			}
		}
		return answers, nil
	}
}

// usualKeys returns the keys that ssh would try without asking for a passphrase.
func usualKeys(dial tree.DialFunc) (keys []ssh.Signer) {
	if path := os.Getenv("SSH_AUTH_SOCK"); path != "" {
		if socket, err := dial(context.Background(), "unix", path); err == nil {
			keys, _ = agent.NewClient(socket).Signers()
		}
	}
	for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
		if key, err := readKey(inDotSSH(name), ""); err == nil {
			keys = append(keys, key)
		}
	}
	return keys
}

func readKey(file, passphrase string) (ssh.Signer, error) {
	pem, err := os.ReadFile(file)
	switch {
	case err != nil:
		return nil, errors.Unwrap(err)
	case passphrase != "":
		return ssh.ParsePrivateKeyWithPassphrase(pem, []byte(passphrase))
	}
	return ssh.ParsePrivateKey(pem)
}
