package classify

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

const (
	settled = 3 * time.Second
	stalled = 6 * time.Minute
)

var (
	watching = Policy{Mode: Watching, Settle: 2 * time.Second, Stall: 5 * time.Minute, RemovalDelay: time.Minute}

	unseen    = filestore.Activity{}
	open      = filestore.Activity{Writer: filestore.WriterOpen, Sessions: 1}
	leased    = filestore.Activity{Writer: filestore.WriterClosed, Certain: true}
	copiedIn  = filestore.Activity{Writer: filestore.WriterClosed, Created: true, Sessions: 1}
	reopened  = filestore.Activity{Writer: filestore.WriterClosed, Created: true, Sessions: 2}
	movedIn   = filestore.Activity{Renamed: true, Sessions: 1}
	delivered = filestore.Activity{Writer: filestore.WriterClosed, Created: true, Renamed: true, Sessions: 3}

	midLine = End{MidLine: true}
)

func in(mode Mode) Policy {
	p := watching
	p.Mode = mode
	return p
}

func TestFinished(t *testing.T) {
	for name, c := range map[string]struct {
		mode Mode
		seen Observation
		want bool
	}{
		"renamed in, at once":                {Watching, Observation{Activity: delivered, End: midLine}, true},
		"moved in from elsewhere, at once":   {Watching, Observation{Activity: movedIn, End: midLine}, true},
		"moved in, ends with a full buffer":  {Watching, Observation{Activity: movedIn, End: midLine, Size: 8192, Quiet: settled}, false},
		"moved in with a hole":               {Watching, Observation{Activity: movedIn, End: End{Hole: true}, Quiet: settled}, false},
		"open, however long":                 {Watching, Observation{Activity: open, Quiet: time.Hour}, false},
		"open, though marked ready":          {Watching, Observation{Activity: open, Ready: true}, false},
		"unseen, marked ready":               {Watching, Observation{Ready: true, End: midLine}, true},
		"copied in, not settled":             {Watching, Observation{Activity: copiedIn, End: midLine}, false},
		"copied in, settled":                 {Watching, Observation{Activity: copiedIn, End: midLine, Quiet: settled}, true},
		"copied in slowly":                   {Watching, Observation{Activity: copiedIn, End: midLine, Quiet: settled, WritingTime: time.Hour}, true},
		"closed after a full buffer":         {Watching, Observation{Activity: copiedIn, End: midLine, Size: 4096, Quiet: settled}, false},
		"closed within a quoted cell":        {Watching, Observation{Activity: copiedIn, End: End{Malformed: true}, Quiet: settled}, false},
		"closed with a hole":                 {Watching, Observation{Activity: copiedIn, End: End{Hole: true}, Quiet: settled}, false},
		"closed, with a few NUL bytes":       {Watching, Observation{Activity: copiedIn, End: End{Hole: true, ShortHole: true}, Quiet: settled}, true},
		"older log with a leading hole":      {Watching, Observation{Activity: leased, End: End{Hole: true, LeadingHole: true}, Quiet: settled}, true},
		"ranges with the first one missing":  {Watching, Observation{Activity: reopened, End: End{Hole: true, LeadingHole: true}, Quiet: settled}, false},
		"reopened, mid-line":                 {Watching, Observation{Activity: reopened, End: midLine, Quiet: settled}, false},
		"reopened, after a whole line":       {Watching, Observation{Activity: reopened, Quiet: settled}, true},
		"reopened, stalled":                  {Watching, Observation{Activity: reopened, End: midLine, Quiet: stalled}, true},
		"reopened once, to be rewritten":     {Watching, Observation{Activity: reopened, FirstSession: 2, End: midLine, Quiet: settled}, true},
		"leased, written at once":            {Watching, Observation{Activity: leased, End: midLine, Quiet: settled}, true},
		"leased, written over time":          {Watching, Observation{Activity: leased, End: midLine, Quiet: settled, WritingTime: time.Hour}, false},
		"unseen, settled":                    {Watching, Observation{End: midLine, Quiet: settled}, false},
		"unseen, stalled":                    {Watching, Observation{End: midLine, Quiet: stalled}, true},
		"unseen, decompresses":               {Watching, Observation{Decompresses: true, Quiet: settled}, true},
		"resumable, open":                    {Resumable, Observation{Activity: open, End: midLine}, false},
		"resumable, leased":                  {Resumable, Observation{Activity: leased, End: End{Malformed: true}}, true},
		"resumable, unseen":                  {Resumable, Observation{End: midLine}, true},
		"resumable, unseen, full buffer":     {Resumable, Observation{End: midLine, Size: 4096}, false},
		"resumable, unseen, grown in bursts": {Resumable, Observation{End: midLine, WritingTime: time.Hour}, false},
		"one shot, open":                     {OneShot, Observation{Activity: open, End: midLine}, true},
	} {
		c.seen.Mutable, c.seen.Size = true, max(c.seen.Size, 10)
		if got := in(c.mode).Finished(&c.seen); got != c.want {
			t.Errorf("%s: finished is %v", name, got)
		}
	}
}

