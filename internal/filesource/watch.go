package filesource

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/streamer/streamer/internal/filesource/discover"
)

const (
	// longListing is the pause that a listing of 100,000 local files asks for.
	longListing = 30 * time.Second
	// dueSlack gathers the files whose waits end at about the same time.
	dueSlack = 20 * time.Millisecond
)

// watch runs rounds until ctx ends. Listings are the truth; a hint or the end of a
// wait has only its own path looked at.
func (s *source) watch(ctx context.Context, r jobReader) error {
	changes := discover.NewHints()
	defer s.finder.Listen(ctx, changes)()

	var nextListing time.Time
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		paths, everywhere := changes.Take(s.takeDue())
		if everywhere || !time.Now().Before(nextListing) {
			paths = nil
		}
		pause, err := s.round(ctx, r, paths)
		if err != nil {
			return err
		}
		if s.jobs = nil; pause >= longListing {
			debug.FreeOSMemory() // or an idle process would keep twice its ledger
		}
		if paths == nil {
			nextListing = s.listedAt.Add(s.listingGap)
		}
		wake := nextListing
		if !s.nextDue.IsZero() && s.nextDue.Before(wake) {
			wake = s.nextDue
		}
		timer.Reset(time.Until(wake))
		select {
		case <-timer.C:
		case <-changes.Arrived:
		case request := <-s.requests:
			request(ctx)
			nextListing = time.Time{}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
