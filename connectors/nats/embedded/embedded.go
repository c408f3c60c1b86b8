// Package embedded runs a JetStream server inside the process, so that a
// pipeline can publish to NATS with nothing else installed. It is separate from
// package nats so that a program that only connects need not link the server.
package embedded

import (
	"cmp"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// Options configure a server.
type Options struct {
	// Address is the HOST:PORT to listen on. Port 0 picks a free one. A host
	// beyond loopback needs a Token, or a User and Password.
	Address string
	// Dir holds the streams, from one run to the next. A second server on
	// it is refused.
	Dir string
	// MaxBytes limits the stored messages. At the limit publishers wait, and
	// nothing is discarded. The default is 10 GiB.
	MaxBytes int64
	// Token, or User and Password, are what clients must present.
	Token, User, Password string
	// Domain, if set, is the server's JetStream domain.
	Domain string
	// Log receives the server's warnings and errors. The default discards them.
	Log *zap.Logger
}

// A Server is a running server. It syncs each message to disk before it
// acknowledges it.
type Server struct {
	running *server.Server
	syncer  *nats.Conn // answers requests to sync directories
	unlock  func()
}

// Start returns once the server has recovered its streams and accepts clients.
func Start(options Options) (*Server, error) {
	s, err := start(disk.OS{}, options)
	if err != nil {
		return nil, fmt.Errorf("serving NATS on %s: %w", options.Address, err)
	}
	return s, nil
}

func start(fsys disk.FS, options Options) (*Server, error) {
	config, err := options.config()
	if err != nil {
		return nil, err
	}
	if err := disk.MkdirAll(fsys, options.Dir, 0o700); err != nil {
		return nil, err
	}
	unlock, err := disk.Lock(filepath.Join(options.Dir, "lock"))
	if err != nil {
		return nil, option.Errorf("%s: %w: stop that process, or give this one its own --name or --state", options.Dir, err)
	}
	running, err := server.NewServer(config)
	if err != nil {
		unlock()
		return nil, err
	}
	log := logger{cmp.Or(options.Log, zap.NewNop()).Named("nats-server").Sugar(), make(chan error, 1)}
	running.SetLogger(log, false, false)
	running.Start()
	s := &Server{running: running, unlock: sync.OnceFunc(unlock)}
	// MaxBytes is set on the account, not on the server, because publishers can read an
	// account's limit and stop before they reach it.
	limits := map[string]server.JetStreamAccountLimits{"": {
		MaxStore: cmp.Or(options.MaxBytes, 10<<30), MaxMemory: -1, MaxStreams: -1, MaxConsumers: -1, MaxAckPending: -1,
	}}
	if err = log.awaitReady(running); err == nil {
		err = running.GlobalAccount().UpdateJetStreamLimits(limits)
	}
	if err == nil {
		s.syncer, err = serveSyncs(running, options, fsys)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (o Options) config() (*server.Options, error) {
	address, err := net.ResolveTCPAddr("tcp", o.Address)
	switch {
	case err != nil:
		return nil, option.Errorf("%w: give --serve-nats a HOST:PORT such as 127.0.0.1:4222", err)
	case (o.User == "") != (o.Password == "") || o.User != "" && o.Token != "":
		return nil, option.Error("give either --nats-token, or both --nats-user and --nats-password")
	case !address.IP.IsLoopback() && o.Token == "" && o.User == "":
		return nil, option.Error("other machines could connect: listen on 127.0.0.1, or set --nats-token, or --nats-user and --nats-password")
	}
	host := "0.0.0.0"
	if address.IP != nil {
		host = address.IP.String()
	}
	return &server.Options{
		ServerName: natsclient.EmbeddedServerName, Host: host, Port: cmp.Or(address.Port, server.RANDOM_PORT), NoSigs: true,
		JetStream: true, JetStreamDomain: o.Domain, StoreDir: o.Dir, SyncAlways: true,
		// The default would follow the free disk space and could fall below MaxBytes.
		JetStreamMaxStore: 1 << 60, JetStreamMaxMemory: 256 << 20,
		Authorization: o.Token, Username: o.User, Password: o.Password,
	}, nil
}

// URL returns nats://HOST:PORT, for clients on this machine.
func (s *Server) URL() string {
	address := s.running.Addr().(*net.TCPAddr)
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	return "nats://" + net.JoinHostPort(host, strconv.Itoa(address.Port))
}

// Close stops the server and waits for it.
func (s *Server) Close() {
	if s.syncer != nil {
		s.syncer.Close()
	}
	s.running.Shutdown()
	s.running.WaitForShutdown()
	s.unlock()
}

// A logger passes the server's log on to zap. It also catches a failure to start,
// which the server reports only there.
type logger struct {
	*zap.SugaredLogger
	fatal chan error
}

func (l logger) Noticef(format string, args ...any) { l.Debugf(format, args...) }
func (logger) Tracef(string, ...any)                {}

func (l logger) Fatalf(format string, args ...any) {
	failure := option.Errorf("%s; check --serve-nats and --state", fmt.Sprintf(format, args...))
	for _, arg := range args {
		if listening, ok := arg.(*net.OpError); ok {
			failure = option.Errorf("%w: choose another address with --serve-nats", listening.Err)
		}
	}
	select {
	case l.fatal <- failure:
	default:
		l.Errorf(format, args...)
	}
}

func (l logger) awaitReady(running *server.Server) error {
	for {
		select {
		case err := <-l.fatal:
			return err
		default:
		}
		if running.ReadyForConnections(100 * time.Millisecond) {
			return nil
		}
	}
}
