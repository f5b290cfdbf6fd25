package gpu

import (
	"context"
	"fmt"

	"github.com/sortie/sortie/internal/env/shell"
)

// A Load is what a GPU is doing.
type Load struct {
	UUID string
	// Busy is in per cent.
	Busy        int
	Used, Total int64
}

// isInUse tells a job from a desktop, which also holds some memory and keeps a GPU a little busy.
func (l Load) isInUse() bool {
	holdsMuch := l.Used >= max(1<<30, l.Total/10)
	computes := l.Busy >= 50 && l.Used >= 256<<20
	return holdsMuch || computes
}

// Loads returns the load of each GPU that a process with env would see.
func Loads(ctx context.Context, env shell.Environ) []Load {
	var loads []Load
	rows := query(ctx, env, "utilization.gpu,memory.used,memory.total")
	for _, row := range rows {
		var busy int
		var usedMiB, totalMiB int64
		n, _ := fmt.Sscanf(row.Name, "%d %%, %d MiB, %d MiB", &busy, &usedMiB, &totalMiB)
		if n == 3 && row.isInSight(env) { // A MIG instance says [N/A].
			loads = append(loads, Load{UUID: row.UUID, Busy: busy, Used: usedMiB << 20, Total: totalMiB << 20})
		}
	}
	if len(rows) > 0 {
		return loads
	}

	for _, g := range listAMD() {
		if load, isKnown := g.load(); isKnown && g.isInSight(env) {
			loads = append(loads, load)
		}
	}
	return loads
}
