package files

import (
	"context"
	"os/exec"
)

// IsDirty reports whether a folder differs from its repository's commit. Only git
// can tell, given its filters and attributes, so without it the answer is nil.
func IsDirty(ctx context.Context, dir string) *bool {
	status := exec.CommandContext(ctx, "git", "--no-optional-locks", "-C", dir, "status", "--porcelain", "--", ".")
	changes, err := status.Output()
	if err != nil {
		return nil
	}
	return new(len(changes) > 0)
}
