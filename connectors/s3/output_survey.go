package s3

import (
	"context"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/filesink"
)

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
	err = w.list(ctx, listing{prefix: w.root}, func(key string, listed *object) error {
		name := key[len(w.root.key):]
		run, isSign := strings.CutPrefix(name, runPrefix)
		switch part, isPart := parsePartName(name); {
		case isFolderMarker(key), isSign && run == w.owner.ID:
		case isSign:
			s.runs = append(s.runs, run)
		case name == filesink.Success:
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

// clear removes what unfinished runs left, and returns the parts that this run replaces.
func (w *wholeOutput) clear(ctx context.Context) (old []string, err error) {
	found, err := w.survey(ctx)
	signs := make([]string, len(found.runs))
	for i, run := range found.runs {
		signs[i] = runPrefix + run
	}
	if err == nil && len(signs) > 0 && w.unchanged(found) {
		err = forEach(ctx, signs, func(ctx context.Context, sign string) error {
			return w.put(ctx, w.root.plus(sign), body{}, nil, unconditional)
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
	if err := removeAll(ctx, w.session, w.root, found.leftovers); err != nil {
		return nil, err
	}
	return found.old, removeAll(ctx, w.session, w.root, signs)
}

// unchanged reports whether no run has finished since this one began.
func (w *wholeOutput) unchanged(found survey) bool {
	if found.success != nil {
		return tagOf(found.success.ETag) == w.replaces
	}
	return w.replaces == "" && (len(found.old) == 0 || w.options.Overwrite)
}
