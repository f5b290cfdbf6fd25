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

	// wanted is set if a node has asked for a save, and busy while one is under way.
	wanted, busy bool
	// awaited counts the nodes that have yet to answer, and whole is unset if one was in the middle of a change.
	awaited int
	whole   bool
	// putOffSince is when a save was first left uncommitted for that reason.
	putOffSince time.Time
	toldOfError bool
	// mayGoOn is set if a node was lost, and may still be saving by itself.
	mayGoOn bool
}

// beginSaves settles which files the attempt starts from, and then calls next. It waits until all
// nodes have arrived, since only then have all of them finished saving the attempt before.
func (m *meeting) beginSaves(next func()) {
	if _, ok := m.inPlace(); ok {
		next()
		return
	}
	go func() {
		ledger, err := save.Series{Store: m.Store, Root: m.folder.Saves()}.Begin(m.evicted, m.number)
		m.post(func() {
			switch {
			case m.evicted.Err() != nil:
			case err != nil:
				m.settle(run.Imposed(run.ReasonSetupFailed, "reading its saved files: %v", err))
			default:
				m.saves.ledger, m.saves.base = ledger, ledger.Base()
				next()
			}
		})
	}()
}

func (m *meeting) startSave() {
	s := &m.saves
	if !s.wanted || s.busy || m.outcome != nil {
		return
	}
	s.wanted, s.busy = false, true
	s.awaited, s.whole = len(m.nodes), true
	m.broadcast(link.Message{Kind: link.Save})
}

func (m *meeting) hearSaved(a *attendee, message link.Message) {
	s := &m.saves
	if message.Text != "" {
		if s.parts == nil {
			s.parts = map[int]string{}
		}
		s.parts[a.Number] = message.Text
	}
	s.whole = s.whole && message.Whole
	s.awaited--
	if s.awaited > 0 {
		return
	}
	// A node asks again for as long as its part is not committed.
	if !s.whole && len(m.nodes) > 1 {
		if s.putOffSince.IsZero() {
			s.putOffSince = time.Now()
		}
		if time.Since(s.putOffSince) < m.Plan.Limits.MirrorInterval {
			m.endSave()
			return
		}
	}
	s.putOffSince = time.Time{}
	ledger, parts := s.ledger, maps.Clone(s.parts)
	go func() {
		err := ledger.Commit(m.ctx, parts)
		m.post(func() {
			if err == nil {
				m.broadcast(link.Message{Kind: link.Committed})
			} else if !s.toldOfError {
				s.toldOfError = true
				m.events.note("could not save: %v; sortie will try again", err)
			}
			m.endSave()
		})
	}()
}

func (m *meeting) endSave() {
	m.saves.busy = false
	m.startSave()
}

// closeSaves frees the files that the last save has replaced, if there is time.
func (m *meeting) closeSaves() {
	s := &m.saves
	if s.ledger != nil && !s.mayGoOn && m.evicted.Err() == nil && (s.parts != nil || s.base != "") {
		_ = s.ledger.Close(m.evicted) // What stays only takes space.
	}
}
