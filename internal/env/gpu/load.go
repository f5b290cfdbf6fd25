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

// Loads returns those of the GPUs that a process with env would see.
func Loads(ctx context.Context, env shell.Environ) (loads []Load) {
	for _, row := range query(ctx, env, "utilization.gpu,memory.used,memory.total") {
		var l Load
		// A MIG instance says [N/A], and is left out.
		if n, _ := fmt.Sscanf(row.Name, "%d %%, %d MiB, %d MiB", &l.Busy, &l.Used, &l.Total); n == 3 {
			loads = append(loads, Load{l.Busy, l.Used << 20, l.Total << 20})
		}
	}
	return loads
}
