package checkpoint

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/streamer/streamer/internal/base/stored"
)

// Owner says whose state a store holds, and which opening of it this is.
type Owner struct {
	// ID is random and fixed when the state is created. Outputs record it, to
	// recognize their own files and messages.
	ID string
	// Lane numbers the independently owned states of a cluster, which share one ID.
	// It is 0 on a single machine. Each lane has its own epochs.
	Lane int `json:",omitempty"`
	// Epoch grows with each opening, so that names made from it are never reused.
	Epoch uint64
}

// NewOwner returns the first owner of a new state.
func NewOwner() Owner { return Owner{ID: strings.ToLower(rand.Text()[:12]), Epoch: 1} }

type ownerRecord struct {
	Version int
	Owner
}

// Record encodes the owner and the format Version, for a store to save.
func (o Owner) Record() []byte {
	record, _ := json.Marshal(ownerRecord{Version, o}) // numbers and strings cannot fail
	return record
}

// ParseOwner decodes a Record, and refuses one of a newer format. A store that opens
// a state must add one to the epoch, and save the new record before anything else.
func ParseOwner(record []byte) (Owner, error) {
	// A newer format may have changed every other field.
	var format struct{ Version int }
	_ = json.Unmarshal(record, &format) // a damaged record is refused below
	if err := stored.CheckVersion(format.Version, Version); err != nil {
		return Owner{}, err
	}
	var saved ownerRecord
	if json.Unmarshal(record, &saved) != nil || saved.Version < 1 || saved.ID == "" || saved.Epoch == 0 {
		return Owner{}, fmt.Errorf("%w (its owner is unreadable)", ErrDamaged)
	}
	return saved.Owner, nil
}
