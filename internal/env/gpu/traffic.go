package gpu

import (
	"context"
	"fmt"

	"github.com/sortie/sortie/internal/env/shell"
)

// MayMoveData reports false only if every GPU in sight says that its memory is at rest.
// One that waits in a collective reads as fully busy, but hardly touches its memory.
func MayMoveData(ctx context.Context, env shell.Environ) bool {
	const leastPercent = 3
	rows := query(ctx, env, "utilization.memory")
	for _, row := range rows {
		var percent int
		if n, _ := fmt.Sscanf(row.Name, "%d", &percent); n < 1 || percent >= leastPercent {
			return true
		}
	}
	return len(rows) == 0
}
