package job

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/nats/embedded"
	"github.com/streamer/streamer/internal/app/spec"
)

// A NATSServer is the one of --serve-nats, which outlasts the pipelines of its process. A nil one does nothing.
type NATSServer struct {
	start   func() error
	running *embedded.Server
}

// NewNATSServer returns the server that a spec asks for, or nil. sharers are all the pipelines
// of the process, if it is one for several.
func NewNATSServer(s *spec.Spec, sharers []*spec.Spec, log *zap.Logger) (*NATSServer, error) {
	if s.ServeNATS == "" {
		return nil, nil
	}
	dir, err := streamsDir(s, sharers)
	server := new(NATSServer)
	server.start = sync.OnceValue(func() (err error) {
		server.running, err = embedded.Start(embedded.Options{
			Address: spec.Address(s.ServeNATS), Dir: dir, MaxBytes: int64(s.ServeNATSMaxSize),
			Token: s.NATS.Token, User: s.NATS.User, Password: s.NATS.Password, Domain: s.NATS.Domain, Log: log,
		})
		if err == nil {
			log.Info("serving NATS", zap.String("url", server.running.URL()), zap.String("streams", dir))
		}
		return err
	})
	return server, err
}

// streamsDir returns where the server keeps its streams. For several pipelines that is beside their
// states, so that none has to stay, unless one of them has brought streams along.
func streamsDir(s *spec.Spec, sharers []*spec.Spec) (string, error) {
	own := func(s *spec.Spec) string { return filepath.Join(localDir(s), "nats") }
	beside := func(s *spec.Spec) string { return filepath.Join(filepath.Dir(filepath.Clean(localDir(s))), ".nats") }
	if sharers == nil {
		return own(s), nil
	}
	var found []string
	for _, sharer := range sharers {
		for _, dir := range []string{own(sharer), beside(sharer)} {
			if _, err := os.Stat(filepath.Join(dir, "jetstream")); err == nil && !slices.Contains(found, canonical(dir)) {
				found = append(found, canonical(dir))
			}
		}
	}
	switch len(found) {
	case 0:
		return beside(s), nil
	case 1:
		return found[0], nil
	}
	return "", Refuse(fmt.Errorf("--serve-nats runs one server, and there are the streams of several, in %s: move all but one away", strings.Join(found, " and ")))
}

// Start starts the server, unless that has been tried.
func (s *NATSServer) Start() error {
	if s == nil {
		return nil
	}
	return s.start()
}

// Close stops the server, once nothing calls Start any more.
func (s *NATSServer) Close() {
	if s != nil && s.running != nil {
		s.running.Close()
	}
}
