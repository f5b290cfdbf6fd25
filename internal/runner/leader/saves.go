package leader

import (
	"maps"
	"time"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/store/save"
)

// saves is the leader's side of saving to a bucket. All nodes save at once and the leader
// commits their parts together, so that a checkpoint's shards are of one step.
type saves struct {
	ledger *save.Ledger
	// base names the files that the attempt starts from.
	base string
	// parts has each node's newest.
	parts map[int]string

	// round is the save that is under way, if one is.
	round *saveRound
	// isWanted is set if a node has asked for a save that has not begun.
	isWanted bool
	// putOffSince is when a save was first left uncommitted because it was not whole.
	putOffSince time.Time
	toldOfError bool

	// changed counts the files that the nodes have saved, by their last word. unsaved names what they could not store.
	changed int
	unsaved []string
	// hasLostNode is set if a node was lost, and may still be saving by itself.
	hasLostNode bool
}

// A saveRound lasts from the order to save until its commit is over.
type saveRound struct {
	// unanswered counts the nodes that have yet to send their parts.
	unanswered int
	// isTorn is set if a node was in the middle of a change.
	isTorn bool
}

// countLast takes a node's Done.
func (s *saves) countLast(done link.Message) {
	s.changed += done.Count
	if done.Text != "" {
		s.unsaved = append(s.unsaved, done.Text)
	}
}

// isEmpty reports whether no node has saved anything in this attempt.
func (s *saves) isEmpty() bool { return s.changed == 0 && len(s.parts) == 0 }

// beginSaves settles which files the attempt starts from, and then calls next. All nodes must
// have arrived, since only then have all of them finished saving the attempt before.
func (a *attempt) beginSaves(next func()) {
	if _, inPlace := a.inPlace(); inPlace {
		next()
		return
	}
	series := save.Series{Store: a.Store, Root: a.folder.Saves()}
	go func() {
		ledger, err := series.Begin(a.evicted, a.number)
		a.inbox.post(func() {
			if a.evicted.Err() != nil {
				return
			}
			if err != nil {
				a.settle(run.Imposed(run.ReasonSetupFailed, "reading its saved files: %v", err))
				return
			}
			a.saves.ledger = ledger
			a.saves.base = ledger.Base()
			a.saves.parts = map[int]string{}
			next()
		})
	}()
}

func (a *attempt) saveWanted() {
	a.saves.isWanted = true
	a.startSave()
}

func (a *attempt) startSave() {
	s := &a.saves
	if !s.isWanted || s.round != nil || a.isSettled() {
		return
	}
	s.isWanted = false
	s.round = &saveRound{unanswered: len(a.nodes)}
	a.nodes.broadcast(link.Message{Kind: link.Save})
}

// nodeSaved takes a node's part, and commits once all have answered.
func (a *attempt) nodeSaved(n *nodeState, saved link.Message) {
	s := &a.saves
	if saved.Text != "" {
		s.parts[n.Number] = saved.Text
	}
	if !saved.Whole {
		s.round.isTorn = true
	}
	s.round.unanswered--
	if s.round.unanswered > 0 {
		return
	}

	// A node asks again for as long as its part is not committed.
	if s.round.isTorn && len(a.nodes) > 1 {
		if s.putOffSince.IsZero() {
			s.putOffSince = time.Now()
		}
		if time.Since(s.putOffSince) < a.Plan.Limits.MirrorInterval {
			a.endSave()
			return
		}
	}
	s.putOffSince = time.Time{}
	a.commitSave()
}

// commitSave works in the background, so that a slow store does not hold up the attempt.
func (a *attempt) commitSave() {
	ledger := a.saves.ledger
	parts := maps.Clone(a.saves.parts)
	go func() {
		err := ledger.Commit(a.ctx, parts)
		a.inbox.post(func() {
			if err == nil {
				a.nodes.broadcast(link.Message{Kind: link.Committed})
			} else if !a.saves.toldOfError {
				a.saves.toldOfError = true
				a.events.note("could not save: %v; sortie will try again", err)
			}
			a.endSave()
		})
	}()
}

func (a *attempt) endSave() {
	a.saves.round = nil
	a.startSave()
}

// closeSaves frees the files that the last save has replaced, if there is time and no node can still be saving.
func (a *attempt) closeSaves() {
	s := &a.saves
	if s.ledger == nil || s.hasLostNode || a.evicted.Err() != nil {
		return
	}
	if len(s.parts) > 0 || s.base != "" {
		_ = s.ledger.Close(a.evicted) // What stays only takes space.
	}
}
