package run

import (
	"time"

	"github.com/sortie/sortie/internal/lib/units"
)

// A Stall is a time in which no process of an attempt has made progress. Its JSON is a public format.
type Stall struct {
	Since time.Time `json:"since"`
	// Summary says where the processes are.
	Summary string `json:"summary"`
}

// StallNotice is claimed by whoever tells the webhook that attempt n makes no progress.
func (f Folder) StallNotice(n int) string { return f.inAttempt(n, "stall-notice") }

// stalled returns the event of the stall that the attempt is in or ended in, or nil.
func (a Attempt) stalled() *Event {
	for i := len(a) - 1; i >= 0; i-- {
		switch a[i].Kind {
		case Progressed:
			return nil
		case Stalled:
			return &a[i]
		}
	}
	return nil
}

// addStall shows in a view that the latest attempt is stalled, or was when it was cut short.
func (v *View) addStall(attempt Attempt, now time.Time) {
	e := attempt.stalled()
	if e == nil || v.State == Succeeded || v.State == Queued {
		return
	}
	v.Stall = &Stall{Since: e.Time.Add(-e.Quiet), Summary: e.Text}
	if v.State == Running {
		// Whole minutes keep the view from changing at every look. The node's clock may be ahead of this one.
		v.Message = NoProgress(max(e.Quiet, now.Sub(v.Stall.Since).Truncate(time.Minute)))
	}
}

// NoProgress words the length of a stall.
func NoProgress(quiet time.Duration) string {
	return "no progress for " + units.Duration(quiet.Round(time.Second))
}
