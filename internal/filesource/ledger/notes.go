package ledger

import "maps"

// notePrefix starts the keys of notes: what a source saves together with its entries.
const notePrefix = "\x00note "

// Notes returns the notes as they were when the ledger was loaded.
func (l *Ledger) Notes() map[string]string { return maps.Clone(l.notes) }

// SetNotes changes notes, all in the same save. An empty one is removed.
func (l *Ledger) SetNotes(notes map[string]string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, note := range notes {
		l.unsaved[notePrefix+key] = note
	}
}
