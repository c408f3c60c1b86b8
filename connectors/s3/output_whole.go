package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink"
)

// runPrefix starts the name of the empty object that an atomic run keeps while it
// publishes. The run's identity follows.
const runPrefix = hiddenPrefix + "run-"

var errOvertaken = errors.New("another run has written it meanwhile, or is writing it: name another output, or run one at a time")

// A wholeOutput is a prefix that an atomic pipeline fills at its end.
//
// A run's sign marks its parts as unfinished, so that a later run may remove them.
// As the first may still be alive, the later one takes its token off the sign and
// then looks for _SUCCESS, while the first writes _SUCCESS and then looks at its
// sign. One of them at least sees the other, and backs off.
type wholeOutput struct {
	*drafts
	// replaces is the tag of the _SUCCESS that was there at the start, and
	// manifest its content.
	replaces string
	manifest []byte
	listed   filesink.Manifest
}

func (w *wholeOutput) Open(ctx context.Context, _ filesink.Past) error {
	if w.options.Overwrite {
		if err := cmp.Or(w.checkInputs(), w.readManifest(ctx)); err != nil {
			return err
		}
	}
	found, err := w.survey(ctx)
	switch {
	case err != nil:
		return err
	case found.foreign != "" && w.options.Overwrite:
		return fmt.Errorf("--overwrite replaces only what a replay wrote, and it holds %q: remove that, or name another output", found.foreign)
	case found.foreign != "":
		return fmt.Errorf("it is not empty (%q): name another output, or empty it", found.foreign)
	case !w.options.Overwrite && (found.success != nil || len(found.old) > 0):
		return errors.New("it holds earlier output: use --overwrite, or name another output")
	}
	return nil
}

func (w *wholeOutput) readManifest(ctx context.Context) error {
	var err error
	w.manifest, w.replaces, err = w.readAll(ctx, w.root.plus(filesink.Success))
	if err != nil {
		return disk.Ignore(err, fs.ErrNotExist)
	}
	var ours bool
	if w.listed, ours = filesink.ParseManifest(w.manifest); !ours {
		return fmt.Errorf("--overwrite replaces only what a replay wrote, and its %s is another program's: empty it, or name another output", filesink.Success)
	}
	return nil
}

func (w *wholeOutput) Publish(ctx context.Context, commit filesink.Commit[staged]) (err error) {
	var old []string
	if len(commit.Parts) == 0 && w.options.OmitEmpty {
		if old, err = w.clear(ctx); err == nil && w.replaces != "" {
			err = w.remove(ctx, w.root.plus(filesink.Success), w.replaces)
		}
	} else if old, err = w.replace(ctx, commit); err == nil {
		old = append(old, runPrefix+w.owner.ID)
	}
	if err != nil {
		return err
	}
	w.tidy(ctx, func(key, _ string) bool {
		part, ok := parsePartName(key[len(w.root.key):])
		return ok && part.atomic
	})
	// The output is complete, so a request to stop comes too late.
	return removeAll(context.WithoutCancel(ctx), w.session, w.root, old)
}

// replace shows the parts and then the manifest, and returns the parts that are obsolete.
func (w *wholeOutput) replace(ctx context.Context, commit filesink.Commit[staged]) (old []string, err error) {
	if err := w.put(ctx, w.ownSign(), body{}, tokenOf(w.owner.ID), unconditional); err != nil {
		return nil, err
	}
	if old, err = w.clear(ctx); err != nil {
		w.withdraw(ctx, nil, true)
		return nil, err
	}
	err = forEach(ctx, commit.Parts, func(ctx context.Context, part filesink.Part[staged]) error { return w.publish(ctx, part, "") })
	if err != nil {
		w.withdraw(ctx, commit.Parts, false) // a write that was cut off may yet arrive
		return nil, err
	}
	mayStand := false
	if err = w.checkSign(ctx); err == nil {
		mayStand, err = w.writeManifest(context.WithoutCancel(ctx), commit.Manifest())
	}
	if err != nil && !mayStand {
		w.withdraw(ctx, commit.Parts, true)
	}
	return old, err
}

func (w *wholeOutput) ownSign() location { return w.root.plus(runPrefix + w.owner.ID) }

// writeManifest reports, if it fails, whether the manifest may be there all the same.
func (w *wholeOutput) writeManifest(ctx context.Context, manifest []byte) (mayStand bool, err error) {
	success := w.root.plus(filesink.Success)
	err = w.put(ctx, success, textBody(string(manifest)), tokenOf(w.owner.ID), w.replaces)
	if err = w.settle(ctx, success, w.owner.ID, err); errors.Is(err, errTaken) {
		return false, errOvertaken
	} else if err != nil {
		return true, err
	}
	if err = w.checkSign(ctx); errors.Is(err, errOvertaken) {
		return w.restoreManifest(ctx) != nil, err
	}
	return true, err
}

func (w *wholeOutput) checkSign(ctx context.Context) error {
	ours, err := w.holds(ctx, w.ownSign(), w.owner.ID)
	if err = disk.Ignore(err, fs.ErrNotExist); err == nil && !ours {
		return errOvertaken
	}
	return err
}

// restoreManifest takes back this run's _SUCCESS.
func (w *wholeOutput) restoreManifest(ctx context.Context) error {
	success := w.root.plus(filesink.Success)
	head, err := w.head(ctx, success)
	switch {
	case err != nil || head.Metadata[tokenField] != w.owner.ID:
		return disk.Ignore(err, fs.ErrNotExist)
	case w.manifest == nil:
		return w.remove(ctx, success, tagOf(head.ETag))
	}
	return w.put(ctx, success, textBody(string(w.manifest)), nil, tagOf(head.ETag))
}

// withdraw removes the parts of a run that failed. If it cannot, the sign stays for the next run.
func (w *wholeOutput) withdraw(ctx context.Context, shown []filesink.Part[staged], andSign bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	names := make([]string, len(shown))
	for i, part := range shown {
		names[i] = part.Name
	}
	if removeAll(ctx, w.hasty(), w.root, names) == nil && andSign {
		_ = w.hasty().remove(ctx, w.ownSign(), "")
	}
}

func removeAll(ctx context.Context, s *session, root location, names []string) error {
	return forEach(ctx, names, func(ctx context.Context, name string) error { return s.remove(ctx, root.plus(name), "") })
}
