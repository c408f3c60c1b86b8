package discover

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

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesink"
)

const (
	// Stdin is the path of standard input.
	Stdin     = "-"
	globMarks = `*?[{`
)

// A Root is one file, folder or glob of an input.
type Root struct {
	*RetryingStore
	Typed     string   // as the user wrote it
	Base      string   // canonical, and free of glob marks
	typedBase string   // base as the user wrote it
	pattern   string   // below base; empty unless it is a glob
	ignored   []string // canonical paths below base
	// Table is nil unless the root is a table.
	Table *TableRoot
}

// Resolve turns the input's paths into roots.
func (f *Finder) Resolve(ctx context.Context) error {
	f.Roots = nil
	if len(f.Paths) == 0 {
		return errors.New("no input: name a file, a folder, a glob or - for stdin")
	}
	for _, glob := range f.Exclude {
		if !doublestar.ValidatePattern(glob) {
			return option.Errorf("--exclude %q is not a valid glob", glob)
		}
	}
	for _, typed := range f.Paths {
		if err := f.addRoots(ctx, filepath.ToSlash(typed)); err != nil {
			return err
		}
	}
	return nil
}

func (f *Finder) addRoots(ctx context.Context, typed string) error {
	r := &Root{Typed: typed, typedBase: typed}
	if strings.ContainsAny(typed, globMarks+",") {
		exists, err := f.exists(ctx, typed)
		if err != nil {
			return err
		}
		if list := SplitCommas(typed); !exists && list[0] != typed {
			for _, item := range list {
				if err := f.addRoots(ctx, item); err != nil {
					return err
				}
			}
			return nil
		}
		if !exists && strings.ContainsAny(typed, globMarks) {
			r.typedBase, r.pattern = doublestar.SplitPattern(strings.TrimSuffix(typed, "/"))
			if !doublestar.ValidatePattern(r.pattern) {
				return fmt.Errorf("input %q does not exist and is not a valid glob", typed)
			}
		}
	}
	r.RetryingStore, r.Base = f.Locate(r.typedBase)
	if r.RetryingStore == nil || typed == "" {
		return fmt.Errorf("input %q is not a file, a folder, a glob or a known kind of URL", typed)
	}
	if typed == Stdin {
		r.Base = Stdin
	}
	f.Roots = append(f.Roots, r)
	if err := f.ignoreOwn(r); err != nil {
		return err
	}
	if err := f.findTable(ctx, r); err != nil {
		return fmt.Errorf("input %s: %w", r.Typed, err)
	}
	return nil
}

// Locate returns the store of a path as a user wrote it, and its canonical form. The
// store is nil if none takes the path.
func (f *Finder) Locate(typed string) (*RetryingStore, string) {
	for _, p := range f.stores {
		if canonical, ok := p.Resolve(typed); ok {
			return p, canonical
		}
	}
	return nil, ""
}

func (f *Finder) exists(ctx context.Context, typed string) (bool, error) {
	p, canonical := f.Locate(typed)
	if p == nil {
		return false, nil
	}
	_, err := p.Stat(ctx, canonical)
	if err != nil && p.Remote() && !errors.Is(err, filestore.ErrUnavailable) {
		errFound := errors.New("found")
		err = p.list(ctx, filestore.ListOptions{Folder: canonical}, func(filestore.Info) error { return errFound })
		if !errors.Is(err, filestore.ErrUnavailable) {
			return errors.Is(err, errFound), nil
		}
	}
	if errors.Is(err, filestore.ErrUnavailable) {
		return false, err
	}
	return err == nil, nil
}

// SplitCommas splits a list at the commas outside braces and brackets.
func SplitCommas(list string) (items []string) {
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

// ignoreOwn finds the pipeline's own paths below a root, however they are spelled.
func (f *Finder) ignoreOwn(r *Root) error {
	for _, own := range append(slices.Clone(f.Ignore), f.MoveTo) {
		p, canonical := f.Locate(own)
		if own == "" || own == Stdin || p != r.RetryingStore {
			continue
		}
		base := r.Base
		if _, spelledAlike := filestore.Below(base, canonical); !spelledAlike && !p.Remote() {
			base, canonical = FollowLinks(base), FollowLinks(canonical)
		}
		if canonical == base && (f.Watch || own == f.MoveTo) {
			return fmt.Errorf("input %s is also where the pipeline writes: name another folder for one of them", r.Typed)
		}
		if rel, ok := filestore.Below(base, canonical); ok {
			r.ignored = append(r.ignored, filestore.Join(r.Base, rel))
		}
	}
	return nil
}

// FollowLinks resolves the links in as much of a local path as exists.
func FollowLinks(local string) string {
	if resolved, err := filepath.EvalSymlinks(local); err == nil {
		return filepath.ToSlash(resolved)
	}
	if parent := path.Dir(local); parent != local {
		return path.Join(FollowLinks(parent), path.Base(local))
	}
	return local
}

// Name returns a file's path as the user would write it.
func (r *Root) Name(path string) string {
	if r.Table != nil {
		if file := r.Table.File(path); file != nil {
			path = file.Path
		}
	}
	rel, ok := filestore.Below(r.Base, path)
	switch {
	case path == r.Base:
		return r.typedBase
	case !ok || r.typedBase == r.Base:
		return path
	case r.typedBase == ".":
		return rel
	}
	return filestore.Join(r.typedBase, rel)
}

// Fields returns the name=value folders from the root down to a folder.
func (r *Root) Fields(folder string) []flow.Field {
	if rel, ok := filestore.Below(r.Base, folder); ok {
		return FolderFields(rel)
	}
	return nil
}

// FolderFields returns the name=value folders in a relative path.
func FolderFields(rel string) (fields []flow.Field) {
	if !strings.Contains(rel, "=") {
		return nil
	}
	for segment := range strings.SplitSeq(rel, "/") {
		if name, value, ok := strings.Cut(segment, "="); ok && name != "" {
			if value == filesink.Null {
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

// RootOf returns the first root at or above a path, or else that of the file that it is
// a rotation of. It returns nil if there is none.
func RootOf(roots []*Root, path string) *Root {
	for _, r := range roots {
		if _, ok := filestore.Below(r.Base, path); ok || path == r.Base {
			return r
		}
	}
	if original := Original(path); original != path {
		return RootOf(roots, original)
	}
	return nil
}
