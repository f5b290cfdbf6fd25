package gpu

import (
	"context"
	"fmt"

	"github.com/sortie/sortie/internal/env/shell"
)

// Traffic tells a GPU that computes from one that waits in a collective. That reads as fully busy, but hardly touches its memory.
type Traffic int

// The kinds of traffic.
const (
	// UnknownTraffic: there is no GPU in sight, or one does not say.
	UnknownTraffic Traffic = iota
	// AtRest: the memory of every GPU in sight is.
	AtRest
	// Moving: some GPU in sight reads or writes its memory.
	Moving
)

// TrafficOf asks the GPUs that a process with env would see.
func TrafficOf(ctx context.Context, env shell.Environ) Traffic {
	const leastPercent = 3
	inSight := 0
	atRest := 0
	for _, row := range query(ctx, env, "utilization.memory") {
		if !row.isInSight(env) {
			continue
		}
		inSight++
		var percent int
		if n, _ := fmt.Sscanf(row.Name, "%d", &percent); n < 1 {
			continue
		}
		if percent >= leastPercent {
			return Moving
		}
		atRest++
	}
	if inSight == 0 || atRest < inSight {
		return UnknownTraffic
	}
	return AtRest
}
