package leader

import (
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
)

// setTimers starts the attempt's time.
func (m *meeting) setTimers() {
	m.begun = true
	var left time.Duration
	if m.Plan.Resume != nil || m.Plan.Target.Traits.DiskDiesWithRun {
		var end time.Time
		var err error
		backoff.Until(m.evicted, time.Minute, func() bool {
			if end, err = m.Allocation.End(m.ctx); err != nil {
				_ = backoff.Sleep(m.evicted, 10*time.Second) // a scheduler in trouble needs its rest
			}
			return err == nil
		})
		if err != nil {
			left = m.Plan.TimeLimit()
			if m.Plan.Target.Traits.DiskDiesWithRun {
				left += plan.SaveTime
			}
			m.events.note("cannot learn when the allocation ends: %v", err)
		} else if !end.IsZero() {
			left = max(time.Until(end), time.Second)
		}
	}
	s := scheduleFor(m.Plan, left)
	m.timeLimit = run.Imposed(run.ReasonTimeLimit, "reached its time limit")
	if limit := m.Plan.TimeLimit(); limit > 0 {
		m.timeLimit.Message += " of " + units.Duration(limit)
	}
	if s.warn > 0 {
		m.after(s.warn, m.warn)
	}
	if s.stop > 0 {
		stop := link.Message{Kind: link.Stop, Grace: link.StopGrace, Finish: finishTime(m.Plan, s, left)}
		m.after(s.stop, func() { m.settleWith(m.timeLimit, stop) })
	}
}

func (m *meeting) warn() {
	if m.started && m.outcome == nil {
		m.warningsOut = len(m.nodes)
		m.broadcast(link.Message{Kind: link.Warn})
	}
}
