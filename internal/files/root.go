package files

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/parts"
	"github.com/streamer/streamer/internal/volume"
)

const (
	stdin     = "-"
	globMarks = `*?[{`
)

// A root is one file, folder or glob of an input.
type root struct {
	*place
	typed   string   // as the user wrote it
	base    string   // canonical, and free of glob marks
	shown   string   // base as the user wrote it
	pattern string   // below base; empty unless it is a glob
	ignored []string // canonical paths below base
}

// resolve turns the input's paths into roots.
func (f *finder) resolve(ctx context.Context) error {
	if len(f.Paths) == 0 {
		return errors.New("no input: name a file, a folder, a glob or - for stdin")
	}
	for _, glob := range f.Exclude {
		if !doublestar.ValidatePattern(glob) {
			return fmt.Errorf("--exclude %q is not a valid glob", glob)
		}
	}
	for _, typed := range f.Paths {
		if err := f.addRoots(ctx, filepath.ToSlash(typed)); err != nil {
			return err
		}
	}
	return nil
}

func (f *finder) addRoots(ctx context.Context, typed string) error {
	r := &root{typed: typed, shown: typed}
	if strings.ContainsAny(typed, globMarks+",") {
		exists, err := f.exists(ctx, typed)
		if err != nil {
			return err
		}
		if list := splitCommas(typed); !exists && list[0] != typed {
			for _, item := range list {
				if err := f.addRoots(ctx, item); err != nil {
					return err
				}
			}
			return nil
		}
		if !exists && strings.ContainsAny(typed, globMarks) {
			r.shown, r.pattern = doublestar.SplitPattern(strings.TrimSuffix(typed, "/"))
			if !doublestar.ValidatePattern(r.pattern) {
				return fmt.Errorf("input %q does not exist and is not a valid glob", typed)
			}
		}
	}
	if r.place, r.base = f.locate(r.shown); r.place == nil || typed == "" {
		return fmt.Errorf("input %q is not a file, a folder, a glob or a known kind of URL", typed)
	}
	if typed == stdin {
		r.base = stdin
	}
	f.roots = append(f.roots, r)
	return f.ignoreOwn(r)
}

func (f *finder) locate(typed string) (*place, string) {
	for _, p := range f.places {
		if canonical, ok := p.Resolve(typed); ok {
			return p, canonical
		}
	}
	return nil, ""
}

func (f *finder) exists(ctx context.Context, typed string) (bool, error) {
	p, canonical := f.locate(typed)
	if p == nil {
		return false, nil
	}
	_, err := p.stat(ctx, canonical)
	if err != nil && p.remote() && !errors.Is(err, volume.ErrUnavailable) {
		errFound := errors.New("found")
		err = p.list(ctx, volume.Listing{Folder: canonical}, func(volume.Info) error { return errFound })
		if !errors.Is(err, volume.ErrUnavailable) {
			return errors.Is(err, errFound), nil
		}
	}
	if errors.Is(err, volume.ErrUnavailable) {
		return false, err
	}
	return err == nil, nil
}

// splitCommas splits a list at the commas outside braces and brackets.
func splitCommas(list string) (items []string) {
	depth, start := 0, 0
	for i, c := range list {
		switch {
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		case c == ',' && depth <= 0:
			items, start = append(items, list[start:i]), i+1
		}
	}
	items = slices.DeleteFunc(append(items, list[start:]), func(item string) bool { return item == "" })
	if len(items) == 0 {
		return []string{list}
	}
	return items
}

// ignoreOwn notes the pipeline's own paths below a root, however they are spelled.
func (f *finder) ignoreOwn(r *root) error {
	for _, own := range append(slices.Clone(f.Ignore), f.After.MoveTo) {
		p, canonical := f.locate(own)
		if own == "" || own == stdin || p != r.place {
			continue
		}
		base := r.base
		if _, spelledAlike := below(base, canonical); !spelledAlike && !p.remote() {
			base, canonical = followLinks(base), followLinks(canonical)
		}
		if canonical == base && (f.Watch || own == f.After.MoveTo) {
			return fmt.Errorf("input %s is also where the pipeline writes: name another folder for one of them", r.typed)
		}
		if rel, ok := below(base, canonical); ok {
			r.ignored = append(r.ignored, join(r.base, rel))
		}
	}
	return nil
}

// followLinks resolves the links in as much of a local path as exists.
func followLinks(local string) string {
	if resolved, err := filepath.EvalSymlinks(local); err == nil {
		return filepath.ToSlash(resolved)
	}
	if parent := path.Dir(local); parent != local {
		return path.Join(followLinks(parent), path.Base(local))
	}
	return local
}

// below returns the rest of a path that lies below a folder.
func below(folder, path string) (rel string, ok bool) {
	if rel, ok = strings.CutPrefix(path, strings.TrimSuffix(folder, "/")); ok {
		rel, ok = strings.CutPrefix(rel, "/")
	}
	return rel, ok && rel != ""
}

// join and split do not clean paths, for any bytes may be part of an object's key.
func join(folder, rel string) string { return strings.TrimSuffix(folder, "/") + "/" + rel }

func split(path string) (folder, name string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 0)], path[i+1:]
}

// name returns a file's path as the user would write it.
func (r *root) name(path string) string {
	rel, ok := below(r.base, path)
	switch {
	case path == r.base:
		return r.shown
	case !ok || r.shown == r.base:
		return path
	case r.shown == ".":
		return rel
	}
	return join(r.shown, rel)
}

// fields returns the name=value folders from the root down to a folder.
func (r *root) fields(folder string) (fields []flow.Field) {
	rel, ok := below(r.base, folder)
	if !ok || !strings.Contains(rel, "=") {
		return nil
	}
	for segment := range strings.SplitSeq(rel, "/") {
		if name, value, ok := strings.Cut(segment, "="); ok && name != "" {
			if value == parts.Null {
				value = ""
			}
			fields = append(fields, flow.Field{Name: unescape(name), Value: unescape(value)})
		}
	}
	return fields
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
