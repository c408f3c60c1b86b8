package natsstore_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/checkpoint/storetest"
	"github.com/streamer/streamer/internal/nats/natsstore"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

func TestStoreConformance(t *testing.T) {
	t.Parallel()
	url, buckets := natstest.Start(t).URL, 0
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		buckets++
		bucket := fmt.Sprint(url, "/b", buckets)
		return func() (checkpoint.Store, error) { return natsstore.Open(t.Context(), bucket, natsstore.Options{}) }
	})
}

func openStore(t *testing.T, url string, options natsstore.Options) *natsstore.Store {
	t.Helper()
	store, err := natsstore.Open(t.Context(), url, options)
	expect.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func put(key, value string) checkpoint.Delta {
	delta := checkpoint.Delta{}
	delta.Put("t", key, []byte(value))
	return delta
}

func get(t *testing.T, store checkpoint.Store, key string) string {
	t.Helper()
	value, err := store.Get(t.Context(), "t", key)
	expect.NoError(t, err)
	return string(value)
}

func TestStoreStaysSmallAndReadableWhileBusy(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL
	if _, err := natsstore.Open(t.Context(), url+"/b", natsstore.Options{ReadOnly: true}); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("reading a missing state returned %v", err)
	}
	stale, store := openStore(t, url+"/b", natsstore.Options{}), openStore(t, url+"/b", natsstore.Options{})
	large := strings.Repeat("x", 400_000)
	expect.NoError(t, store.Save(t.Context(), put("large", large)))
	const saves = 1500
	var saving errgroup.Group
	saving.Go(func() error {
		for i := 1; i <= saves; i++ {
			delta := put("a", fmt.Sprint(i))
			delta.Put("t", "b", fmt.Append(nil, i))
			if err := store.Save(t.Context(), delta); err != nil {
				return err
			}
		}
		return nil
	})
	for seen := 0; seen < saves; {
		reader := openStore(t, url+"/b", natsstore.Options{ReadOnly: true})
		now, _ := strconv.Atoi(get(t, reader, "a"))
		if now < seen || get(t, reader, "a") != get(t, reader, "b") || get(t, reader, "large") != large || reader.Owner() != store.Owner() {
			t.Fatalf("after save %d a reader saw %d and %s", seen, now, get(t, reader, "b"))
		}
		expect.Error(t, reader.Save(t.Context(), put("a", "")), "only for reading")
		expect.NoError(t, reader.Close())
		seen = now
	}
	expect.NoError(t, saving.Wait())

	// The entry that the stale owner would write next was compacted away long ago.
	if err := stale.Save(t.Context(), put("a", "stale")); !errors.Is(err, checkpoint.ErrFenced) {
		t.Errorf("the stale owner's Save returned %v", err)
	}
	stream, err := natstest.Connect(t, url).Stream(t.Context(), "KV_b")
	expect.NoError(t, err)
	if state := stream.CachedInfo().State; state.Msgs > 300 || state.Bytes > 600_000 {
		t.Errorf("the bucket has %d values in %d bytes", state.Msgs, state.Bytes)
	}
}

func TestSaveWhoseAnswerIsLost(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL
	proxy := natstest.NewProxy(t, url)
	store := openStore(t, proxy.URL+"/b", natsstore.Options{})
	proxy.MuteAt("unanswered")
	var saving errgroup.Group
	saving.Go(func() error { return store.Save(t.Context(), put("k", "unanswered")) })
	natstest.Await(t, url, "$KV.b.state.0.log.2", 1)
	proxy.Cut()
	proxy.Mend()
	expect.NoError(t, saving.Wait())
	expect.NoError(t, store.Save(t.Context(), put("next", "too")))
	if next := openStore(t, url+"/b", natsstore.Options{}); get(t, next, "k") != "unanswered" || get(t, next, "next") != "too" {
		t.Error("a save is missing")
	}
}

func TestStoreRefusals(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL
	js := natstest.Connect(t, url)
	open := func(bucket string) error {
		_, err := natsstore.Open(t.Context(), url+"/"+bucket, natsstore.Options{})
		return err
	}
	expect.Error(t, open("a.b"), "name a bucket")

	_, err := js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "fleeting", TTL: time.Hour})
	expect.NoError(t, err)
	expect.Error(t, open("fleeting"), "without a TTL")

	natstest.CreateStream(t, url, jetstream.StreamConfig{
		Name: "KV_renaming", Subjects: []string{"$KV.renaming.>"}, Discard: jetstream.DiscardNew,
		SubjectTransform: &jetstream.SubjectTransformConfig{Source: ">", Destination: "other.>"},
	})
	expect.Error(t, open("renaming"), "subject_transform")

	store := openStore(t, url+"/holed", natsstore.Options{})
	for _, key := range []string{"a", "b"} {
		expect.NoError(t, store.Save(t.Context(), put(key, "1")))
	}
	stream, err := js.Stream(t.Context(), "KV_holed")
	expect.NoError(t, err)
	expect.NoError(t, stream.Purge(t.Context(), jetstream.WithPurgeSubject("$KV.holed.state.0.log.2")))
	expect.Error(t, open("holed"), "damaged")

	_, err = js.Publish(t.Context(), "$KV.holed.state.0.log.9", []byte(`{"Version":999}`))
	expect.NoError(t, err)
	expect.Error(t, open("holed"), "upgrade streamer")

	expect.NoError(t, js.DeleteKeyValue(t.Context(), "holed"))
	expect.Error(t, store.Save(t.Context(), put("a", "2")), "lost state")
}
