package sftp

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/streamer/streamer/internal/base/option"
)

// A hostKeyError says why a server is not trusted.
type hostKeyError struct{ error }

// verifyHost has a connection accept only the keys that a known_hosts file has for an address.
func verifyHost(settings *ssh.ClientConfig, file, address string) error {
	check, err := knownhosts.New(file)
	if errors.Is(err, fs.ErrNotExist) {
		check, err = knownhosts.New() // it knows no host, and the error then shows the key
	}
	if err != nil {
		return option.Errorf("--sftp-known-hosts: %w", err)
	}
	settings.HostKeyAlgorithms = preferKnown(check, address)
	settings.HostKeyCallback = func(name string, from net.Addr, key ssh.PublicKey) error {
		err := check(name, from, key)
		mismatch, ok := errors.AsType[*knownhosts.KeyError](err)
		switch host, port, _ := net.SplitHostPort(address); {
		case err == nil:
			return nil
		case !ok:
			err = fmt.Errorf("the host key of %s is refused: %w", address, err)
		case len(mismatch.Want) > 0:
			err = fmt.Errorf("the host key of %s is %s, not the one in %s, line %d: someone may be posing as the server; if its owner confirms the new key, replace that line",
				address, ssh.FingerprintSHA256(key), file, mismatch.Want[0].Line)
		default:
			err = option.Errorf("%s is not a known host: if its owner confirms the key %s, run `ssh-keyscan -p %s %s >> %s`, or name another file with --sftp-known-hosts",
				address, ssh.FingerprintSHA256(key), port, host, file)
		}
		return hostKeyError{err}
	}
	return nil
}

// preferKnown puts first the algorithms of a host's known keys. A server has keys of
// several kinds, and shows only the one that the client prefers.
func preferKnown(check ssh.HostKeyCallback, address string) (algorithms []string) {
	unknownKey, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if mismatch, ok := errors.AsType[*knownhosts.KeyError](check(address, &net.TCPAddr{}, unknownKey)); ok {
		for _, known := range mismatch.Want {
			if known.Key.Type() == ssh.KeyAlgoRSA {
				algorithms = append(algorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
			}
			algorithms = append(algorithms, known.Key.Type())
		}
	}
	return slices.Concat(algorithms, ssh.SupportedAlgorithms().HostKeys, []string{ssh.KeyAlgoRSA})
}
