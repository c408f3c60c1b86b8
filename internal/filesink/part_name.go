package filesink

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"
)

// The number in a part's name has this many digits, so that names sort in order.
const (
	atomicDigits  = 5
	rollingDigits = 10
)

// partName returns part-NUMBER[-OWNER[-LANE]].EXTENSION. Parts are numbered as they
// are begun, and a folder has one open part at a time, so its parts sort in the
// order of their records.
func (r *run) partName(number uint64, recipe recipe) string {
	digits := rollingDigits
	if r.atomic {
		digits = atomicDigits
	}
	name := fmt.Sprintf("%s%0*d", Prefix, digits, number)
	// The owner is left out only where all parts appear in one step, and so never lie beside another run's.
	if !r.atomic || r.writer.Objects != nil {
		name += "-" + r.owner.ID
	}
	if r.owner.Lane != 0 {
		name += "-" + strconv.Itoa(r.owner.Lane)
	}
	return name + recipe.Extension + cmp.Or(recipe.Frames, recipe.Whole).extension()
}

// A partWriter is what the name of a part says of the run that wrote it.
type partWriter struct {
	owner  string
	lane   int
	atomic bool
}

// parsePartName reads a name that has an owner, after any partition folders.
func parsePartName(name string) (writer partWriter, ok bool) {
	folders, base := path.Split(name)
	for folder := range strings.SplitAfterSeq(folders, "/") {
		if folder != "" && !isPartition(folder) {
			return writer, false
		}
	}
	base, _, _ = strings.Cut(base, ".")
	fields := append(strings.Split(base, "-"), "0")
	if len(fields) != 4 && len(fields) != 5 || fields[0]+"-" != Prefix {
		return writer, false
	}
	_, numberErr := strconv.ParseUint(fields[1], 10, 64)
	lane, laneErr := strconv.Atoi(fields[3])
	return partWriter{owner: fields[2], lane: lane, atomic: len(fields[1]) < rollingDigits}, numberErr == nil && laneErr == nil
}
