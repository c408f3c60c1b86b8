// Package control lets status and redo reach a state. A running pipeline has its
// state locked, so they send it requests: on a socket in the state's directory, or on
// a NATS subject if the state is in JetStream. If none runs, they open the state.
package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/redo"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

const (
	// answerTimeout is how long either side waits for the other, which should answer at once.
	answerTimeout = 10 * time.Second
	retryPause    = 20 * time.Millisecond
)

// A State says where a pipeline's state is, and how to connect to it.
type State struct {
	// Place is a directory or a NATS URL.
	Place      string
	Connection nats.Connection
}

func (s State) inNATS() bool { return spec.IsNATS(s.Place) }

// subject starts with _STREAMER, so that no stream of the user's subjects captures the requests.
func (s State) subject() string { return "_STREAMER.control." + filepath.Base(s.Place) }

// Live describes the process that is using a state.
type Live struct {
	PID            int       `json:"pid"`
	LastCheckpoint time.Time `json:"last_checkpoint,omitzero"`
	BacklogBytes   int64     `json:"backlog_bytes"`
	Unreachable    []string  `json:"unreachable,omitempty"`
	// HeldBy is the waiting file that holds event time back.
	HeldBy  string      `json:"event_time_held_by,omitempty"`
	Summary job.Summary `json:"this_run"`
}

// A request is answered by any number of replies with a Receipt, and one without.
type request struct {
	Receipts    bool
	Redo        *filesource.Selection
	RedoRejects bool
}

type reply struct {
	Receipt *filesource.Receipt `json:",omitempty"`
	Live    *Live               `json:",omitempty"`
	Status  *job.Status         `json:",omitempty"`
	Redone  int                 `json:",omitempty"`
	Rejects *redo.Result        `json:",omitempty"`
	Error   string              `json:",omitempty"`
	// Later says that the job is starting or ending, so the request should be repeated.
	Later bool `json:",omitempty"`
}

// Serve answers requests for the job that holds the state, until stop is called.
func (s State) Serve(j *job.Job) (stop func(), err error) {
	if s.inNATS() {
		return s.serveSubject(j)
	}
	socket := filepath.Join(s.Place, socketName)
	_ = os.Remove(socket) // the state's lock is held, so any socket there is stale
	listener, err := withSocketAddress(s.Place, func(address *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", address) })
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	_ = os.Chmod(socket, 0o600) // the directory may be open to other users
	ctx, cancel := context.WithCancel(context.Background())
	var all sync.WaitGroup
	all.Go(func() {
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			if err != nil {
				retry.Sleep(ctx, retryPause) // it is closed, or descriptors have run out
				continue
			}
			all.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				answer(ctx, j, conn, func(encoded []byte) error {
					// Receipts are read in a transaction, which a stalled reader must not hold open.
					_ = conn.SetWriteDeadline(time.Now().Add(answerTimeout))
					_, err := conn.Write(encoded)
					return err
				})
			})
		}
	})
	return func() {
		cancel()
		_, _ = listener.Close(), os.Remove(socket)
		all.Wait()
	}, nil
}

func (s State) serveSubject(j *job.Job) (stop func(), err error) {
	conn, err := nats.Connect(s.Place, s.Connection)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	stop = func() {
		cancel()
		conn.Close()
	}
	natsclient.OnDenied(conn, func(err error) {
		j.Pipeline.Options().Log.Warn("status and redo cannot reach this process", zap.Error(err))
	})
	_, err = conn.Subscribe(s.subject(), func(message *natsgo.Msg) {
		go answer(ctx, j, bytes.NewReader(message.Data), message.Respond)
	})
	if err != nil {
		stop()
	}
	return stop, err
}

func answer(ctx context.Context, j *job.Job, from io.Reader, write func([]byte) error) {
	send := func(r reply) error {
		encoded, err := json.Marshal(r)
		if err != nil {
			return err
		}
		return write(encoded)
	}
	var last reply
	err := flow.Guard(func() (err error) {
		var asked request
		err = json.NewDecoder(io.LimitReader(from, 1<<20)).Decode(&asked)
		switch {
		case err == nil && asked.RedoRejects:
			last.Rejects = new(redo.Result)
			*last.Rejects, err = j.RedoRejects(ctx)
		case err != nil || j.Files == nil:
		case asked.Redo != nil:
			last.Redone, err = j.Files.Redo(ctx, *asked.Redo)
		case asked.Receipts:
			visit := func(receipt filesource.Receipt) error { return send(reply{Receipt: &receipt}) }
			err = j.Files.Receipts(ctx, visit)
			if errors.Is(err, filesource.ErrNotRunning) {
				err = filesource.Receipts(ctx, j.Pipeline.Store(), visit) // the job still waits for an output
			}
		}
		return err
	})
	last.Status = new(j.Status())
	last.Live = liveOf(last.Status)
	if err != nil {
		last.Error, last.Later = err.Error(), errors.Is(err, filesource.ErrNotRunning) || errors.Is(err, redo.ErrNotRunning)
	}
	_ = send(last) // a failure means that the client has gone
}

func liveOf(status *job.Status) *Live {
	s := status.Run
	return &Live{
		PID: os.Getpid(), Summary: s.Summary, Unreachable: s.Unreachable(), BacklogBytes: status.Backlog(), LastCheckpoint: s.LastCheckpoint,
		HeldBy: status.HeldBy,
	}
}

const socketName = "control.sock"

// withSocketAddress calls use with an address of the socket in dir. Addresses have
// about 100 bytes at most, so a deep directory is reached through a link.
func withSocketAddress[T any](dir string, use func(*net.UnixAddr) (*T, error)) (*T, error) {
	if len(dir)+len(socketName) >= 100 || dir[0] == '@' { // which would name an abstract socket
		absolute, err := filepath.Abs(dir)
		if err != nil {
			return nil, err
		}
		short, err := os.MkdirTemp("", "streamer-")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(short)
		dir = filepath.Join(short, "state")
		if err := os.Symlink(absolute, dir); err != nil {
			return nil, err
		}
	}
	return use(&net.UnixAddr{Net: "unix", Name: filepath.Join(dir, socketName)})
}
