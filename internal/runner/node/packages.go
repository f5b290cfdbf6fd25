package node

import (
	"context"
	"time"

	"github.com/sortie/sortie/internal/env/installed"
	"github.com/sortie/sortie/internal/store"
)

// recordPackages stores what is installed for the role. It runs beside the job, which can do without the record.
func (n *node) recordPackages(ctx context.Context) {
	// A job that fails at its first import needs the record most, so the job's end does not cancel this.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	key := n.folder.Packages(n.self.Role.Name)
	if n.Plan.IsTrial() {
		if isRecorded, _ := store.Exists(ctx, n.Store, key); isRecorded {
			return
		}
	}
	packages := installed.List(n.self.Role.Command.String(), n.env, n.folders.work)
	if len(packages.Versions) > 0 {
		_ = store.PutJSON(ctx, n.Store, key, packages)
	}
}
