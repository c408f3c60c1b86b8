package filesink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesink/localdir"
)

// stagePrefix starts the id of an output's stage. Its path follows.
const stagePrefix = "output "

// To ends a stream in an output, and returns the output's stage. Mistakes in the
// options are reported when the pipeline runs.
func To[T any](in flow.Stream[T], encoder flow.Encoder[T], options Options) *flow.Stage {
	o := newOutput(options)
	p := in.Pipeline()
	o.stage = p.StageFor(flow.Identity{Kind: o.stageID(p), Name: o.Name})
	outputs := flow.Shared[pipelineOutputs](p)
	*outputs = append(*outputs, o)
	switch {
	case o.shape == streamShape:
		toStream(in, encoder, o)
	case o.writer.Objects != nil:
		toFiles(in, encoder, o, objectDestination)
	default:
		toFiles(in, encoder, o, renameDestination)
	}
	return o.stage
}

// pipelineOutputs are all the file outputs of one pipeline.
type pipelineOutputs []*output

// Roll has an output end its open parts at the next barrier that reaches it, so that they
// are visible once that is committed. It does nothing for the stage of another kind of sink.
func Roll(stage *flow.Stage) {
	for _, o := range *flow.Shared[pipelineOutputs](stage.Pipeline()) {
		if o.stage == stage {
			o.rollNow.Store(true)
		}
	}
}

// A RunKind tells Check how the pipeline would run.
type RunKind int

const (
	// AtomicRun has no state and no endless source.
	AtomicRun RunKind = iota
	// FirstRun is any other run that starts from the beginning.
	FirstRun
	// LaterRun resumes from a state. Whether the output belongs to that state is
	// checked only when it runs.
	LaterRun
)

// Check returns the error with which a run would refuse an output. It writes
// nothing, so it cannot tell whether a remote store permits writing.
func Check(ctx context.Context, options Options, kind RunKind) error {
	o := newOutput(options)
	o.stage = flow.New(flow.Options{}).Stage(o.pathID())
	return o.named(o.check(ctx, kind))
}

func (o *output) check(ctx context.Context, kind RunKind) error {
	if o.shape == streamShape {
		return o.validateEncoding(true)
	}
	if err := o.validate(kind == AtomicRun); err != nil {
		return err
	}
	r := &run{output: o, store: connect(o.Store).quick(), owner: checkpoint.NewOwner(), atomic: kind == AtomicRun}
	switch {
	case kind == LaterRun && o.writer.Disk != nil:
		return o.writer.Disk.CheckWritable(o.root)
	case kind == LaterRun:
		return r.store.probe(ctx, o.root)
	case o.writer.Objects != nil:
		return objectDestination(r).Open(ctx, history{})
	}
	return renameDestination(r).Open(ctx, history{})
}

// A shape is what an output's path stands for.
type shape int

const (
	folderShape shape = iota // a folder of parts
	fileShape                // one file
	streamShape              // standard output, a pipe or a device
)

// An output is Options with their defaults, and with the path resolved.
type output struct {
	Options
	writer filestore.WriteTraits
	// root is the canonical form of Path. It is empty if Path is not in the store.
	root  string
	shape shape
	stage *flow.Stage
	// table is set for a table, which has no Store or root of its own here.
	table *tableRules
	// rollNow has the next barrier end the open parts.
	rollNow atomic.Bool
}

func newOutput(options Options) *output {
	if options.Store == nil {
		options.Store = localdir.New(disk.OS{})
	}
	o := &output{Options: options, writer: options.Store.WriteTraits()}
	if root, ok := o.Store.Resolve(o.Path); ok {
		o.root = root
	}
	o.shape = o.findShape()
	if o.shape == fileShape {
		o.Compress = cmp.Or(o.Compress, compressionOf(o.Path))
	}
	if o.writer.Disk == nil {
		o.RollInterval = cmp.Or(o.RollInterval, slowRollInterval)
	}
	o.RollSize = cmp.Or(o.RollSize, defaultRollSize)
	return o
}

// findShape goes by what is at a local path, and otherwise by the path's name.
func (o *output) findShape() shape {
	if o.writer.Disk != nil {
		if standardStream(o.Path) != nil {
			return streamShape
		}
		switch info, err := os.Stat(o.Path); {
		case err != nil:
		case info.IsDir():
			return folderShape
		case info.Mode().IsRegular():
			return fileShape
		default:
			return streamShape
		}
	}
	if NamesFile(o.Path) {
		return fileShape
	}
	return folderShape
}

func (o *output) single() bool { return o.shape == fileShape }

// path returns the canonical path of a name below the output, or of a single file
// if name is empty.
func (o *output) path(name string) string {
	if name == "" {
		return o.root
	}
	return o.root + "/" + name
}

// pathID returns the stage id that the output's path gives. It ties the output to
// its saved state, so its form must never change.
func (o *output) pathID() string {
	if o.writer.Disk != nil && o.root != "" {
		return stagePrefix + filepath.ToSlash(filepath.Clean(o.Path))
	}
	return strings.TrimSpace(stagePrefix + o.root) // a path outside the store may hold credentials
}

// stageID is pathID, except that a claimed directory keeps the id that it had.
func (o *output) stageID(p *flow.Pipeline) string {
	if o.writer.Disk != nil && o.shape == folderShape && p.Durable() {
		return o.claimedID(p.Store())
	}
	return o.pathID()
}

func (o *output) validate(atomic bool) error {
	switch w := o.writer; {
	case o.table != nil:
	case (w.Objects == nil) == (w.FileSystem == nil), w.Uploads != nil && w.Objects == nil, w.Disk != nil && w.FileSystem == nil:
		return errors.New("the store's WriteTraits must have either Objects, perhaps with Uploads, or a FileSystem, perhaps with a Disk")
	case o.root == "" && o.Path != "":
		return errors.New("the path is not in the output's store: a URL needs the Store of its scheme")
	}
	return o.Validate(o.single(), atomic)
}

// named says which output an error is about.
func (o *output) named(err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", o.stage.ID(), err)
	}
	return nil
}

// A run is an output together with what is known once its pipeline runs.
type run struct {
	*output
	store           connection
	owner           checkpoint.Owner
	atomic, durable bool
}

func (o *output) newRun() *run {
	p := o.stage.Pipeline()
	r := &run{output: o, owner: p.Store().Owner(), atomic: p.Atomic(), durable: p.Durable()}
	if o.table == nil {
		r.store = NewRetrier(o.stage, o.GiveUp).Connect(o.Store).conn
	}
	return r
}

// holds reports whether a path, as a user wrote it, is the canonical path folder or lies below it.
func (r *run) holds(folder, path string) bool {
	if path == "" {
		return false
	}
	path, ok := r.Store.Resolve(path)
	if ok && r.writer.Disk != nil {
		resolved, err := r.writer.Disk.RealPath(path)
		path, ok = resolved, err == nil
	}
	return ok && strings.HasPrefix(path+"/", folder+"/")
}

// checkInputs refuses to overwrite a path that is an input, or holds one.
func (r *run) checkInputs(replaced string) error {
	for _, list := range r.Inputs {
		for _, input := range append(strings.Split(list, ","), list) {
			if r.holds(replaced, strings.TrimSpace(input)) {
				return option.Errorf("--overwrite would remove the input %s: name another output", input)
			}
		}
	}
	return nil
}

// ignoreMissing returns nil for fs.ErrNotExist, and any other error as it is.
func ignoreMissing(err error) error { return disk.Ignore(err, fs.ErrNotExist) }
