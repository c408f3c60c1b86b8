package logs

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
)

const (
	// maxWait is how long the start of a line waits for its end. A container that is killed
	// never writes that, and Docker marks none where a program's last output has no line end.
	maxWait = 5 * time.Minute
	// maxLine is the size at which a line is passed on, although it goes on.
	maxLine = 64 << 20
	// stateVersion starts each saved line.
	stateVersion = 1
)

var errDamagedState = errors.New("the state of the partial lines is damaged, or from a later version")

// A Line is a container's line, or the start of one.
type Line struct {
	// Origin and Time are those of its first part.
	Origin       flow.Origin
	Time, Stream string
	Text         []byte
	// Others are the further fields of its first part, in case no other part comes.
	Others []flow.Field

	since time.Time // when its last part was read
}

// A Joiner joins the parts into which a runtime splits long lines. It keeps the unfinished
// line of each log and stream in its stage's state, so the parts may lie on both sides of a
// restart or a rotation. It belongs to a serial step.
type Joiner struct {
	stage   *flow.Stage
	started time.Time
	open    map[string]*Line
	changed map[string]bool
}

// NewJoiner returns a joiner that loads its state when the stage is opened.
func NewJoiner(stage *flow.Stage) *Joiner {
	j := &Joiner{stage: stage, open: map[string]*Line{}, changed: map[string]bool{}}
	stage.OnOpen(func(ctx context.Context) error {
		j.started = time.Now()
		return stage.Scan(ctx, func(key string, value []byte) (err error) {
			j.open[key], err = decodeLine(value)
			return err
		})
	})
	return j
}

// Idle reports whether no line is unfinished, so that a complete part is a whole line.
func (j *Joiner) Idle() bool { return len(j.open) == 0 }

func keyOf(at flow.Origin, stream string) string {
	if at.File == nil {
		return "\x00" + stream
	}
	return cmp.Or(at.File.Log, at.File.Path) + "\x00" + stream
}

// Open returns the unfinished line that a part would continue, or nil.
func (j *Joiner) Open(at flow.Origin, stream string) *Line {
	if j.Idle() {
		return nil
	}
	return j.open[keyOf(at, stream)]
}

// Start opens a line. It keeps the Others, and copies the rest.
func (j *Joiner) Start(first Line) *Line {
	first.Time, first.Stream = strings.Clone(first.Time), strings.Clone(first.Stream)
	j.open[keyOf(first.Origin, first.Stream)] = &first
	return &first
}

// Add appends a part to an open line, and reports whether the line is complete.
func (j *Joiner) Add(line *Line, part string, partial bool) (complete bool) {
	key := keyOf(line.Origin, line.Stream)
	line.Text, line.since, j.changed[key] = append(line.Text, part...), time.Now(), true
	if complete = !partial || len(line.Text) >= maxLine; complete {
		delete(j.open, key)
	}
	return complete
}

// Checkpoint saves the state. It returns the lines whose ends will not come.
func (j *Joiner) Checkpoint(barrier *flow.Barrier) (abandoned []*Line) {
	now := time.Now()
	noNextRun := barrier.Last && !j.stage.Pipeline().Durable()
	for _, key := range slices.Sorted(maps.Keys(j.open)) {
		line := j.open[key]
		// After a restart, the end may lie in a file that has yet to be read.
		due := line.since.Add(maxWait)
		if !barrier.Drained && line.since.Before(j.started) {
			due = j.started.Add(maxWait)
		}
		switch {
		case noNextRun || (barrier.CaughtUp || barrier.Drained) && !now.Before(due):
			abandoned, j.changed[key] = append(abandoned, line), true
			delete(j.open, key)
		case now.Before(due):
			j.stage.CheckpointBy(due)
		default:
			j.stage.CheckpointBy(now.Add(time.Minute))
		}
	}
	for key := range j.changed {
		if line := j.open[key]; line != nil {
			j.stage.Put(key, line.encode())
		} else {
			j.stage.Delete(key)
		}
	}
	clear(j.changed)
	return abandoned
}

func (l *Line) encode() []byte {
	file := cmp.Or(l.Origin.File, new(flow.File))
	data := []byte{stateVersion}
	for _, number := range []int64{l.since.UnixMilli(), l.Origin.Line, l.Origin.Offset} {
		data = binary.AppendVarint(data, number)
	}
	for _, text := range []string{file.Path, file.Log, l.Time, l.Stream} {
		data = varint.AppendSized(data, text)
	}
	data = varint.AppendSized(data, l.Text)
	for _, field := range l.Others {
		data = varint.AppendSized(varint.AppendSized(data, field.Name), field.Value)
	}
	return data
}

func decodeLine(data []byte) (*Line, error) {
	r := varint.Reader{Rest: slices.Clone(data)}
	if r.Uint() != stateVersion {
		return nil, errDamagedState
	}
	l := &Line{since: time.UnixMilli(r.Int()), Origin: flow.Origin{Line: r.Int(), Offset: r.Int()}}
	l.Origin.File = &flow.File{Path: r.Text(), Log: r.Text()}
	l.Time, l.Stream, l.Text = r.Text(), r.Text(), slices.Clone(r.Bytes())
	for len(r.Rest) > 0 {
		l.Others = append(l.Others, flow.Field{Name: r.Text(), Value: r.Text()})
	}
	if r.Damaged {
		return nil, errDamagedState
	}
	return l, nil
}
