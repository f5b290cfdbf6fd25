package node

import (
	"context"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/runner/link"
)

// busyCPUs is the load from which a hold's own processes, such as a notebook's kernel, count as being at work.
const busyCPUs = 0.25

// reportUse stands in for the processes of a hold. It tells the leader now and then that the node is not idle.
func (n *node) reportUse(ctx context.Context) {
	if n.Plan.Hold.Idle == 0 {
		return
	}
	interval := min(n.Plan.Hold.Idle/4, 15*time.Second)
	var meter process.Meter
	meter.Sample()
	for backoff.Sleep(ctx, interval) == nil {
		meter.PeakCPUs = 0
		meter.Sample()
		if n.clients.Load() > 0 || meter.PeakCPUs >= busyCPUs {
			n.conn.Send(link.Message{Kind: link.InUse})
		}
	}
}

// countClient counts a client of the attach server, until it has left.
func (n *node) countClient() (left func()) {
	count := func(change int32) {
		n.clients.Add(change)
		if n.Plan.Hold != nil { // It may come and go between two reports.
			n.conn.Send(link.Message{Kind: link.InUse})
		}
	}
	count(1)
	return func() { count(-1) }
}
