package filesink

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/testutil/disktest"
	"github.com/streamer/streamer/internal/testutil/expect"
)

type crashMode struct {
	Options
	sealed, durable, consumed, noExchange, remote bool
}

// With an interval of an hour, the first checkpoint publishes, and later ones leave parts open.
var crashModes = map[string]crashMode{
	"directory":              {Options: Options{Path: "out", RollSize: 30}},
	"directory, partitioned": {Options: Options{Path: "new/out", PartitionBy: []string{"k", "l"}, Compress: Zstd}},
	"directory, sealed":      {Options: Options{Path: "out"}, sealed: true},
	"file":                   {Options: Options{Path: "out.txt.gz"}},
	"overwrite":              {Options: Options{Path: "out", Overwrite: true}},
	"overwrite in two steps": {Options: Options{Path: "out", Overwrite: true}, noExchange: true},
	"overwrite a file":       {Options: Options{Path: "out.txt", Overwrite: true}},
	"state":                  {Options: Options{Path: "out", RollInterval: time.Hour, RollSize: 30}, durable: true},
	"state, consumed":        {Options: Options{Path: "out", RollInterval: -1}, durable: true, consumed: true},
	"state, compressed":      {Options: Options{Path: "out", RollInterval: time.Hour, Compress: Gzip}, durable: true},
	"state, sealed":          {Options: Options{Path: "out", RollInterval: time.Hour}, durable: true, sealed: true},
	"state, partitioned":     {Options: Options{Path: "out", RollInterval: time.Hour, PartitionBy: []string{"k", "l"}}, durable: true},
	"state, bad records":     {Options: Options{Path: "out", RollInterval: time.Hour, OmitEmpty: true}, durable: true},

	"remote, overwrite":         {Options: Options{Path: "out", Overwrite: true, PartitionBy: []string{"k"}}, remote: true, noExchange: true},
	"remote, overwrite a file":  {Options: Options{Path: "out.txt", Overwrite: true}, remote: true, noExchange: true},
	"remote state, consumed":    {Options: Options{Path: "out", RollInterval: -1}, remote: true, durable: true, consumed: true},
	"remote state, partitioned": {Options: Options{Path: "out", RollInterval: time.Hour, PartitionBy: []string{"k"}}, remote: true, durable: true, sealed: true},
}

var crashRounds = [][]string{{"a,x,1", "a,x,2"}, {"a,x,3", "b,y,4"}, {"b,y,5", "a,x,6", "a,x,7"}, {"a,x,8"}}

// A crashTrial is one failure of one run, and what follows it.
type crashTrial struct {
	crashMode
	step     int
	fault    error
	loss     disktest.Loss
	skipSync string
}

// run returns the file system, and whether the run came as far as the failure.
func (c crashTrial) run(root string) (fsys *disktest.FS, failed bool, err error) {
	if err := cmp.Or(os.RemoveAll(root), os.Mkdir(root, 0o777)); err != nil {
		return nil, false, err
	}
	fsys = disktest.New(root)
	fsys.NoExchange = c.noExchange
	job := testJob{Options: c.Options, sealed: c.sealed, remote: c.remote, rounds: crashRounds, disk: fsys}
	job.Path = filepath.Join(root, c.Path)
	old := job
	old.rounds = nil
	if c.Overwrite {
		old.rounds = [][]string{{"a,x,old"}}
		if err := cmp.Or(old.run(), fsys.Reboot(disktest.Content)); err != nil {
			return nil, false, err
		}
	}
	state := newFakeState("state")
	state.around = func(save func() error) error {
		return cmp.Or(fsys.Step(save), fsys.Step(func() error { return nil })) // it may fail after it is made
	}
	first := job
	if c.durable {
		first = job.on(state)
	}
	fsys.SkipSync = c.skipSync
	fsys.FailAt(c.step, c.fault)
	runErr := first.run()
	failed = fsys.Failed()
	if runErr != nil && (!failed || !errors.Is(runErr, c.fault)) {
		return fsys, failed, fmt.Errorf("the run failed with another error: %w", runErr)
	}
	if err := fsys.Reboot(c.loss); err != nil {
		return fsys, failed, err
	}
	if runErr == nil {
		if err := job.complete(); err != nil {
			return fsys, failed, fmt.Errorf("after a run that reported success: %w", err)
		}
	}
	if c.durable {
		return fsys, failed, c.resume(fsys, job, state)
	}
	return fsys, failed, c.repeat(job, old)
}

