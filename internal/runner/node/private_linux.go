package node

import "golang.org/x/sys/unix"

// isInMemory reports whether a folder is on a filesystem that keeps its files in memory.
func isInMemory(folder string) bool {
	var info unix.Statfs_t
	return unix.Statfs(folder, &info) == nil && info.Type == unix.TMPFS_MAGIC
}
