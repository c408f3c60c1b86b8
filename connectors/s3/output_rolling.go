package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/filesink/spool"
)

// A rollingOutput is a prefix to which parts are added one by one.
type rollingOutput struct {
	*drafts
	claim *claim
	// used says that this lane has begun a part, in this run or before.
	used bool
	// recovered is set once the commits are this run's own.
	recovered bool
}

func (r *rollingOutput) Open(ctx context.Context, past filesink.Past) error {
	r.used = past.Begun > 0
	return r.claim.check(ctx, past)
}

func (r *rollingOutput) Sweep(ctx context.Context, open []filesink.Part[staged]) error {
	r.recovered = true
	if r.owner.Epoch > 1 && (r.claim.taken || r.used) {
		r.tidy(ctx, func(key, _ string) bool {
			return r.owns(key) && !slices.ContainsFunc(open, func(held filesink.Part[staged]) bool {
				return len(held.Ref.ETags) > 0 && r.root.plus(held.Name).key == key
			})
		})
	}
	var keep []spool.Segment
	for _, part := range open {
		keep = append(keep, part.Ref.Spool...)
	}
	if err := r.spool.Sweep(ctx, keep...); err != nil || r.options.OmitEmpty || r.owner.Lane != 0 {
		return err
	}
	return r.claim.take(ctx)
}

// owns reports whether a key is that of a part of this lane.
func (r *rollingOutput) owns(key string) bool {
	name, ok := parsePartName(strings.TrimPrefix(key, r.root.key))
	return ok && name.owner == r.owner.ID && name.lane == r.owner.Lane
}

func (r *rollingOutput) Create(ctx context.Context, name string, seal filesink.Seal) (filesink.Draft[staged], error) {
	if err := r.claim.take(ctx); err != nil {
		return nil, err
	}
	r.used = true
	return r.drafts.Create(ctx, name, seal)
}

// Prepare leaves the uploads of held parts to the run that will publish them.
func (r *rollingOutput) Prepare(ctx context.Context, commit filesink.Commit[staged]) error {
	for _, part := range commit.Parts {
		if commit.Held {
			r.forget(r.root.plus(part.Name))
		}
	}
	return r.drafts.Prepare(ctx, commit)
}

// Publish keeps the order within each folder. The claim is marked before the
// spools are freed, so that a repeat never needs what is gone.
func (r *rollingOutput) Publish(ctx context.Context, commit filesink.Commit[staged]) error {
	if commit.Success != nil {
		if err := r.claim.take(ctx); err != nil {
			return err
		}
		// It is the same in every attempt.
		return r.put(ctx, r.root.plus(filesink.Success), textBody(string(commit.Success)), tokenOf(r.owner.ID), unconditional)
	}
	if last := commit.Parts[len(commit.Parts)-1].Ref.Token; last != r.claim.last {
		folders := map[string][]filesink.Part[staged]{}
		for _, part := range commit.Parts {
			folders[path.Dir(part.Name)] = append(folders[path.Dir(part.Name)], part)
		}
		if err := forEach(ctx, slices.Collect(maps.Values(folders)), r.publishInOrder); err != nil {
			return err
		}
		if err := r.claim.mark(ctx, commit.Begun, last); err != nil {
			return err
		}
	}
	return r.release(ctx, commit.Parts)
}

func (r *rollingOutput) publishInOrder(ctx context.Context, all []filesink.Part[staged]) error {
	for _, part := range all {
		if !r.recovered {
			if done, err := r.holds(ctx, r.root.plus(part.Name), part.Ref.Token); done {
				continue
			} else if disk.Ignore(err, fs.ErrNotExist) != nil {
				return err
			}
		}
		if err := r.publish(ctx, part, ""); errors.Is(err, errTaken) {
			return fmt.Errorf("%w, though this state has yet to publish it: move it away, then run again", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (r *rollingOutput) Close() error {
	err := r.drafts.Close()
	// Neither a run without state nor a state that has written nothing holds on to the prefix.
	if !r.durable || !r.used && r.owner.Lane == 0 {
		r.claim.drop()
	}
	return err
}

// A partName is what the name of a part says of its writer.
type partName struct {
	owner  string
	lane   int
	atomic bool
}

// parsePartName reads a=1/part-NUMBER-OWNER[-LANE].csv.
func parsePartName(name string) (parsed partName, ok bool) {
	folders, base := path.Split(name)
	for folder := range strings.SplitAfterSeq(folders, "/") {
		if folder != "" && !strings.Contains(folder, "=") {
			return parsed, false
		}
	}
	base, _, _ = strings.Cut(base, ".")
	fields := append(strings.Split(base, "-"), "0")
	if len(fields) != 4 && len(fields) != 5 || fields[0]+"-" != filesink.Prefix {
		return parsed, false
	}
	_, numberErr := strconv.ParseUint(fields[1], 10, 64)
	lane, laneErr := strconv.Atoi(fields[3])
	return partName{owner: fields[2], lane: lane, atomic: len(fields[1]) < 10}, numberErr == nil && laneErr == nil
}
