package aggregate

import (
	"encoding/binary"
	"slices"

	"github.com/streamer/streamer/internal/base/varint"
)

// Positioned is States that merge by the positions of their rows. Append leaves those out, since
// they mean nothing to a later run. Groups that go to disk within a run need them.
type Positioned interface {
	// AppendPositions encodes the positions of a group.
	AppendPositions(dst []byte, group uint32) []byte
	// ReadPositions restores them, for a group that one call of Read has filled.
	ReadPositions(r *varint.Reader, group uint32)
}

func (p Position) appendTo(dst []byte) []byte {
	for _, number := range [...]uint64{p.Round, p.File, p.Batch, p.Row} {
		dst = binary.AppendUvarint(dst, number)
	}
	return dst
}

func readPosition(r *varint.Reader) Position { return Position{r.Uint(), r.Uint(), r.Uint(), r.Uint()} }

func (e *firstOrLast) AppendPositions(dst []byte, group uint32) []byte {
	return e.positions[group].appendTo(dst)
}

func (e *firstOrLast) ReadPositions(r *varint.Reader, group uint32) {
	e.positions[group] = readPosition(r)
}

func (e *extremesBy) AppendPositions(dst []byte, group uint32) []byte {
	return e.positions[group].appendTo(dst)
}

func (e *extremesBy) ReadPositions(r *varint.Reader, group uint32) {
	e.positions[group] = readPosition(r)
}

func (c *collections) AppendPositions(dst []byte, group uint32) []byte {
	for _, m := range slices.Backward(c.newest(group, c.sets[group].count)) {
		dst = m.position.appendTo(dst)
	}
	return dst
}

func (c *collections) ReadPositions(r *varint.Reader, group uint32) {
	for id, n := c.sets[group].newest, c.sets[group].count; n > 0; id, n = c.members[id].previous, n-1 {
		c.members[id].position = readPosition(r)
	}
}
