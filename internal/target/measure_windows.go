package target

import "io/fs"

// hardLinks knows of none: no target keeps its runs on Windows.
func hardLinks(fs.FileInfo) (inode, names uint64) { return 0, 1 }
