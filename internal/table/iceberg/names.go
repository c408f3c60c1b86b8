package iceberg

import (
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/streamer/streamer/connectors/filestore"
)

// Some servers admit only the usual names of metadata files, each of which has a UUID. So
// streamer's UUIDs say what it needs to know: a mark of itself and the table, a sequence
// number, and a snapshot's id. A note of expiring snapshots has the sequence number 0.

func (m *metadata) mark() string {
	return fmt.Sprintf("%08x-", crc32.ChecksumIEEE([]byte("streamer "+m.UUID)))
}

// ownFile returns the URI of a new metadata file, whose name has a UUID between two texts.
func (m *metadata) ownFile(before string, sequenceNumber, id int64, after string) string {
	x := fmt.Sprintf("%08x%016x", uint32(sequenceNumber), id)
	return filestore.Join(m.folder("metadata"), fmt.Sprintf("%s%s%s-%s-%s-%s%s.avro", before, m.mark(), x[:4], x[4:8], x[8:12], x[12:], after))
}

// parseOwnFile undoes ownFile, given a file's name.
func (m *metadata) parseOwnFile(name string) (sequenceNumber uint32, id int64, ok bool) {
	_, rest, marked := strings.Cut(name, m.mark())
	x := strings.ReplaceAll(rest, "-", "")
	if !marked || len(x) < 24 || strings.Contains(name, "/") {
		return 0, 0, false
	}
	number, numberErr := strconv.ParseUint(x[:8], 16, 32)
	id, idErr := strconv.ParseInt(x[8:24], 16, 64)
	return uint32(number), id, numberErr == nil && idErr == nil
}

// isOwn reports whether streamer wrote a snapshot.
func (m *metadata) isOwn(s *snapshot) bool {
	_, name := filestore.Split(s.ManifestList)
	_, id, ok := m.parseOwnFile(name)
	return ok && id == s.ID
}

func newID() int64 { return 1 + rand.Int64N(math.MaxInt64) }
