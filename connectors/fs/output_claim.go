package fs

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink"
)

const (
	outputClaimPrefix = ".streamer-"
	outputMarkFormat  = "begun-%d"
	// outputClaimsTable maps the name of each claim to the id of its stage.
	outputClaimsTable = "claims"
)

// An outputClaim binds a directory to one output of one state. It is the hidden
// folder .streamer-STATE-OUTPUT, with a folder for each lane. There, the name of
// an empty file marks how far the lane had come when it last published.
type outputClaim struct {
	id               string
	dir, claim, lane string
	marked           uint64
	// trusted says that a checkpoint or this run vouches for the lane's folder.
	trusted bool
}

func newOutputClaim(dir, stageID string, owner checkpoint.Owner) outputClaim {
	sum := sha256.Sum256([]byte(stageID))
	claim := filepath.Join(dir, fmt.Sprintf("%s%s-%x", outputClaimPrefix, owner.ID, sum[:4]))
	return outputClaim{id: owner.ID, dir: dir, claim: claim, lane: filepath.Join(claim, strconv.Itoa(owner.Lane))}
}

// claimedID returns the stage id under which a state has claimed a directory, or
// else id. So a directory keeps its progress if it is moved or spelled another way.
// A failure here leaves the claim unrecognised, which check then refuses.
func claimedID(store checkpoint.Store, dir, id string) string {
	if _, err := os.Stat(newOutputClaim(dir, id, store.Owner()).claim); err == nil {
		return id
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), outputClaimPrefix) {
			if earlier, _ := store.Get(context.Background(), outputClaimsTable, entry.Name()); earlier != nil {
				return string(earlier)
			}
		}
	}
	return id
}

// remember tells claimedID of the claim. No checkpoint may be under way.
func (c *outputClaim) remember(ctx context.Context, stage *flow.Stage) error {
	store, name := stage.Pipeline().Store(), filepath.Base(c.claim)
	if known, err := store.Get(ctx, outputClaimsTable, name); err != nil || known != nil {
		return err
	}
	delta := checkpoint.Delta{}
	delta.Put(outputClaimsTable, name, []byte(stage.ID()))
	return store.Save(ctx, delta)
}

// check refuses a directory that does not match the state. A disposable one may
// have been removed, as long as nothing was waiting in it.
func (c *outputClaim) check(past filesink.Past, disposable bool) error {
	entries, err := os.ReadDir(c.lane)
	if disk.Ignore(err, os.ErrNotExist) != nil {
		return err
	}
	for _, entry := range entries {
		var begun uint64
		if _, err := fmt.Sscanf(entry.Name(), outputMarkFormat, &begun); err == nil {
			c.marked = max(c.marked, begun)
		}
	}
	switch {
	case c.marked > past.Begun:
		return errors.New("it holds parts that this state does not know, as if the state were an old copy: use the current --state, or name another output")
	case err == nil && past.Begun > 0:
		c.trusted = true
		return nil
	case past.Pending:
		return fmt.Errorf("%s is missing, with records that were not yet published: put it back, or start again with a new --state and output", c.lane)
	case past.Begun > 0 && !disposable:
		return fmt.Errorf("this state has written to it, and %s is now missing: put it back; or use a new --state to write everything again; "+
			"or create that folder to go on with new records only", c.lane)
	}
	return checkUnclaimed(c.dir, c.id, filepath.Base(c.claim))
}

// take makes the claim, unless it is there.
func (c *outputClaim) take(fsys disk.FS) error {
	if _, err := os.Stat(c.lane); err == nil && c.trusted {
		return nil
	}
	for _, dir := range []string{c.dir, c.claim, c.lane} {
		if err := disk.MkdirAll(fsys, dir, 0o777); err != nil {
			return err
		}
	}
	c.trusted = true
	// Of two pipelines that start together, at least one sees the other here.
	return checkUnclaimed(c.dir, c.id, filepath.Base(c.claim))
}

// mark needs no sync: a mark that lags only makes check miss an old state.
func (c *outputClaim) mark(fsys disk.FS, begun uint64) error {
	if begun <= c.marked {
		return nil
	}
	name := func(begun uint64) string { return filepath.Join(c.lane, fmt.Sprintf(outputMarkFormat, begun)) }
	err := fsys.Rename(name(c.marked), name(begun))
	if errors.Is(err, os.ErrNotExist) {
		var file disk.File
		if file, err = fsys.Create(name(begun), 0o666); err == nil {
			err = file.Close()
		}
	}
	c.marked = begun
	return disk.Ignore(err, os.ErrExist)
}

// explain says why a hidden file went missing under a running pipeline.
func (c *outputClaim) explain(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%w: the output was changed while in use; consumers must leave %s in place", err, c.claim)
	}
	return err
}

// checkUnclaimed refuses a directory with output that is not of this state and claim.
func checkUnclaimed(dir, id, claim string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return disk.Ignore(err, os.ErrNotExist)
	}
	_, claimErr := os.Stat(filepath.Join(dir, claim))
	claimed := claim != "" && claimErr == nil // by another lane, or by this one before a crash
	for _, entry := range entries {
		name := entry.Name()
		ours := id != "" && strings.Contains(name, "-"+id)
		switch isClaim := strings.HasPrefix(name, outputClaimPrefix); {
		case name == claim:
		case isClaim && ours:
			return errors.New("it is another of this pipeline's outputs, or a copy of one: give it only once")
		case isClaim:
			return fmt.Errorf("it belongs to another state: use that --state, or name another output, or remove the directory with its %s", name)
		case !claimed && !ours && (name == filesink.Success || strings.HasPrefix(name, filesink.Prefix) || entry.IsDir() && strings.Contains(name, "=")):
			return fmt.Errorf("it holds earlier output (%s) that this state does not know: use the --state that wrote it, or name another output, or empty it", name)
		}
	}
	return nil
}
