package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink"
)

// The metadata of a claim.
const (
	begunField = "streamer-begun"
	lastField  = "streamer-last"
)

// A claim binds a prefix to one output of one state. It is the empty object
// .streamer-STATE-OUTPUT-LANE, whose metadata says how far the lane had come
// when it last published.
type claim struct {
	output *drafts
	stem   string // of the names of all lanes' claims
	at     location

	taken bool
	begun uint64
	// last is the token of the last part that was published.
	last string
}

func newClaim(output *drafts, stageID string) *claim {
	stem := fmt.Sprintf("%s%s-%s-", hiddenPrefix, output.owner.ID, digest(stageID)[:8])
	return &claim{output: output, stem: stem, at: output.root.plus(stem + strconv.Itoa(output.owner.Lane))}
}

// check refuses a prefix that does not match the state.
func (c *claim) check(ctx context.Context, past filesink.Past) error {
	head, err := c.output.head(ctx, c.at)
	if c.taken = err == nil; c.taken {
		c.begun, _ = strconv.ParseUint(head.Metadata[begunField], 10, 64) // one made by hand has none
		c.last = head.Metadata[lastField]
	}
	switch {
	case disk.Ignore(err, fs.ErrNotExist) != nil:
		return err
	case c.begun > past.Begun:
		return errors.New("it holds parts that this state does not know, as if the state were an old copy: use the current --state, or name another output")
	case c.taken && past.Begun > 0:
		return nil
	}
	if err := c.checkOthers(ctx, true); err != nil || past.Begun == 0 || c.output.options.OmitEmpty {
		return err
	}
	return fmt.Errorf("this state has written to it, and %s is now missing: use a new --state to write everything again, "+
		"or put an empty object there to go on with new records only", c.at)
}

// checkOthers refuses a prefix with another's claim and, if there is none of
// this output either, one with earlier output.
func (c *claim) checkOthers(ctx context.Context, orOutput bool) error {
	o, claimed := c.output, false
	err := o.list(ctx, listing{prefix: o.root.plus(hiddenPrefix), shallow: true}, func(key string, _ *object) error {
		switch name := key[len(o.root.key):]; {
		case strings.HasPrefix(name, c.stem):
			claimed = true
			return nil
		case strings.HasPrefix(name, hiddenPrefix+o.owner.ID+"-"):
			return errors.New("this state writes it twice: give it only once")
		default:
			return fmt.Errorf("it belongs to another state or run: use that --state, or name another output, or empty the prefix with its %q", name)
		}
	})
	if err != nil || claimed || !orOutput {
		return err
	}
	var earlier string
	err = o.list(ctx, listing{prefix: o.root, shallow: true}, func(key string, _ *object) error {
		name := key[len(o.root.key):]
		if strings.Contains(name, "-"+o.owner.ID) {
			claimed = true // by a lane that began meanwhile
		} else if name == filesink.Success || strings.HasPrefix(name, filesink.Prefix) || strings.HasSuffix(name, "/") && strings.Contains(name, "=") {
			earlier = name
		}
		if claimed || earlier != "" {
			return errEnough
		}
		return nil
	})
	if err != nil || earlier == "" {
		return err
	}
	return fmt.Errorf("it holds earlier output (%q) that this state does not know: use the --state that wrote it, or name another output, or empty it", earlier)
}

// take makes the claim, unless it is there.
func (c *claim) take(ctx context.Context) error {
	if c.taken {
		return nil
	}
	o := c.output
	if err := disk.Ignore(o.put(ctx, c.at, body{}, nil, ""), filestore.ErrChanged); err != nil {
		return err
	}
	c.taken = true
	if o.owner.Lane == 0 && o.put(ctx, c.at, body{}, nil, "") == nil {
		o.log.Warn("this server ignores conditional writes: it cannot keep another writer from replacing a part")
	}
	// Of two pipelines that start together, at least one sees the other here.
	err := c.checkOthers(ctx, false)
	if err != nil && !errors.Is(err, filestore.ErrUnavailable) {
		c.drop()
	}
	return err
}

// mark notes that all parts of a commit are visible.
func (c *claim) mark(ctx context.Context, begun uint64, last string) error {
	o := c.output
	c.last = last
	return o.put(ctx, c.at, body{}, map[string]string{begunField: strconv.FormatUint(begun, 10), lastField: last}, unconditional)
}

// drop gives up the claim if it can. One that stays is named by the run that meets it.
func (c *claim) drop() {
	if c.taken {
		ctx, cancel := context.WithTimeout(context.Background(), tidyTimeout)
		defer cancel()
		c.taken = c.output.hasty().remove(ctx, c.at, "") != nil
	}
}