func TestRemoval(t *testing.T) {
	inUse := copiedIn
	inUse.InUse = true
	for name, c := range map[string]struct {
		mode     Mode
		activity filestore.Activity
		quiet    time.Duration
		want     Removal
	}{
		"too soon":                     {Watching, leased, settled, Keep},
		"leased":                       {Watching, leased, time.Minute, Remove},
		"seen from creation to close":  {Watching, copiedIn, time.Minute, Remove},
		"stalled upload":               {Watching, open, 48 * time.Hour, Keep},
		"opened again, and not closed": {Watching, inUse, time.Hour, Keep},
		"closed by one of its writers": {Watching, filestore.Activity{Writer: filestore.WriterClosed}, time.Minute, Quarantine},
		"moved in":                     {Watching, movedIn, time.Minute, Quarantine},
		"unseen":                       {Watching, unseen, time.Minute, Keep},
		"unseen, stalled":              {Watching, unseen, stalled, Quarantine},
		"unseen, old":                  {Watching, unseen, time.Hour, Remove},
		"unseen, resumable":            {Resumable, unseen, time.Minute, Quarantine},
		"unseen, one shot":             {OneShot, unseen, time.Minute, Keep},
		"unseen, stalled, one shot":    {OneShot, unseen, stalled, Remove},
	} {
		got, after := in(c.mode).Removal(&Observation{Mutable: true, ID: 1, Activity: c.activity, Quiet: c.quiet})
		if got != c.want || got == Keep && after <= 0 {
			t.Errorf("%s: got %v after %v, want %v", name, got, after, c.want)
		}
	}
}

func rows(prefix string, from, to int) string {
	var text strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&text, "%s,%06d\n", prefix, i)
	}
	return text.String()
}

func contentOf(text string, size int64) Content {
	var digest frame.Digest
	_, _ = digest.Write([]byte(text[:min(size, int64(len(text)))]))
	return Content{Fingerprint: digest.Fingerprint, More: int64(len(text)) > size}
}

// done returns the entry of a file that has been read to its end.
func done(text string) ledger.Entry {
	size := int64(len(text))
	e := ledger.Entry{Version: 1, ID: 1, Size: size, Status: ledger.Done, Fingerprint: contentOf(text, size).Fingerprint}
	e.Offset, e.Records = size, int64(strings.Count(text, "\n"))
	return e
}

// classifyText answers the classifier's requests from a file's text, until it decides.
func classifyText(p Policy, e ledger.Entry, o Observation, text string) (Verb, Facts) {
	o.Mutable, o.Size = true, int64(len(text))
	for {
		switch action := p.Classify(&e, &o); action.Verb {
		case Observe:
			o.Observed |= action.Fact
			o.Head, o.Content = []byte(text[:min(len(text), frame.HeadSize)]), contentOf(text, e.Fingerprint.Size)
			o.SameTail = o.Content.Size == e.Fingerprint.Size && o.Content.Tail == e.Fingerprint.Tail
		case CompareOriginal:
			original := &o.Originals[action.Original]
			original.Compared, original.Content = true, contentOf(text, original.Fingerprint.Size)
		default:
			return action.Verb, o.Observed
		}
	}
}

func TestChangedFile(t *testing.T) {
	old, other, more := rows("old", 0, 1000), rows("new", 0, 1000), rows("old", 1000, 1100)
	middle := old[:5500] + other[5500:6600] + old[6600:]
	for name, c := range map[string]struct {
		text     string
		activity filestore.Activity
		quiet    time.Duration
		want     Verb
	}{
		"appended to":                       {old + more, open, 0, Read},
		"touched":                           {old, leased, settled, UpToDate},
		"touched a moment ago":              {old, leased, 0, Wait},
		"middle changed, and grown":         {middle + more, reopened, settled, Restart},
		"middle changed, and still growing": {middle + more, open, settled, Wait},
		"half overwritten, paused":          {other[:5500] + old[5500:], open, stalled, Wait},
		"half overwritten, unseen":          {other[:5500] + old[5500:], unseen, settled, Wait},
		"overwritten":                       {other, reopened, settled, Restart},
		"overwritten, unseen, stalled":      {other, unseen, stalled, Restart},
		"overwritten past the old end":      {other + more, open, settled, Restart},
		"truncated under its writer":        {other[:1100], open, settled, Restart},
		"being copied over":                 {old[:5500], open, settled, Wait},
		"being copied over, unseen":         {old[:5500], unseen, settled, Wait},
		"emptied under its writer":          {"", open, stalled, Wait},
		"cut short":                         {old[:5500], leased, settled, Restart},
	} {
		got, _ := classifyText(watching, done(old), Observation{Version: 2, ID: 1, Activity: c.activity, Quiet: c.quiet}, c.text)
		if got != c.want {
			t.Errorf("%s: got verb %d, want %d", name, got, c.want)
		}
	}
	if got, _ := classifyText(watching, done(old), Observation{Version: 2, ID: 2, Activity: delivered}, other); got != Restart {
		t.Errorf("a replacement that is renamed in got verb %d", got)
	}
}

