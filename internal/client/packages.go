package client

import (
	"context"

	"github.com/sortie/sortie/internal/run"
)

// Packages returns what was installed for each role. A record that cannot be read is as good as none.
func (s *Stored) Packages(ctx context.Context) map[string]run.Packages {
	byRole, _ := run.ReadPackages(ctx, s.Target.Store(), s.Plan)
	return byRole
}
