package nats_test

import (
	"context"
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
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

// must returns value, and panics on an error. It is for calls that fail only on a broken machine.
func must[T any](value T, err error) T {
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
	return writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, private))})),
		writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))}))
}

// operatorMode returns a server's configuration and the credentials of its one user.
func operatorMode(t *testing.T) (config, credentials string) {
	operator, system, account, user := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateAccount()), must(nkeys.CreateUser())
	systemClaims, claims := jwt.NewAccountClaims(must(system.PublicKey())), jwt.NewAccountClaims(must(account.PublicKey()))
	claims.Limits.DiskStorage = 1 << 20
	config = fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {%[2]s: %q, %s: %q}",
		must(jwt.NewOperatorClaims(must(operator.PublicKey())).Encode(operator)),
		systemClaims.Subject, must(systemClaims.Encode(operator)), claims.Subject, must(claims.Encode(operator)))
	token := must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account))
	return config, writeFile(t, must(jwt.FormatUserConfig(token, must(user.Seed()))))
}

func TestAuthentication(t *testing.T) {
	t.Parallel()
	const password, token = `authorization {user: ann, password: "hush/@1"}`, "authorization {token: hush}"
	cert, key := selfSigned(t)
	user := must(nkeys.CreateUser())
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
			fmt.Sprintf("authorization {users: [{nkey: %s}]}", must(user.PublicKey())), "",
			nats.Connection{NKey: writeFile(t, must(user.Seed()))},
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

			// A run that would wait for an absent server still stops when it is refused.
			_, live, _ := strings.Cut(hosts, ",")
			err := newState(t).Run(t.Context(), flow.Options{Log: log}, publishing(nats.Output{URL: "nats://bob:hush2@" + live + "/out"}))
			expect.Error(t, err, "redentials")
			if said := fmt.Sprint(err, logs.All()); strings.Contains(said, "hush") {
				t.Errorf("a secret got out: %s", said)
			}
		})
	}
}

func TestPermissionViolationsAreReported(t *testing.T) {
	t.Parallel()
	ann := nats.Connection{User: "ann", Password: "x"}
	write := func(ctx context.Context, url string) error {
		return run(ctx, flow.Options{}, publishing(nats.Output{URL: url + "/out", Connection: ann}, []string{"a"}))
	}
	read := func(watch bool) func(context.Context, string) error {
		return func(ctx context.Context, url string) error {
			return run(ctx, flow.Options{}, reading(nats.Input{URL: url + "/out", Connection: ann, Watch: watch}, new(flowtest.Recorder[string])))
		}
	}
	openState := func(ctx context.Context, url string) error {
		_, err := nats.OpenStore(ctx, url+"/state", nats.StoreOptions{Connection: ann, Wait: true})
		return err
	}
	follow := func(ctx context.Context, url string) error {
		return nats.Feed{URL: url + "/events", Connection: ann}.Follow(ctx, func(bool) {}, func([]byte) bool { return true })
	}
	// Each case waits for a timeout, so all run at once, whatever -parallel says.
	var all []func() error
	cases := []struct {
		permissions, want string
		use               func(context.Context, string) error
	}{
		{`publish: {deny: out}`, `Publish to "out"`, write},
		{`subscribe: {deny: "_INBOX.>"}`, `Subscription to "_INBOX.`, write},
		{`subscribe: {deny: events}`, `Subscription to "events"`, follow},
		{`publish: {deny: "$KV.>"}`, `Publish to "$KV.state.`, openState},
		{`publish: {deny: "$JS.API.CONSUMER.CREATE.>"}`, "CONSUMER.CREATE", read(true)},
		{`publish: {deny: "$JS.API.CONSUMER.CREATE.>"}`, "CONSUMER.CREATE", read(false)},
		{`publish: {deny: "$JS.API.CONSUMER.MSG.NEXT.>"}`, "CONSUMER.MSG.NEXT", read(true)},
	}
	for _, c := range cases {
		url := natstest.Start(t, fmt.Sprintf("authorization {users: [{user: admin}, {user: ann, password: x, permissions: {%s}}]}\nno_auth_user: admin", c.permissions)).URL
		natstest.CreateStream(t, url, jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out"}})
		expect.NoError(t, publish(natstest.Connect(t, url), "out", numbered("a", 50)...))
		all = append(all, background(func() error { return c.use(t.Context(), url) }))
	}
	for i, wait := range all {
		expect.Error(t, wait(), cases[i].want, "grant")
	}
}
