package natsclient

import (
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// An outage reports that a client is waiting, with one log line when that begins and
// one when it ends. Unlike retry.Outage it tells a server that is out of reach, which
// sets down, from a stream that is only full, which sets refused.
type outage struct {
	log     *zap.Logger
	down    *atomic.Bool
	refused *atomic.Pointer[error]

	mu      sync.Mutex
	blocked int // the calls that have been failing for longer than the retry policy's grace
	logged  bool
	// A full stream keeps filling up again as it is read, so it is not logged again before quietUntil.
	quietUntil time.Time
}

// Blocked implements retry.Observer.
func (o *outage) Blocked(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.blocked++
	o.report(cause, isUnavailable(cause))
}

// Unblocked implements retry.Observer.
func (o *outage) Unblocked(recovered bool) {
	o.mu.Lock()
	o.blocked--
	if o.blocked == 0 {
		o.refused.Store(nil)
	}
	o.mu.Unlock()
	if recovered {
		o.end()
	}
}

// disconnected reports a lost connection, whether or not a call is waiting for it.
func (o *outage) disconnected(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.report(cause, true)
}

// update follows a wait whose cause changes, as when a server is back but its stream is not.
func (o *outage) update(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.blocked > 0 {
		o.report(cause, isUnavailable(cause))
	}
}

func (o *outage) report(cause error, down bool) {
	o.down.Store(down)
	if !down {
		o.refused.Store(&cause)
	}
	if !o.logged && (down || time.Now().After(o.quietUntil)) {
		o.logged, o.quietUntil = true, time.Now().Add(time.Minute)
		o.log.Warn("waiting for NATS; nothing is lost meanwhile", zap.String("cause", cause.Error()))
	}
}

func (o *outage) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.down.Store(false)
	if o.logged {
		o.log.Info("no longer waiting for NATS")
	}
	o.logged = false
}
