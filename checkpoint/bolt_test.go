package checkpoint

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/disktest"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func entries(t *testing.T, store Store) map[string]string {
	all := map[string]string{}
	for _, table := range []string{"small", "large"} {
		expect.NoError(t, store.Scan(t.Context(), table, func(key string, value []byte) error {
			all[table+"/"+key] = string(value)
			return nil
		}))
	}
	return all
}

// savedState returns a state file and what it holds. Its last save changes no
// entry, since bbolt goes back to the one before if the newest header is damaged.
func savedState(t *testing.T) ([]byte, map[string]string) {
	dir := t.TempDir()
	store, err := Open(dir)
	expect.NoError(t, err)
	for round := range 3 {
		delta := Delta{}
		delta.Put("small", "offset", fmt.Append(nil, round))
		delta.Put("large", "long", bytes.Repeat([]byte{byte(round)}, 9000))
		for i := range 150 {
			delta.Put("large", fmt.Sprint("file-", round, i), fmt.Appendf(nil, "%040d", i))
		}
		expect.NoError(t, store.Save(t.Context(), delta))
	}
	want := entries(t, store)
	expect.NoError(t, errors.Join(store.Save(t.Context(), Delta{}), store.Close()))
	content, err := os.ReadFile(filepath.Join(dir, "state.db"))
	expect.NoError(t, err)
	return bytes.TrimRight(content, "\x00"), want
}

func TestDamageIsHarmlessOrRefused(t *testing.T) {
	saved, want := savedState(t)
	page := os.Getpagesize()
	saved = append(saved, make([]byte, 4*page-len(saved)%page)...)
	random := rand.New(rand.NewPCG(3, 4))
	for name, damage := range map[string]func(file []byte) []byte{
		"flipped bit": func(file []byte) []byte {
			file[random.IntN(len(file))] ^= 1 << random.IntN(8)
			return file
		},
		"flipped bit in a page's header": func(file []byte) []byte {
			file[random.IntN(len(file)/page)*page+random.IntN(48)] ^= 1 << random.IntN(8)
			return file
		},
		"zeroed sector": func(file []byte) []byte {
			clear(file[random.IntN(len(file)/512)*512:][:512])
			return file
		},
		"noise": func(file []byte) []byte {
			_, _ = rand.NewChaCha8([32]byte{byte(random.Uint32())}).Read(file[random.IntN(len(file)/page)*page:][:page])
			return file
		},
		"cut short": func(file []byte) []byte { return file[:1+random.IntN(len(file))] },
	} {
		random = rand.New(rand.NewPCG(3, uint64(len(name))))
		refused := 0
		for trial := range trials {
			dir := filepath.Join(t.TempDir(), "state")
			expect.NoError(t, errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "state.db"), damage(bytes.Clone(saved)), 0o600)))
			store, err := Open(dir)
			if errors.Is(err, ErrDamaged) && strings.Contains(err.Error(), dir) {
				refused++
				continue
			}
			if err != nil {
				t.Fatalf("%s, trial %d: %v", name, trial, err)
			}
			if !maps.Equal(entries(t, store), want) {
				t.Errorf("%s, trial %d: the state opened with other entries", name, trial)
			}
			expect.NoError(t, store.Close())
		}
		if refused == 0 {
			t.Errorf("%s: no trial hit anything", name)
		}
	}
}

const trials = 60

func TestNewerStateIsRefusedAndLeftAlone(t *testing.T) {
	dir := t.TempDir()
	store, err := Open(dir)
	expect.NoError(t, err)
	delta := Delta{}
	delta.Put(ownerTable, ownerKey, fmt.Appendf(nil, `{"Version": %d, "ID": ["changed"]}`, Version+1))
	expect.NoError(t, errors.Join(store.Save(t.Context(), delta), store.Close()))
	before, _ := os.ReadFile(filepath.Join(dir, "state.db"))
	for range 2 {
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "upgrade streamer") {
			t.Errorf("got %v", err)
		}
	}
	if after, _ := os.ReadFile(filepath.Join(dir, "state.db")); !bytes.Equal(before, after) {
		t.Error("the state was changed")
	}
}

func TestBlobsSurviveAPowerCutAndNeedEverySync(t *testing.T) {
	try := func(skip string) (syncs []string, err error) {
		root := t.TempDir()
		fsys := disktest.New(root)
		fsys.SkipSync = skip
		store, err := openOn(fsys, filepath.Join(root, "parent", "state"))
		expect.NoError(t, err)
		blob, err := store.Blobs().Create(t.Context(), "b")
		expect.NoError(t, err)
		_, err = io.WriteString(blob, "content")
		expect.NoError(t, errors.Join(err, blob.Close(), store.Close(), fsys.Reboot(disktest.Everything)))
		content, err := os.ReadFile(filepath.Join(root, "parent", "state", "blobs", "b"))
		if string(content) != "content" {
			err = cmp.Or(err, io.ErrUnexpectedEOF)
		}
		return fsys.Syncs(), err
	}
	syncs, err := try("")
	expect.NoError(t, err)
	for _, skip := range syncs {
		if _, err := try(skip); err == nil {
			t.Errorf("nothing is lost without the sync of %s", skip)
		}
	}
}

func TestTransientKeepsOnlyBlobs(t *testing.T) {
	store, ctx := Transient(), t.Context()
	delta := Delta{}
	delta.Put("t", "k", []byte("v"))
	expect.NoError(t, store.Save(ctx, delta))
	if value, err := store.Get(ctx, "t", "k"); value != nil || err != nil {
		t.Errorf("Get = %q, %v", value, err)
	}
	blob, err := store.Blobs().Create(ctx, "b")
	expect.NoError(t, err)
	_, err = io.WriteString(blob, "content")
	expect.NoError(t, errors.Join(err, blob.Close()))
	reader, err := store.Blobs().Open(ctx, "b")
	expect.NoError(t, err)
	if content, err := io.ReadAll(reader); string(content) != "content" || err != nil {
		t.Errorf("read %q, %v", content, err)
	}
	expect.NoError(t, store.Close())
	if _, err := store.Blobs().Open(ctx, "b"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after Close, Open returned %v", err)
	}
}
