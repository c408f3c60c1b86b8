package record

import "sync"

// These limit the memory that is derived from one dictionary.
const (
	maxDerivations = 16
	maxDerivedRows = 1 << 15
)

// A Derivation is a computation on the entries of a dictionary. Its address identifies it.
type Derivation struct{ _ byte }

// derivations are what has been computed from one dictionary.
type derivations struct {
	mu  sync.Mutex
	all map[*Derivation]*derived
}

type derived struct {
	rows    int // that have asked for it
	once    sync.Once
	results *Vector
}

// Share marks a dictionary that many blocks use, and whose memory is never reused.
func (v *Vector) Share() {
	if v.Len <= maxDerivedRows {
		v.derived = &derivations{all: map[*Derivation]*derived{}}
	}
}

// IsShared reports whether Derive may keep results for a dictionary.
func (v *Vector) IsShared() bool { return v.derived != nil }

// Derive returns the results of a computation on a shared dictionary, for a block with so many rows.
// They are computed once, and are a shared dictionary themselves. It returns nil while fewer rows
// have asked than there are entries, since working on those rows is then cheaper.
func (v *Vector) Derive(by *Derivation, rows int, compute func(*Arena) *Vector) *Vector {
	d := v.due(by, rows)
	if d == nil {
		return nil
	}
	d.once.Do(func() {
		results := *compute(new(Arena))
		results.Share()
		d.results = &results
	})
	return d.results
}

// due counts the rows that ask for a derivation, and returns it if they are enough.
func (v *Vector) due(by *Derivation, rows int) *derived {
	if v.derived == nil {
		return nil
	}
	v.derived.mu.Lock()
	defer v.derived.mu.Unlock()
	d := v.derived.all[by]
	if d == nil {
		if len(v.derived.all) == maxDerivations {
			return nil
		}
		d = new(derived)
		v.derived.all[by] = d
	}
	d.rows += rows
	if d.rows < v.Len {
		return nil
	}
	return d
}
