package gpu

import (
	"context"
	"fmt"

	"github.com/sortie/sortie/internal/env/shell"
)

// A Load is what a GPU is doing.
type Load struct {
	// Busy is in per cent.
	Busy        int
	Used, Total int64
}

// Loads returns the load of each GPU that a process with env would see.
func Loads(ctx context.Context, env shell.Environ) []Load {
	var loads []Load
	for _, row := range query(ctx, env, "utilization.gpu,memory.used,memory.total") {
		var busy int
		var usedMiB, totalMiB int64
		if n, _ := fmt.Sscanf(row.Name, "%d %%, %d MiB, %d MiB", &busy, &usedMiB, &totalMiB); n < 3 {
			continue // A MIG instance says [N/A].
		}
		loads = append(loads, Load{Busy: busy, Used: usedMiB << 20, Total: totalMiB << 20})
	}
	return loads
}
