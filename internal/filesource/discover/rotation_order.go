package discover

import (
	"cmp"
	"strconv"
	"strings"
)

// A RotationRank places a file among the rotations of its log.
type RotationRank struct {
	log, name string
	count     int // of a rotation that has one, else 0, and -1 for the log itself
}

// RankOf returns a file's rank.
func RankOf(path string) RotationRank {
	rank := RotationRank{log: Original(path), name: Uncompressed(path)}
	if rank.log == path {
		rank.count = -1
	} else if Counted(rank.name, rank.log) {
		rank.count, _ = strconv.Atoi(rank.name[len(rank.log)+1:])
	}
	return rank
}

// Compare orders files by their logs' paths, and those of one log from the oldest to the newest.
func (r RotationRank) Compare(other RotationRank) int {
	return cmp.Or(strings.Compare(r.log, other.log), cmp.Compare(other.count, r.count), strings.Compare(r.name, other.name))
}
