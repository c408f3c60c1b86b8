package classify

import (
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

const (
	// A file that has grown is compared in full if its consumed bytes are at most
	// alwaysCompared, or if that costs no more than compareRate bytes for each second
	// since it was last read. So a log that grows all the time is not read over and over.
	alwaysCompared = 256 << 10
	compareRate    = 16 << 20
)

// An Action is what to do with a file.
type Action struct {
	Verb Verb
	// Fact is what to Observe.
	Fact Facts
	// Original is an index into Observation.Originals, for the verbs that concern one.
	Original int
	// After is how long to Wait.
	After time.Duration
}

// A Verb is a kind of Action.
type Verb uint8

// After the verbs up to ContinueOriginal, the file is classified again.
const (
	// Observe asks for a fact.
	Observe Verb = iota
	// CompareOriginal asks for an Original to be compared with the file.
	CompareOriginal
	// StopSkipping says that the file is not the one that --start end was to skip.
	StopSkipping
	// Restart retires the entry: the file is a new one.
	Restart
	// ContinueOriginal gives the file the entry of the Original that it is a copy of.
	ContinueOriginal

	// EndOriginal is ContinueOriginal for a copy that holds only bytes that have been read.
	EndOriginal
	// Wait leaves the file for later.
	Wait
	// Read reads from where the entry says.
	Read
	// ReadUnverified is Read for a file whose consumed bytes are compared in full only later.
	ReadUnverified
	// ReadSuspectCopy is Read for a new file that may repeat an Original's records.
	ReadSuspectCopy
	// UpToDate says that there is nothing to read.
	UpToDate
	// Postpone says that the file is still archived or denied.
	Postpone
	// Ignore says that the file is not input after all.
	Ignore
	// SkipRewrite and FailRewrite carry out OnChange.
	SkipRewrite
	FailRewrite
)

func observe(fact Facts) Action { return Action{Verb: Observe, Fact: fact} }

func (p Policy) wait(o *Observation) Action { return Action{Verb: Wait, After: p.NextLook(o)} }

// Classify returns the next action for a file. A file that has no entry is given an empty one.
func (p Policy) Classify(e *ledger.Entry, o *Observation) Action {
	changed := e.Version != o.Version
	switch {
	case e.Is(ledger.SkippedAtStart):
		if changed && (e.ID != o.ID || o.Size <= e.Size || o.Layout != Text) {
			return Action{Verb: StopSkipping}
		}
		return p.read(o)
	case changed && e.Records == 0:
		return p.newFile(e, o)
	case changed || e.Is(ledger.Unverified) && p.NextComparison(e, o) <= 0:
		return p.compare(e, o)
	case e.Is(ledger.Inaccessible):
		if o.lacks(Accessible) {
			return observe(Accessible)
		}
		if !o.Accessible {
			return Action{Verb: Postpone}
		}
	case e.Is(ledger.Unverified) && !e.Status.Unfinished():
		return Action{Verb: Wait, After: p.NextComparison(e, o)}
	case !e.Status.Unfinished():
		return Action{Verb: UpToDate}
	case e.Status == ledger.Partial:
		first, finished := p.awaitEnd(o)
		if mayBeFilled := first.Verb == Wait && o.End.FreshHole && !p.MayBeWritten(o); !finished && !mayBeFilled {
			return first
		}
	}
	if e.Is(ledger.Unverified) {
		return Action{Verb: ReadUnverified}
	}
	return p.read(o)
}

// read reads text at once, and any other file once it is finished.
func (p Policy) read(o *Observation) Action {
	if o.Layout == Text || o.CheckedOnRead && p.settled(o) {
		return Action{Verb: Read}
	}
	if first, finished := p.awaitEnd(o); !finished {
		return first
	}
	return Action{Verb: Read}
}

// awaitEnd reports whether a file is finished. If that is not known, or not so, it
// returns the action that comes first.
func (p Policy) awaitEnd(o *Observation) (first Action, finished bool) {
	switch {
	case p.NeedsActivity(o) && o.lacks(Activity):
		return observe(Activity), false
	case p.Finished(o):
		return Action{}, true
	case o.Layout == Compressed && o.lacks(Decompresses) && p.settled(o) && o.Activity.Writer == filestore.WriterUnknown:
		return observe(Decompresses), false // its own checksum can show that it is complete
	}
	return p.wait(o), false
}

// newFile is for a file of which no record has been read.
func (p Policy) newFile(e *ledger.Entry, o *Observation) Action {
	if o.ScratchName && !p.settled(o) && !p.overdue(o) {
		return p.wait(o) // by then sed has given it its real name
	}
	suspect := false
	if o.RotationName {
		action, decided := p.rotatedCopy(o)
		if decided {
			return action
		}
		suspect = action.Verb == ReadSuspectCopy
	}
	// A missed rotation outside the input is given an entry when it is found.
	if o.Outside && e.ID == 0 {
		return Action{Verb: Ignore}
	}
	action := p.read(o)
	if suspect && action.Verb == Read {
		action.Verb = ReadSuspectCopy
	}
	return action
}

// compare finds out whether a file still starts with the bytes that were consumed.
func (p Policy) compare(e *ledger.Entry, o *Observation) Action {
	if o.Layout != Text {
		if first, finished := p.awaitEnd(o); !finished {
			return first
		}
	} else if o.Mutable {
		if action, decided := p.compareEnds(e, o); decided {
			return action
		}
	}
	switch {
	case o.lacks(ContentFact):
		return observe(ContentFact)
	case o.Content.Fingerprint != e.Fingerprint || o.Content.More && o.Layout == Whole:
		return p.rewritten(e, o)
	case !o.Content.More && (e.Status == ledger.Done || e.Status == ledger.Skipped):
		return Action{Verb: UpToDate}
	}
	return Action{Verb: Read}
}

// compareEnds decides what it can about a mutable text file from its first and last
// consumed bytes. If it does not decide, the file is ready to be compared in full.
func (p Policy) compareEnds(e *ledger.Entry, o *Observation) (_ Action, decided bool) {
	if o.lacks(Head) {
		return observe(Head), true
	}
	sameHead, enough := e.Fingerprint.MatchesHead(o.Head)
	if sameHead && p.mayHaveGrown(e, o) {
		switch {
		case o.lacks(SameTail):
			return observe(SameTail), true
		case o.SameTail && p.NextComparison(e, o) > 0:
			return Action{Verb: ReadUnverified}, true
		case o.SameTail && o.lacks(ContentFact):
			return observe(ContentFact), true
		case o.SameTail && o.Content.Fingerprint == e.Fingerprint:
			return Action{Verb: Read}, true
		}
	}
	if p.NeedsActivity(o) && o.lacks(Activity) {
		return observe(Activity), true
	}
	otherHead, finished := enough && !sameHead, p.Finished(o)
	switch stable := finished || p.settled(o) || p.overdue(o); {
	case otherHead && (stable || e.Gone != 0):
		return p.rewritten(e, o), true
	case !stable:
		return p.wait(o), true
	case o.Size < e.Size && !finished && (sameHead || o.Size == 0 || !p.settled(o)):
		return p.wait(o), true // the same bytes may be being copied over it
	}
	return Action{}, false
}

// mayHaveGrown reports whether a file's size fits its having been appended to, or
// having had a hole filled.
func (p Policy) mayHaveGrown(e *ledger.Entry, o *Observation) bool {
	ignored := e.Status == ledger.Skipped && p.OnChange == IgnoreChange
	if e.ID != o.ID || e.Version == 0 || e.Is(ledger.Transcoded) || e.Status == ledger.Failed || ignored {
		return false
	}
	return o.Size > e.Size || o.Size == e.Size && e.Status == ledger.Partial
}

// NextComparison returns how long it is until all of a file's consumed bytes may be
// compared again. It is not positive if they may be now.
func (p Policy) NextComparison(e *ledger.Entry, o *Observation) time.Duration {
	if p.Mode != Watching || o.Shrank || e.Fingerprint.Size <= alwaysCompared {
		return 0
	}
	return time.Duration(float64(e.Fingerprint.Size)/compareRate*float64(time.Second)) - o.SinceCommit
}

// rewritten is for a file that no longer starts with the bytes that were consumed.
func (p Policy) rewritten(e *ledger.Entry, o *Observation) Action {
	// A file that is overwritten without being truncated holds parts of both versions
	// until its writer has passed the old end. One that keeps growing has done so.
	if o.Layout == Text && e.ID == o.ID && o.Size >= e.Size && !p.Finished(o) {
		if o.Size > e.Size && o.lacks(SameTail) {
			return observe(SameTail)
		}
		if o.Size == e.Size || o.SameTail && o.Waited < p.Stall {
			return p.wait(o)
		}
	}
	switch {
	case e.Gone != 0 || p.OnChange == Reread || o.Outside:
		return Action{Verb: Restart}
	case o.lacks(Originals):
		return observe(Originals)
	case len(o.Originals) > 0: // the next rotation has taken this name
		return Action{Verb: Restart}
	case p.OnChange == FailOnChange:
		return Action{Verb: FailRewrite}
	}
	return Action{Verb: SkipRewrite}
}
