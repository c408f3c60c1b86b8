package remote

import (
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
)

// DenialGrace is how long a denial is taken for an outage. Access often fails for a moment
// while a policy, a role or a KMS key is being changed. Tests lower it.
var DenialGrace = 10 * time.Second

// denialGap is the time without denials after which the next one gets its grace again.
const denialGap = time.Minute

// Denials tells brief denials in a bucket from lasting ones. The grace is shared by all
// objects, so that a thousand forbidden ones hold up the rest only once.
type Denials struct {
	mu          sync.Mutex
	first, last time.Time
}

// Tolerate turns a denial into filestore.ErrUnavailable during DenialGrace. It returns any
// other error as it is.
func (d *Denials) Tolerate(err error) error {
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	if now.Sub(d.last) > denialGap {
		d.first = now
	}
	d.last = now
	if now.Sub(d.first) < DenialGrace {
		return Fail(filestore.ErrUnavailable, "%v", err)
	}
	return err
}
