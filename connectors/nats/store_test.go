package nats_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/checkpoint/storetest"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

func TestStoreConformance(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		bucket := url + "/" + newSubject()
		return func() (checkpoint.Store, error) { return nats.OpenStore(t.Context(), bucket, nats.StoreOptions{}) }
	})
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
	if _, err := nats.OpenStore(t.Context(), url+"/b", nats.StoreOptions{ReadOnly: true}); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("reading a missing state returned %v", err)
	}
	stale, store := openStore(t, url+"/b", nats.StoreOptions{}), openStore(t, url+"/b", nats.StoreOptions{})
	large := strings.Repeat("x", 400_000)
	expect.NoError(t, store.Save(t.Context(), put("large", large)))
	const saves = 1500
	wait := background(func() error {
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
		reader := openStore(t, url+"/b", nats.StoreOptions{ReadOnly: true})
		now, _ := strconv.Atoi(get(t, reader, "a"))
		if now < seen || get(t, reader, "a") != get(t, reader, "b") || get(t, reader, "large") != large || reader.Owner() != store.Owner() {
			t.Fatalf("after save %d a reader saw %d and %s", seen, now, get(t, reader, "b"))
		}
		expect.Error(t, reader.Save(t.Context(), put("a", "")), "only for reading")
		expect.NoError(t, reader.Close())
		seen = now
	}
	expect.NoError(t, wait())

	// The entry that the stale owner would write next is long compacted away.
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
	store := openStore(t, proxy.URL+"/b", nats.StoreOptions{})
	proxy.MuteAt("unanswered")
	wait := background(func() error { return store.Save(t.Context(), put("k", "unanswered")) })
	natstest.Await(t, url, "$KV.b.state.0.log.2", 1)
	proxy.Cut()
	proxy.Mend()
	expect.NoError(t, wait())
	expect.NoError(t, store.Save(t.Context(), put("next", "too")))
	if next := openStore(t, url+"/b", nats.StoreOptions{}); get(t, next, "k") != "unanswered" || get(t, next, "next") != "too" {
		t.Error("a save is missing")
	}
}

func TestStoreRefusals(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL
	js := natstest.Connect(t, url)
	open := func(bucket string) error {
		_, err := nats.OpenStore(t.Context(), url+"/"+bucket, nats.StoreOptions{})
		return err
	}
	expect.Error(t, open("a.b"), "name a bucket")

	_, err := js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "fleeting", TTL: time.Hour})
	expect.NoError(t, err)
	expect.Error(t, open("fleeting"), "without a TTL")

	store := openStore(t, url+"/holed", nats.StoreOptions{})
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
