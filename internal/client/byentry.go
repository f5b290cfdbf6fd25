package client

import (
	"context"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/run"
)

// Status is Run.Status for a caller that holds an entry of the index.
func (c *Client) Status(ctx context.Context, entry index.Entry) (run.View, error) {
	return c.Run(entry).Status(ctx)
}

// Collect is Run.Collect for a caller that holds an entry of the index.
func (c *Client) Collect(ctx context.Context, entry index.Entry, view run.View, wanted Wanted) (Collected, error) {
	return c.Run(entry).Collect(ctx, view, wanted)
}
