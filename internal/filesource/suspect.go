package filesource

import (
	"errors"
	"slices"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesource/discover"
)

// A suspicion is a possible loss or repeat that the source can neither prevent nor
// prove. It goes to the rejects, but does not fail its file.
type suspicion struct{ error }

var (
	errSuspectCopy = suspicion{errors.New("the file may be a rotated copy whose records were read already, " +
		"but too little of it can be compared: it is read in full, so look for repeats")}
	errVanishedUnread = suspicion{errors.New("the file vanished while it waited to be finished, and none of it was read")}
	errLostWrite      = suspicion{option.Error("a program wrote to the file after --after had deleted it, " +
		"and those records are lost: raise --stall or --after-delay")}
	errPermanentHole = suspicion{errors.New("the file has a run of NUL bytes that was never filled in, " +
		"as after a broken download or a power cut: records may be missing there")}
)

// suspect queues the report of a suspicion about a file.
func (r *round) suspect(root *discover.Root, path string, cause suspicion) {
	r.jobs = append(r.jobs, job{File: &discover.File{Info: filestore.Info{Path: path}, Root: root}, refusal: cause})
}

// reportSuspectedLosses reports the losses that no ledger entry shows.
func (r *round) reportSuspectedLosses() {
	r.waiting.vanished = slices.DeleteFunc(r.waiting.vanished, func(v vanishedFile) bool {
		if r.listing.Time.Sub(v.at) < 2*r.Settle { // it may turn up under another name
			return false
		}
		if !r.isKnown(v.ID) {
			r.suspect(v.root, v.path, errVanishedUnread)
		}
		return true
	})
	for _, root := range r.finder.Roots {
		if root.Mutable == nil || !r.After.active() {
			continue
		}
		for _, path := range root.Mutable.LostWrites() {
			r.suspect(root, path, errLostWrite)
		}
	}
}

// isKnown reports whether the file with an ID has been read, is queued or waits, under any name.
func (r *round) isKnown(id uint64) bool {
	for _, t := range r.waiting.files {
		if t.ID == id {
			return true
		}
	}
	return len(r.ledger.WithID(id)) > 0 || slices.ContainsFunc(r.jobs, func(j job) bool { return j.ID == id })
}
