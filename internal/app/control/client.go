package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	natsgo "github.com/nats-io/nats.go"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/redo"
	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/nats/natsclient"
	"github.com/streamer/streamer/internal/nats/natsstore"
)

var errNoProcess = errors.New("no process answers for the state")

// Status visits the receipts, and says how the pipeline stands. It describes the process
// that is using the state, if there is one. visit must be quick: the state waits for it.
func (s State) Status(ctx context.Context, visit func(filesource.Receipt)) (*Live, job.Status, error) {
	var saved job.Status
	read := func(store checkpoint.Store) (err error) {
		saved, err = job.Stopped(ctx, store)
		if err != nil {
			return err
		}
		return filesource.Receipts(ctx, store, func(receipt filesource.Receipt) error {
			saved.AddFile(receipt)
			visit(receipt)
			return ctx.Err()
		})
	}
	var last reply
	var err error
	if !s.inNATS() {
		last, err = s.reach(ctx, request{Receipts: true}, visit, read)
		saved.StateBytes = job.StateSize(s.Place)
	} else {
		if err := s.withStore(ctx, true, read); err != nil {
			return nil, saved, err
		}
		asking, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		last, _ = s.askSubject(asking, request{}) // the receipts are useful even if no process answers
	}
	switch {
	case last.Status != nil:
		return last.Live, *last.Status, err
	case last.Live != nil:
		return nil, saved, cmp.Or(err, errors.New("an older release runs the pipeline: ask it with that release, or restart it"))
	}
	saved.Assess()
	return nil, saved, err
}

// Redo has the chosen files read again. It returns how many they are, and
// whether a running process has taken them on.
func (s State) Redo(ctx context.Context, selection filesource.Selection) (count int, running bool, err error) {
	last, err := s.reach(ctx, request{Redo: &selection}, nil, func(store checkpoint.Store) (err error) {
		count, err = filesource.Redo(ctx, store, selection)
		return err
	})
	return count + last.Redone, last.Live != nil, err
}

// reach asks the running process, or else uses the store. It tries again while
// a process is starting or ending.
func (s State) reach(ctx context.Context, r request, visit func(filesource.Receipt), use func(checkpoint.Store) error) (last reply, err error) {
	policy := retry.Policy{
		Temporary:  func(err error) bool { return last.Later || errors.Is(err, checkpoint.ErrLocked) },
		FirstPause: retryPause, MaxPause: retryPause, Limit: answerTimeout,
	}
	err = policy.Do(ctx, func(ctx context.Context) (err error) {
		if s.inNATS() {
			last, err = s.askSubject(ctx, r)
		} else {
			last, err = s.askSocket(ctx, r, visit)
		}
		switch {
		case errors.Is(err, errNoProcess):
			return s.withStore(ctx, false, use)
		case last.Error != "":
			return errors.New(last.Error)
		}
		return err
	})
	return last, err
}

func (s State) askSocket(ctx context.Context, r request, visit func(filesource.Receipt)) (reply, error) {
	conn, err := withSocketAddress(s.Place, func(address *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, address) })
	if err != nil {
		return reply{}, errNoProcess
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	err = json.NewEncoder(conn).Encode(r)
	for replies := json.NewDecoder(conn); err == nil; {
		var next reply
		err = replies.Decode(&next)
		if err == nil && next.Receipt == nil {
			return next, nil
		} else if err == nil {
			visit(*next.Receipt)
		}
	}
	return reply{}, cmp.Or(ctx.Err(), fmt.Errorf("the pipeline stopped before it had answered (%s): try again", err.Error()))
}

func (s State) askSubject(ctx context.Context, r request) (last reply, err error) {
	conn, err := nats.Connect(s.Place, s.Connection)
	if err != nil {
		return last, err
	}
	defer conn.Close()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	natsclient.OnDenied(conn, end)
	encoded, err := json.Marshal(r)
	if err != nil {
		return last, err
	}
	message, err := conn.RequestWithContext(ctx, s.subject(), encoded)
	if errors.Is(err, natsgo.ErrNoResponders) {
		return last, errNoProcess
	} else if err != nil {
		return last, cmp.Or(context.Cause(ctx), err)
	}
	err = json.Unmarshal(message.Data, &last)
	return last, err
}

func (s State) withStore(ctx context.Context, readOnly bool, use func(checkpoint.Store) error) error {
	store, err := s.open(ctx, readOnly)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no state at %s: say where it is with --state, --name or -c", job.Shown(s.Place))
	} else if err != nil {
		return err
	}
	return cmp.Or(use(store), store.Close())
}

// open fails with fs.ErrNotExist where there is no state, and never creates one.
func (s State) open(ctx context.Context, readOnly bool) (checkpoint.Store, error) {
	if !s.inNATS() {
		if _, err := os.Stat(filepath.Join(s.Place, "state.db")); err != nil {
			return nil, err
		}
		return checkpoint.Open(s.Place)
	}
	store, err := natsstore.Open(ctx, s.Place, natsstore.Options{Connection: natsclient.Connection(s.Connection), ReadOnly: true})
	if err != nil || readOnly {
		return store, err
	}
	_ = store.Close()
	return natsstore.Open(ctx, s.Place, natsstore.Options{Connection: natsclient.Connection(s.Connection)})
}

// RedoRejects has the rejected records sent through the pipeline again. It returns what a
// running process has made of them, or nil if that is left to the next run.
func (s State) RedoRejects(ctx context.Context) (*redo.Result, error) {
	last, err := s.reach(ctx, request{RedoRejects: true}, nil, func(store checkpoint.Store) error { return redo.Request(ctx, store) })
	if err == nil && last.Live != nil && last.Rejects == nil {
		err = errors.New("the running process is an earlier version of streamer, which cannot redo rejects: restart it")
	}
	return last.Rejects, err
}
