package snapshot

import "io/fs"

// StampOf returns a file's stamp.
func StampOf(info fs.FileInfo) Stamp {
	return Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano()}
}
