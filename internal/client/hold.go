package client

import (
	"context"

	"github.com/sortie/sortie/internal/lib/problem"
)

// Hold keeps one connection to a target for other commands to share, until it breaks or ctx ends.
func (c *Client) Hold(ctx context.Context, name string, ready func()) error {
	all, err := c.Targets()
	if err != nil {
		return err
	}
	config, err := all.Get(name)
	if err != nil {
		return err
	}
	if config.Host == "" {
		return problem.Errorf(problem.BadTarget, "%s is not reached by ssh, so there is no login to share", name).WithFix("use it as it is")
	}
	return c.ssh(config).Hold(ctx, ready)
}
