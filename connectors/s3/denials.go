package s3

import (
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
)

// denialGrace is how long a denial is taken for an outage. Access often fails for a moment
// while a policy, a role or a KMS key is being changed.
var denialGrace = 10 * time.Second

// denialGap is the time without denials after which the next one gets its grace again.
const denialGap = time.Minute

// denials tells brief denials in a bucket from lasting ones. The grace is shared by all
// objects, so that a thousand forbidden ones hold up the rest only once.
type denials struct {
	mu          sync.Mutex
	first, last time.Time
}

// excuse turns a denial into filestore.ErrUnavailable during the grace. It returns any
// other error as it is.
func (d *denials) excuse(err error) error {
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
	if now.Sub(d.first) < denialGrace {
		return fail(filestore.ErrUnavailable, "%v", err)
	}
	return err
}

// excuseOnceListed is excuse for a bucket that has been listed. Before that, a denial
// is most likely a mistake in the options, and is reported at once.
func (b *bucketState) excuseOnceListed(err error) error {
	if !b.listed.Load() {
		return err
	}
	return b.denials.excuse(err)
}

// excuseOnceWritten is the same for an output's requests, once one of its writes has succeeded.
func (b *bucketState) excuseOnceWritten(err error) error {
	if !b.written.Load() {
		return err
	}
	return b.denials.excuse(err)
}

// afterWrite notes the result of a write, and returns the error to report.
func (b *bucketState) afterWrite(err error) error {
	if err == nil {
		b.written.Store(true)
	}
	return b.excuseOnceWritten(err)
}
