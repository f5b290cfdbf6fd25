//go:build !linux

package node

// isInMemory is only asked on a cluster, and those run Linux.
func isInMemory(string) bool { return false }
