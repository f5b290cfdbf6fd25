package google

import (
	"crypto/sha256"
	"fmt"
)

// The labels on everything that sortie starts.
const (
	RunLabel  = "sortie-run"
	RootLabel = "sortie-root"
)

// Labels returns those of a run. The root's tells apart the people who share a project.
func Labels(root, run string) map[string]string {
	return map[string]string{RunLabel: run, RootLabel: RootID(root)}
}

// RootID stands for a root's address where that cannot be written.
func RootID(root string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(root))) }