func (c crashTrial) resume(fsys *disktest.FS, job testJob, state *fakeState) error {
	// Whatever is visible must be whole.
	taken, err := visibleRecords(job.Path)
	if err != nil {
		return err
	}
	if c.consumed {
		names, _ := visibleFiles(job.Path)
		for _, name := range names {
			if err := cmp.Or(fsys.Remove(name), fsys.SyncDir(filepath.Dir(name))); err != nil {
				return err
			}
		}
	} else {
		taken = nil
	}
	if err := job.on(state).run(); err != nil {
		return fmt.Errorf("recovering: %w", err)
	}
	for _, name := range listTree(job.Path) {
		if strings.HasPrefix(name, ".") && strings.Count(name, "/") == 2 && !strings.Contains(name, "begun") {
			return fmt.Errorf("recovery left %s", name)
		}
	}
	if err := fsys.Reboot(disktest.Everything); err != nil {
		return err
	}
	for range 2 { // with nothing new
		if err := job.on(state).run(); err != nil {
			return fmt.Errorf("in a further run: %w", err)
		}
	}
	got, err := visibleRecords(job.Path)
	return cmp.Or(err, job.matches(append(taken, got...)))
}

func (c crashTrial) repeat(job, old testJob) error {
	oldOrNew := func() error {
		if _, err := os.Stat(job.Path); err != nil {
			return old.matches(nil)
		}
		if err := job.complete(); err != nil && (!c.Overwrite || old.complete() != nil) {
			return err
		}
		return manifestIsTrue(job.Path)
	}
	if _, err := os.Stat(job.Path); err == nil || !c.noExchange {
		if err := oldOrNew(); err != nil {
			return fmt.Errorf("after the crash: %w", err)
		}
	}
	job.Overwrite = true
	failing := job
	failing.fail = errors.New("bad input")
	if err := failing.run(); !errors.Is(err, failing.fail) {
		return fmt.Errorf("the next run: %w", err)
	}
	if err := oldOrNew(); err != nil {
		return fmt.Errorf("after the next run failed: %w", err)
	}
	if entries, _ := os.ReadDir(filepath.Dir(job.Path)); len(entries) > 1 || len(entries) == 1 && entries[0].Name()[0] == '.' {
		return fmt.Errorf("the next run left %v", entries)
	}
	return cmp.Or(job.run(), job.complete())
}

func manifestIsTrue(dir string) error {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return err
	}
	content, err := os.ReadFile(filepath.Join(dir, Success))
	manifest, ours := ParseManifest(content)
	names, _ := visibleFiles(dir)
	if !ours || len(manifest.Parts) != len(names) {
		return cmp.Or(err, fmt.Errorf("the manifest of %d parts is %q", len(names), content))
	}
	for _, part := range manifest.Parts {
		if records, err := partRecords(filepath.Join(dir, part.Name)); err != nil || int64(len(records)) != part.Records {
			return cmp.Or(err, fmt.Errorf("the manifest says %+v of %d records", part, len(records)))
		}
	}
	return nil
}

// everyStep makes each step fail in turn, until a run ends before the failure. It returns the syncs that were made.
func (c crashTrial) everyStep(root string, losses ...disktest.Loss) (syncs map[string]bool, err error) {
	syncs = map[string]bool{}
	for _, c.loss = range losses {
		for failed, step := true, 1; failed; step++ {
			c.step = step
			var fsys *disktest.FS
			fsys, failed, err = c.run(root)
			if err != nil {
				return nil, fmt.Errorf("%w at step %d, losing %s: %w", c.fault, step, c.loss, err)
			}
			for _, name := range fsys.Syncs() {
				syncs[name] = true
			}
		}
	}
	return syncs, nil
}

// crashRoot prefers memory, since the trials make very many files.
func crashRoot(t *testing.T) string {
	root, err := os.MkdirTemp("/dev/shm", "streamer-test-")
	if err != nil {
		root, err = filepath.EvalSymlinks(t.TempDir())
	}
	expect.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	return filepath.Join(root, "disk")
}

func TestOutputSurvivesPowerCutsAndNeedsEverySync(t *testing.T) {
	for name, mode := range crashModes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root, trial := crashRoot(t), crashTrial{crashMode: mode, fault: disktest.ErrCrash}
			syncs, err := trial.everyStep(root, disktest.Losses...)
			expect.NoError(t, err)
			if len(syncs) < 2 {
				t.Fatalf("only these syncs were made: %v", syncs)
			}
			for _, trial.skipSync = range slices.Sorted(maps.Keys(syncs)) {
				if !strings.Contains(trial.skipSync, ".go:") { // the test's own, as a consumer
					continue
				}
				if _, err := trial.everyStep(root, disktest.Everything, disktest.AllButLastOne); err == nil {
					t.Errorf("nothing is lost without the sync of %s", trial.skipSync)
				}
			}
		})
	}
}

// A failed sync also drops the data, as on Linux.
func TestOutputSurvivesFullDisksAndFailedSyncs(t *testing.T) {
	for name, mode := range crashModes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := crashTrial{crashMode: mode, fault: disk.Advise(syscall.ENOSPC)}.everyStep(crashRoot(t), disktest.Nothing)
			expect.NoError(t, err)
		})
	}
}
