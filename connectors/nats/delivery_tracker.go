package nats

// A tracker records what is known about each message of a delivery, by its position.
// A message is one of these:
//
//   - stored: the server acknowledged it, or it was found in the stream;
//   - unconfirmed: it was sent and got no reply, so it may or may not be stored;
//   - unsent: it was never sent, or is known not to be stored.
type tracker struct {
	// Every message before firstMissing is stored, and so are those in storedAhead.
	// Only single messages can be stored ahead of an earlier one.
	firstMissing uint64
	storedAhead  map[uint64]bool

	// The messages before sentEnd that are not stored are unconfirmed.
	sentEnd uint64
	// If the stream holds an unconfirmed message, its sequence is above searchAfter.
	searchAfter uint64
	// The messages before repeatEnd are being sent again although they may be stored.
	repeatEnd uint64
}

func newTracker(in intent) tracker {
	return tracker{firstMissing: in.First, storedAhead: map[uint64]bool{}, searchAfter: in.After}
}

func (t *tracker) isStored(position uint64) bool {
	return position < t.firstMissing || t.storedAhead[position]
}

func (t *tracker) hasUnconfirmed() bool { return t.firstMissing < t.sentEnd }

// mayRepeat reports whether the server may have seen this message's id before.
func (t *tracker) mayRepeat(position uint64) bool { return position < t.repeatEnd }

// markSent makes the messages up to this one unconfirmed, unless they are stored.
func (t *tracker) markSent(position uint64) { t.sentEnd = position + 1 }

func (t *tracker) markStored(position uint64) {
	if position > t.firstMissing {
		t.storedAhead[position] = true
	} else {
		t.markStoredThrough(position)
	}
}

func (t *tracker) markStoredThrough(position uint64) {
	t.firstMissing = max(t.firstMissing, position+1)
	for t.storedAhead[t.firstMissing] {
		delete(t.storedAhead, t.firstMissing)
		t.firstMissing++
	}
}

// markUnconfirmedAbsent records that no unconfirmed message is stored, so each is unsent again.
func (t *tracker) markUnconfirmedAbsent() { t.sentEnd = 0 }

// resendUnconfirmed treats the unconfirmed messages as unsent, at the risk of repeats.
func (t *tracker) resendUnconfirmed() { t.repeatEnd, t.sentEnd = max(t.repeatEnd, t.sentEnd), 0 }

// skipUnconfirmed treats the unconfirmed messages as stored, at the risk of losing them.
func (t *tracker) skipUnconfirmed() { t.markStoredThrough(t.sentEnd - 1) }
