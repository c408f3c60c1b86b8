package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/parts"
	"github.com/streamer/streamer/internal/volume"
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
	listed   parts.Manifest
}

// A survey is what a prefix holds, by names below it.
type survey struct {
	success *object
	runs    []string // other runs that have a sign
	// leftovers are unlisted parts of those runs. Other parts of atomic runs are old.
	leftovers, old []string
	foreign        string // one of the rest
}

func (w *wholeOutput) survey(ctx context.Context) (s survey, err error) {
	var names []string
	err = w.list(ctx, w.try, listing{prefix: w.root}, func(key string, listed *object) error {
		name := key[len(w.root.key):]
		run, isSign := strings.CutPrefix(name, runPrefix)
		switch part, isPart := parsePartName(name); {
		case isFolderMarker(key), isSign && run == w.owner.ID:
		case isSign:
			s.runs = append(s.runs, run)
		case name == parts.Success:
			s.success = listed
		case isPart && part.atomic && len(part.owner) == len(w.owner.ID), w.listed.Lists(name):
			names = append(names, name)
		case s.foreign == "":
			s.foreign = name
		}
		return nil
	})
	for _, name := range names {
		if part, _ := parsePartName(name); slices.Contains(s.runs, part.owner) && !w.listed.Lists(name) {
			s.leftovers = append(s.leftovers, name)
		} else {
			s.old = append(s.old, name)
		}
	}
	return s, err
}

func (w *wholeOutput) Open(ctx context.Context, _ parts.Past) error {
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
	err := w.try(ctx, func() error {
		answer, err := w.get(ctx, w.root.plus(parts.Success), "", "")
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		if w.manifest, err = io.ReadAll(answer.Body); err != nil {
			return fail(volume.ErrUnavailable, "the download broke off: %v", err)
		}
		w.replaces = tagOf(new(answer.Header.Get("Etag")))
		return nil
	})
	if err != nil {
		return ignore(err, fs.ErrNotExist)
	}
	var ours bool
	if w.listed, ours = parts.ParseManifest(w.manifest); !ours {
		return fmt.Errorf("--overwrite replaces only what a replay wrote, and its %s is another program's: empty it, or name another output", parts.Success)
	}
	return nil
}

func (*wholeOutput) Sweep(context.Context, []parts.Part[staged]) error { return nil }

func (w *wholeOutput) Publish(ctx context.Context, commit parts.Commit[staged]) (err error) {
	var old []string
	if len(commit.Parts) == 0 && w.options.OmitEmpty {
		if old, err = w.clear(ctx); err == nil && w.replaces != "" {
			err = w.remove(ctx, w.try, w.root.plus(parts.Success), w.replaces)
		}
	} else if old, err = w.replace(ctx, commit); err == nil {
		old = append(old, runPrefix+w.owner.ID)
	}
	if err != nil {
		return err
	}
	w.tidy(ctx, func(key string) bool {
		part, ok := parsePartName(key[len(w.root.key):])
		return ok && part.atomic
	})
	// The output is complete, so a request to stop comes too late.
	return w.removeAll(context.WithoutCancel(ctx), w.try, old)
}

// replace shows the parts and then the manifest, and returns the parts that are obsolete.
func (w *wholeOutput) replace(ctx context.Context, commit parts.Commit[staged]) (old []string, err error) {
	unsure := false // whether the manifest may have been written
	defer func() {
		if err != nil && !unsure {
			w.withdraw(ctx, commit)
		}
	}()
	token := map[string]string{tokenField: w.owner.ID}
	if err := w.put(ctx, w.try, w.root.plus(runPrefix+w.owner.ID), body{}, token, unconditional); err != nil {
		return nil, err
	}
	if old, err = w.clear(ctx); err != nil {
		return nil, err
	}
	if err := forEach(ctx, commit.Parts, func(ctx context.Context, part parts.Part[staged]) error { return w.publish(ctx, part, "") }); err != nil {
		return nil, err
	}
	if err := w.checkSign(ctx); err != nil {
		return nil, err
	}
	ctx, success := context.WithoutCancel(ctx), w.root.plus(parts.Success)
	err = w.settle(ctx, success, w.owner.ID, w.put(ctx, w.try, success, textBody(string(commit.Manifest())), token, w.replaces))
	if unsure = errors.Is(err, volume.ErrUnavailable); errors.Is(err, errTaken) {
		return nil, errOvertaken
	} else if err != nil {
		return nil, err
	}
	err = w.checkSign(ctx)
	if unsure = !errors.Is(err, errOvertaken); !unsure {
		unsure = w.restoreManifest(ctx) != nil
	}
	return old, err
}

// clear removes what unfinished runs left, and returns the parts that this run replaces.
func (w *wholeOutput) clear(ctx context.Context) (old []string, err error) {
	found, err := w.survey(ctx)
	signs := make([]string, len(found.runs))
	for i, run := range found.runs {
		signs[i] = runPrefix + run
	}
	if err == nil && len(signs) > 0 && w.unchanged(found) {
		err = forEach(ctx, signs, func(ctx context.Context, sign string) error {
			return w.put(ctx, w.try, w.root.plus(sign), body{}, nil, unconditional)
		})
		if err == nil {
			found, err = w.survey(ctx)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case !w.unchanged(found),
		slices.ContainsFunc(found.runs, func(run string) bool { return !slices.Contains(signs, runPrefix+run) }):
		return nil, errOvertaken
	}
	if err := w.removeAll(ctx, w.try, found.leftovers); err != nil {
		return nil, err
	}
	return found.old, w.removeAll(ctx, w.try, signs)
}

// unchanged reports whether no run has finished since this one began.
func (w *wholeOutput) unchanged(found survey) bool {
	if found.success != nil {
		return tagOf(found.success.ETag) == w.replaces
	}
	return w.replaces == "" && (len(found.old) == 0 || w.options.Overwrite)
}

func (w *wholeOutput) checkSign(ctx context.Context) error {
	ours, err := w.holds(ctx, w.try, w.root.plus(runPrefix+w.owner.ID), w.owner.ID)
	if err = ignore(err, fs.ErrNotExist); err == nil && !ours {
		return errOvertaken
	}
	return err
}

// restoreManifest takes back this run's _SUCCESS.
func (w *wholeOutput) restoreManifest(ctx context.Context) error {
	success := w.root.plus(parts.Success)
	head, err := w.head(ctx, w.try, success)
	switch {
	case err != nil || head.Metadata[tokenField] != w.owner.ID:
		return ignore(err, fs.ErrNotExist)
	case w.manifest == nil:
		return w.remove(ctx, w.try, success, tagOf(head.ETag))
	}
	return w.put(ctx, w.try, success, textBody(string(w.manifest)), nil, tagOf(head.ETag))
}

// withdraw removes the parts of a run that failed. If it cannot, the sign stays for the next run.
func (w *wholeOutput) withdraw(ctx context.Context, commit parts.Commit[staged]) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	names := make([]string, len(commit.Parts))
	for i, part := range commit.Parts {
		names[i] = part.Name
	}
	if w.removeAll(ctx, w.session.try, names) == nil {
		_ = w.removeAll(ctx, w.session.try, []string{runPrefix + w.owner.ID})
	}
}

func (w *wholeOutput) removeAll(ctx context.Context, try retrier, names []string) error {
	return forEach(ctx, names, func(ctx context.Context, name string) error { return w.remove(ctx, try, w.root.plus(name), "") })
}
