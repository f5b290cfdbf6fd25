package target_test

import (
	"context"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/run"
)

func TestALongStallIsToldOnce(t *testing.T) {
	onChains(t, allKinds, func(c *chainWorld) {
		c.submit(notifying(c.after(train)))
		c.fake.Start(c.t, train)
		if !c.config.Traits.HasHost() {
			ctx, stop := context.WithCancel(c.ctx)
			defer stop()
			go c.site.NotifyOfStalls(ctx, c.planOf(train))
		}
		stall := run.Event{Kind: run.Stalled, Quiet: time.Minute, Text: "rank 3 is at data.py:41"}

		c.fake.Emit(c.t, train, stall)
		time.Sleep(5 * time.Minute)
		c.fake.Emit(c.t, train, run.Event{Kind: run.Progressed})
		time.Sleep(10 * time.Minute)
		c.equal("the notices of a short stall", len(c.told()), 0)

		c.fake.Emit(c.t, train, stall)
		time.Sleep(20 * time.Minute)
		c.equal("the notices", c.told(), []string{"train running"})
		c.equal("the cause", c.notices[0].Cause, "stalled")
		c.contains("the message", c.notices[0].Message, "no progress for 1")
		c.equal("the explanation", c.notices[0].Explanation, stall.Text)
	})
}
