package classify

import (
	"bytes"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// maxHeader is the most bytes that unrelated files are assumed to start with alike.
const maxHeader = 64 << 10

// rotatedCopy looks for the entry that a new file continues: one whose consumed bytes
// the file starts with, and whose own file no longer has them. If it does not decide,
// the file is no copy, though the action may say that it is suspect.
func (p Policy) rotatedCopy(o *Observation) (action Action, decided bool) {
	switch {
	case o.lacks(Originals):
		return observe(Originals), true
	case len(o.Originals) == 0 && (!o.OriginalIsNew || p.settled(o)):
		return Action{}, false
	}
	first, finished := p.awaitEnd(o)
	// Even a finished copy has to settle, because its original is truncated only afterwards.
	quiet := p.settled(o) && o.Activity.Writer != filestore.WriterOpen
	switch {
	case !finished && first.Verb == Observe:
		return first, true
	case o.Layout != Text && (!finished || !quiet), !quiet && !p.overdue(o):
		return p.wait(o), true
	case o.lacks(Head):
		return observe(Head), true
	}
	inTheMaking := false
	for i := range o.Originals {
		original := &o.Originals[i]
		sameHead, enough := original.Fingerprint.MatchesHead(o.Head)
		unread := original.Records == 0
		if enough && !sameHead || unread && (!quiet || !original.Status.Unfinished()) {
			continue
		}
		switch {
		case !quiet:
			return p.wait(o), true
		case !original.Compared:
			return Action{Verb: CompareOriginal, Original: i}, true
		case original.Vacated && original.Content.Fingerprint == original.Fingerprint && (!original.Content.More || unread || o.Layout != Whole):
			return Action{Verb: ContinueOriginal, Original: i}, true
		case !finished && !unread: // unless it continues a later one, as logs that start with a hole may
			inTheMaking = true
		case !original.Vacated || !original.ReadAfterCopy || original.Content.Size == 0 || original.Content.Size >= original.Fingerprint.Size:
		case startsWith(&original.Entry, original.Content.Fingerprint, o.Head):
			return Action{Verb: EndOriginal, Original: i}, true
		case !original.Fingerprint.RulesOut(original.Content.Fingerprint):
			action.Verb = ReadSuspectCopy
		}
	}
	if inTheMaking {
		return p.wait(o), true
	}
	return action, false
}

// startsWith reports whether an entry's consumed bytes start with all of a shorter file.
// Unless the entry has a checksum for exactly that length, only the file's first half can
// be compared, and that half must hold more than a header that other files share.
func startsWith(e *ledger.Entry, short frame.Fingerprint, head []byte) bool {
	half := short.Size / 2
	pastHeader := half >= maxHeader || bytes.Count(head[:min(half, int64(len(head)))], []byte("\n")) >= 2
	return e.Prefixes.Has(short.All) || pastHeader && (e.Fingerprint.Extends(short) || e.Prefixes.Has(short.Marks[0]))
}