func TestBusyLogIsNotComparedInFullForEachLine(t *testing.T) {
	old := rows("old", 0, 100_000)
	grown, e := old+"line\n", done(old)
	verb, observed := classifyText(watching, e, Observation{Version: 2, ID: 1, SinceCommit: time.Millisecond}, grown)
	if verb != ReadUnverified || observed&(ContentFact|Activity) != 0 {
		t.Errorf("a busy log got verb %d, after observing %b", verb, observed)
	}
	e.Flags = ledger.Unverified
	for name, c := range map[string]struct {
		text        string
		sinceCommit time.Duration
		want        Verb
	}{
		"no pause yet":   {old, time.Millisecond, Wait},
		"intact":         {old, settled, UpToDate},
		"middle changed": {old[:5500] + "new" + old[5503:], settled, Restart},
	} {
		got, _ := classifyText(watching, e, Observation{Version: 1, ID: 1, Activity: leased, Quiet: settled, SinceCommit: c.sinceCommit}, c.text)
		if got != c.want {
			t.Errorf("%s: got verb %d, want %d", name, got, c.want)
		}
	}
}

func TestNewFile(t *testing.T) {
	log := rows("log", 0, 1000)
	vacated, intact := Original{Entry: done(log), Vacated: true}, Original{Entry: done(log)}
	racing := vacated
	racing.ReadAfterCopy = true
	rotation := func(original Original, activity filestore.Activity, quiet time.Duration) Observation {
		return Observation{RotationName: true, Originals: []Original{original}, Activity: activity, Quiet: quiet}
	}
	for name, c := range map[string]struct {
		seen Observation
		text string
		want Verb
	}{
		"text, still open":                {Observation{Activity: open}, log, Read},
		"scratch name":                    {Observation{ScratchName: true}, log, Wait},
		"compressed, renamed in":          {Observation{Layout: Compressed, RotationName: true, Activity: delivered}, log, Read},
		"compressed, still open":          {Observation{Layout: Compressed, Activity: open, Quiet: stalled}, log, Wait},
		"compressed, unseen, cut short":   {Observation{Layout: Compressed, Quiet: settled}, log, Wait},
		"whole, unseen":                   {Observation{Layout: Whole, Quiet: settled}, log, Wait},
		"whole, copied in":                {Observation{Layout: Whole, Activity: copiedIn, Quiet: settled}, log, Read},
		"outside the input":               {Observation{Outside: true}, log, Ignore},
		"copy that has not settled":       {rotation(vacated, delivered, 0), log, Wait},
		"copy of a truncated log":         {rotation(vacated, copiedIn, settled), log + "more\n", ContinueOriginal},
		"the same, unseen":                {rotation(vacated, unseen, settled), log + "more\n", ContinueOriginal},
		"the same, beside its successor":  {Observation{RotationName: true, Originals: []Original{intact, vacated}, Activity: unseen, Quiet: settled}, log + "more\n", ContinueOriginal},
		"copy in the making, unseen":      {rotation(intact, unseen, settled), log[:5500], Wait},
		"copy of an intact file":          {rotation(intact, copiedIn, settled), log, Read},
		"copy made before the last read":  {rotation(racing, copiedIn, settled), log[:9900], EndOriginal},
		"the same, too short to be known": {rotation(racing, copiedIn, settled), log[:1105], ReadSuspectCopy},
		"other file of such a name":       {rotation(vacated, unseen, settled), rows("new", 0, 1000), Read},
	} {
		c.seen.Version = 1
		if got, _ := classifyText(watching, ledger.Entry{}, c.seen, c.text); got != c.want {
			t.Errorf("%s: got verb %d, want %d", name, got, c.want)
		}
	}
}
