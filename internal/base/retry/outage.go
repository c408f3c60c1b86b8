package retry

import (
	"context"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"
)

// An Observer learns which calls are waiting out an outage. Each Blocked is followed
// by one Unblocked, and several calls may be blocked at once.
type Observer interface {
	Blocked(cause error)
	// Unblocked is told whether the server answered, as opposed to the call giving up.
	Unblocked(recovered bool)
}

type observerKey struct{}

// Stalled tells the Observer of the call that ctx belongs to, if there is one, that
// the server has gone silent. A frozen server then shows as an outage long before
// the request times out. The result must be called once, when the silence ends.
func Stalled(ctx context.Context, cause error) (end func(recovered bool)) {
	observer, ok := ctx.Value(observerKey{}).(Observer)
	if !ok {
		return func(bool) {}
	}
	observer.Blocked(cause)
	return observer.Unblocked
}

// An Outage is the usual Observer. However many calls are blocked, it logs one
// warning when the first is, and one line when the last has recovered.
type Outage struct {
	// Name is what is unavailable, such as "the input".
	Name string
	Log  *zap.Logger
	// Down is true while any call is blocked.
	Down *atomic.Bool

	mu      sync.Mutex
	blocked int
	warned  bool
}

// Blocked implements Observer.
func (o *Outage) Blocked(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.blocked++
	o.Down.Store(true)
	if !o.warned {
		o.warned = true
		o.Log.Warn(o.Name+" is unavailable; trying again, and nothing is lost meanwhile", zap.String("cause", cause.Error()))
	}
}

// Unblocked implements Observer.
func (o *Outage) Unblocked(recovered bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.blocked--
	o.Down.Store(o.blocked > 0)
	if o.blocked == 0 && recovered {
		o.warned = false
		o.Log.Info(o.Name + " is available again")
	}
}
