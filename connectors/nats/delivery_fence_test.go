package nats_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/nats/natsclient"
	"github.com/streamer/streamer/internal/nats/natsstore"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

// freezingStore stops its sink at the worst moment: it has learnt that the state
// is its own, and is about to commit a batch.
type freezingStore struct {
	checkpoint.Store
	passes       int
	frozen, thaw chan struct{}
}

func (f *freezingStore) Capabilities() checkpoint.Capabilities {
	return checkpoint.Capabilities{Confirm: f.confirm}
}

func (f *freezingStore) confirm(ctx context.Context) error {
	err := f.Store.Capabilities().Confirm(ctx)
	f.passes--
	if f.passes == -1 {
		close(f.frozen)
		<-f.thaw
	}
	return err
}

func TestSharedState(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (string, int){
		"one server": func(t *testing.T) (string, int) { return natstest.Start(t).URL, 1 },
		"cluster":    func(t *testing.T) (string, int) { return natstest.StartCluster(t).URL, 3 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, replicas := start(t)
			// In each test another producer publishes to the same subject.
			busy := func(name string, test func(t *testing.T, url, subject string)) {
				t.Run(name, func(t *testing.T) {
					subject := newSubject()
					natstest.CreateStream(t, url, jetstream.StreamConfig{
						Name: subject, Subjects: []string{subject}, AllowAtomicPublish: true, Duplicates: window, Replicas: replicas,
					})
					produce(t, url, subject)
					test(t, url, subject)
				})
			}
			busy("frozen before its only message", frozenWriters(1, 0))
			busy("frozen in its second batch", frozenWriters(2500, 1))
			busy("two frozen", frozenWriters(2500, 0, 1))
			busy("lanes", testLanes)
		})
	}
}

// frozenWriters has each writer commit a number of batches and freeze. They wake
// after one more writer has finished, and the server has forgotten all message ids.
func frozenWriters(count int, passes ...int) func(t *testing.T, url, subject string) {
	return func(t *testing.T, url, subject string) {
		lines, thaw := numbered("a", count), make(chan struct{})
		build := publishing(nats.Output{URL: url + "/" + subject}, lines)
		var stale []func() error
		for _, n := range passes {
			store := &freezingStore{openStore(t, url+"/"+subject, nats.StoreOptions{}), n, make(chan struct{}), thaw}
			stale = append(stale, background(func() error { return run(t.Context(), flow.Options{Store: store}, build) }))
			<-store.frozen
		}
		expect.NoError(t, run(t.Context(), flow.Options{Store: openStore(t, url+"/"+subject, nats.StoreOptions{})}, build))
		outlastWindow(t, url, subject)
		close(thaw)
		for _, wait := range stale {
			if err := wait(); !errors.Is(err, checkpoint.ErrFenced) {
				t.Errorf("the stale writer returned %v, want ErrFenced", err)
			}
		}
		wantSame(t, ours(t, url, subject), lines)
	}
}

// testLanes has more writers at once than a stream has open batches.
func testLanes(t *testing.T, url, subject string) {
	const lanes, each = 64, 60
	conn, err := nats.Connect(url, nats.Connection{})
	expect.NoError(t, err)
	defer conn.Close()
	owners := make([]checkpoint.Owner, lanes)
	var all errgroup.Group
	for lane := range lanes {
		all.Go(func() error {
			store, err := natsstore.Open(t.Context(), url+"/"+subject, natsstore.Options{Connection: natsclient.Connection{Conn: conn}, Lane: lane})
			if err != nil {
				return err
			}
			defer store.Close()
			owners[lane] = store.Owner()
			lines := numbered(fmt.Sprint(lane), each)
			return run(t.Context(), flow.Options{Store: store, Workers: 1},
				publishing(nats.Output{URL: url + "/" + subject, Connection: nats.Connection{Conn: conn}}, lines[:each/2], lines[each/2:]))
		})
	}
	expect.NoError(t, all.Wait())
	got := map[string][]string{}
	for _, line := range ours(t, url, subject) {
		lane, _, _ := strings.Cut(line, "-")
		got[lane] = append(got[lane], line)
	}
	for lane, owner := range owners {
		if want := (checkpoint.Owner{ID: owners[0].ID, Lane: lane, Epoch: 1}); owner != want {
			t.Errorf("got the owner %+v, want %+v", owner, want)
		}
		wantSame(t, got[fmt.Sprint(lane)], numbered(fmt.Sprint(lane), each))
	}
}

func TestSharedStateNeedsAtomicBatches(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL
	natstest.CreateStream(t, url, jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out"}})
	// The wrapper must not hide that the state can be taken over.
	wrapped := struct{ checkpoint.Store }{openStore(t, url+"/state", nats.StoreOptions{})}
	options, lines := flow.Options{Store: wrapped}, numbered("a", 3)
	expect.Error(t, run(t.Context(), options, publishing(nats.Output{URL: url + "/out"}, lines)), "nats stream edit OUT", "nats.Output.AtLeastOnce")
	expect.NoError(t, run(t.Context(), options, publishing(nats.Output{URL: url + "/out", AtLeastOnce: true}, lines)))
	wantSame(t, ours(t, url, "out"), lines)
}
