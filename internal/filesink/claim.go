package filesink

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/base/option"
)

const (
	// hiddenPrefix starts the names that streamer keeps in an output for itself.
	hiddenPrefix = ".streamer-"
	// claimsTable maps the name of each claim on a directory to the id of its stage.
	claimsTable = "claims"
)

// A claim binds a folder to one output of one state, so that two states never mix
// their parts, and a state notices when its output has been swapped or lost. Each
// lane of the state keeps its own record in the folder, which also holds its progress.
type claim struct {
	*run
	record claimRecord
	phase  claimPhase
	// published is the progress that the record holds.
	published progress
}

// A claimPhase is how much a run knows of its lane's record.
type claimPhase int

const (
	// claimAbsent says that there is no record.
	claimAbsent claimPhase = iota
	// claimUnconfirmed says that there may be one, but that it may not be durable,
	// and that no search for other claims has followed it.
	claimUnconfirmed
	// claimHeld says that this run made the record, or that a checkpoint followed it.
	claimHeld
	// claimContested says that this run made the record, and then found another's.
	claimContested
)

// A progress is how far a lane had come when it last published.
type progress struct {
	// begun is that commit's count of parts begun.
	begun uint64
	// last is the token of that commit's last part, in a store that has tokens.
	last string
}

// A claimRecord is one lane's part of a claim, in the form that suits the store.
// Its name in the output's folder starts with the claimName.
type claimRecord interface {
	// read fails with fs.ErrNotExist if there is no record.
	read(ctx context.Context) (progress, error)
	// create makes the record durably, unless it is there.
	create(ctx context.Context) error
	update(ctx context.Context, from, to progress) error
	// remove is for the end of a run, and waits out no outage.
	remove(ctx context.Context) error
	// missing returns the error for a record that is gone although the state has
	// written to the folder. That is nil for a disposable output, unless pending
	// parts were lost with the record.
	missing(pending, disposable bool) error
	// siblings visits the names in the output's folder that start with prefix, until
	// visit returns false. It may leave out the folders that are no partitions or claims.
	siblings(ctx context.Context, prefix string, visit func(name string, isFolder bool) bool) error
}

// claimName returns .streamer-STATE-OUTPUT.
func claimName(owner checkpoint.Owner, stageID string) string {
	sum := sha256.Sum256([]byte(stageID))
	return fmt.Sprintf("%s%s-%x", hiddenPrefix, owner.ID, sum[:4])
}

// check refuses a folder that does not match the state.
func (c *claim) check(ctx context.Context, past history) (err error) {
	c.published, err = c.record.read(ctx)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case c.published.begun > past.Begun:
		return option.Error("it holds parts that this state does not know, as if the state were an old copy: use the current --state, or name another output")
	case past.Begun > 0:
		c.phase = claimHeld
		return nil
	default:
		c.phase = claimUnconfirmed
	}
	claimed, err := c.checkOtherClaims(ctx)
	if err == nil && past.Begun > 0 {
		// An output of bad records may be cleared away between runs.
		err = c.record.missing(past.Pending, c.OmitEmpty)
	}
	if err != nil || claimed {
		return err
	}
	return c.checkEarlierOutput(ctx)
}

// checkOtherClaims refuses a folder with another's claim. It reports whether any lane has
// claimed it for this output.
func (c *claim) checkOtherClaims(ctx context.Context) (claimed bool, err error) {
	own, other := claimName(c.owner, c.stage.StateID()), ""
	err = c.record.siblings(ctx, hiddenPrefix, func(name string, _ bool) bool {
		if strings.HasPrefix(name, own) {
			claimed = true
		} else {
			other = name
		}
		return other == ""
	})
	switch {
	case err != nil || other == "":
		return claimed, err
	case strings.HasPrefix(other, hiddenPrefix+c.owner.ID+"-"):
		return false, errors.New("it is another of this pipeline's outputs, or a copy of one: give it only once")
	}
	return false, option.Errorf("it belongs to another state or run: use that --state, or name another output, or remove all that it holds, with its %q", other)
}

// checkEarlierOutput refuses an unclaimed folder that holds what looks like output.
func (c *claim) checkEarlierOutput(ctx context.Context) error {
	var earlier string
	err := c.record.siblings(ctx, "", func(name string, isFolder bool) bool {
		isOutput := name == Success || strings.HasPrefix(name, Prefix) || isFolder && isPartition(name)
		if name == DeltaLog || isOutput && !strings.Contains(name, "-"+c.owner.ID) {
			earlier = name
		}
		return earlier == ""
	})
	switch {
	case err != nil || earlier == "":
		return err
	case earlier == DeltaLog:
		return errIsTable
	}
	// Another lane may have claimed the folder, and written to it, meanwhile.
	if claimed, err := c.checkOtherClaims(ctx); err != nil || claimed {
		return err
	}
	return option.Errorf("it holds earlier output (%q) that this state does not know: use the --state that wrote it, or name another output, or empty it", earlier)
}

// take makes the lane's record, unless it is held.
func (c *claim) take(ctx context.Context) error {
	if c.phase == claimHeld {
		return nil
	}
	c.phase = claimUnconfirmed
	if err := c.record.create(ctx); err != nil {
		return err
	}
	// Of two pipelines that start together, at least one sees the other here.
	_, err := c.checkOtherClaims(ctx)
	switch {
	case err == nil:
		c.phase = claimHeld
	case !isUnavailable(err) && ctx.Err() == nil:
		c.phase = claimContested
	}
	return err
}

// retake is take for a folder that may have been cleared away since it was claimed.
func (c *claim) retake(ctx context.Context) error {
	if c.phase == claimHeld {
		if _, err := c.record.read(ctx); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		c.phase = claimAbsent
	}
	return c.take(ctx)
}

// advance records that all parts of a commit are visible.
func (c *claim) advance(ctx context.Context, to progress) error {
	if err := c.record.update(ctx, c.published, to); err != nil {
		return err
	}
	c.published = to
	return nil
}

// rememberID saves the stage's id under the claim's name, for claimedID. No
// checkpoint may be under way.
func (c *claim) rememberID(ctx context.Context) error {
	state, name := c.stage.Pipeline().Store(), claimName(c.owner, c.stage.StateID())
	if known, err := state.Get(ctx, claimsTable, name); err != nil || known != nil {
		return err
	}
	delta := checkpoint.Delta{}
	delta.Put(claimsTable, name, []byte(c.stage.StateID()))
	return state.Save(ctx, delta)
}

// claimedID returns the stage id under which a state has claimed a directory, or else
// pathID. So a directory keeps its progress if it is moved or spelled another way.
// A failure here leaves the claim unrecognised, which check then refuses.
func (o *output) claimedID(state checkpoint.Store) string {
	ctx, id := context.Background(), o.pathID()
	if _, err := o.Store.Stat(ctx, o.path(claimName(state.Owner(), id))); err == nil {
		return id
	}
	entries, _ := o.writer.FileSystem.ReadDir(ctx, o.root)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), hiddenPrefix) {
			if earlier, _ := state.Get(ctx, claimsTable, entry.Name()); earlier != nil {
				return string(earlier)
			}
		}
	}
	return id
}
