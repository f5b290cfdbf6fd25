package client

import (
	"context"
	"time"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/target"
)

// WarnOfStrays reports the machines that have outlived their runs: those of one entry, or any on the entries' targets.
func (c *Client) WarnOfStrays(ctx context.Context, entries []index.Entry, only string) {
	asked := map[string]bool{}
	for _, e := range entries {
		// By then every machine has met its lifetime, unless `gc` has long been needed.
		if config := c.whereIs(e); config.Traits.MachinesLinger && !asked[place(config)] && (only != "" || time.Since(e.Run.Created) < 150*24*time.Hour) {
			asked[place(config)] = true
			t, _ := c.reach(config) // a cloud is opened without a call
			strays, err := t.(*target.Site).Strays(ctx, only)
			c.warnAll(strays, "")
			c.warnAll(err, "; machines that outlive their runs are not shown")
		}
	}
}
