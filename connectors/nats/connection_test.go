package nats_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

// valued fails the test binary on an error that only a broken machine could give.
func valued[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func writeFile(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	expect.NoError(t, os.WriteFile(path, content, 0o600))
	return filepath.ToSlash(path)
}

// selfSigned makes a certificate for server and client, which is its own authority.
func selfSigned(t *testing.T) (cert, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	expect.NoError(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	return writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: valued(x509.CreateCertificate(rand.Reader, template, template, public, private))})),
		writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: valued(x509.MarshalPKCS8PrivateKey(private))}))
}

// operatorMode returns a server's configuration and the credentials of its one user.
func operatorMode(t *testing.T) (config, credentials string) {
	operator, system, account, user := valued(nkeys.CreateOperator()), valued(nkeys.CreateAccount()), valued(nkeys.CreateAccount()), valued(nkeys.CreateUser())
	systemClaims, claims := jwt.NewAccountClaims(valued(system.PublicKey())), jwt.NewAccountClaims(valued(account.PublicKey()))
	claims.Limits.DiskStorage = 1 << 20
	config = fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {%[2]s: %q, %s: %q}",
		valued(jwt.NewOperatorClaims(valued(operator.PublicKey())).Encode(operator)),
		systemClaims.Subject, valued(systemClaims.Encode(operator)), claims.Subject, valued(claims.Encode(operator)))
	token := valued(jwt.NewUserClaims(valued(user.PublicKey())).Encode(account))
	return config, writeFile(t, valued(jwt.FormatUserConfig(token, valued(user.Seed()))))
}

func TestAuthentication(t *testing.T) {
	t.Parallel()
	const password, token = `authorization {user: ann, password: "hush/@1"}`, "authorization {token: hush}"
	cert, key := selfSigned(t)
	user := valued(nkeys.CreateUser())
	operator, credentials := operatorMode(t)
	for name, c := range map[string]struct {
		config, inURL string
		connection    nats.Connection
	}{
		"password":        {password, "", nats.Connection{User: "ann", Password: "hush/@1"}},
		"password in URL": {password, "ann:hush%2F%401@", nats.Connection{}},
		"token":           {token, "", nats.Connection{Token: "hush"}},
		"token in URL":    {token, "hush@", nats.Connection{}},
		"nkey": {
			fmt.Sprintf("authorization {users: [{nkey: %s}]}", valued(user.PublicKey())), "",
			nats.Connection{NKey: writeFile(t, valued(user.Seed()))},
		},
		"credentials": {operator, "", nats.Connection{Credentials: credentials}},
		"mutual TLS": {
			fmt.Sprintf("tls {cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true, timeout: 60}", cert, key), "",
			nats.Connection{CA: cert, Cert: cert, Key: key},
		},
	} {
		t.Run(name, func(t *testing.T) {
			// The first of the two servers is down.
			hosts := natstest.FreeAddress(t) + "," + strings.TrimPrefix(natstest.Start(t, c.config).URL, "nats://")
			url := "nats://" + c.inURL + hosts + "/out"
			log, logs := newLog()
			expect.NoError(t, run(t.Context(), flow.Options{Log: log}, publishing(nats.Output{URL: url, Connection: c.connection}, []string{"a", "b"})))
			var out strings.Builder
			expect.NoError(t, nats.Print(t.Context(), &out, nats.Input{URL: url, Connection: c.connection}, 0, log))
			wantSame(t, strings.Fields(out.String()), []string{"a", "b"})

			// Even a run that would wait for an absent server takes no for an answer.
			_, live, _ := strings.Cut(hosts, ",")
			err := newState(t).Run(t.Context(), flow.Options{Log: log}, publishing(nats.Output{URL: "nats://bob:hush2@" + live + "/out"}))
			expect.Error(t, err, "--nats-")
			if said := fmt.Sprint(err, logs.All()); strings.Contains(said, "hush") {
				t.Errorf("a secret got out: %s", said)
			}
		})
	}
}

func TestForbiddenSubject(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t, `authorization {users: [{user: ann, password: x, permissions: {publish: {deny: out}}}]}`).URL
	output := nats.Output{URL: url + "/out", Connection: nats.Connection{User: "ann", Password: "x"}}
	expect.Error(t, run(t.Context(), flow.Options{}, publishing(output, []string{"a"})), `Publish to "out"`, "grant")
}
