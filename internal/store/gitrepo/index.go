package gitrepo

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// A trackedFile is an entry of both the index and the commit's tree.
type trackedFile struct {
	path text.Raw
	mode uint32
	id   objectID
	// isUnchanged tells git not to look at the file. Its id is then that of no object, so that
	// a command which wants the committed content fails, and does not get other content.
	isUnchanged bool
}

// The modes that git gives to files.
const (
	regularMode    = 0o100644
	executableMode = 0o100755
	linkMode       = 0o120000
	folderMode     = 0o40000
)

// notSent is what `git diff` compares a changed file with.
const notSent = "sortie did not send the committed version of this file\n"

// trackedFiles returns the snapshot's files, less the untracked ones and with the changed ones, in git's order.
func trackedFiles(objects *pack, git *plan.Git, code []snapshot.Entry) []trackedFile {
	isUntracked := map[text.Raw]bool{}
	for _, name := range git.Untracked {
		isUntracked[text.Raw(strings.TrimSuffix(string(name), "/"))] = true
	}
	if isUntracked[""] { // That is the project's folder itself.
		code = nil
	}

	byPath := map[text.Raw]trackedFile{}
	for _, e := range code {
		if e.Kind != snapshot.Folder && !isUntracked[e.Path] && !hasParentIn(isUntracked, e.Path) {
			byPath[e.Path] = trackedFile{path: e.Path, mode: modeOf(e), id: objects.sum([]byte(e.Path)), isUnchanged: true}
		}
	}
	for _, name := range git.Changed {
		mode := max(byPath[name].mode, regularMode) // One that was deleted has none.
		byPath[name] = trackedFile{path: name, mode: mode, id: objects.add(blobObject, []byte(notSent))}
	}

	var tracked []trackedFile
	for _, name := range slices.Sorted(maps.Keys(byPath)) {
		if !hasParentIn(byPath, name) { // A submodule that has changed is one entry.
			tracked = append(tracked, byPath[name])
		}
	}
	return tracked
}

func hasParentIn[V any](paths map[text.Raw]V, name text.Raw) bool {
	for parent := range mirror.Parents(name) {
		if _, found := paths[parent]; found {
			return true
		}
	}
	return false
}

func modeOf(e snapshot.Entry) uint32 {
	switch e.Kind {
	case snapshot.Executable:
		return executableMode
	case snapshot.Link:
		return linkMode
	}
	return regularMode
}

// addTree adds the tree of a folder, given its path with a slash after it and the files below it, and returns its id.
func addTree(objects *pack, files []trackedFile, folder string) objectID {
	var content []byte
	for len(files) > 0 {
		first := files[0]
		name, _, isFolder := strings.Cut(string(first.path[len(folder):]), "/")
		taken := 1
		if isFolder {
			inner := folder + name + "/"
			for taken < len(files) && strings.HasPrefix(string(files[taken].path), inner) {
				taken++
			}
			first.mode = folderMode
			first.id = addTree(objects, files[:taken], inner)
		}
		content = fmt.Appendf(content, "%o %s\x00%s", first.mode, name, string(first.id))
		files = files[taken:]
	}
	return objects.add(treeObject, content)
}

// formatIndex writes version 2 of git's index, which every library reads. See gitformat-index(5).
func formatIndex(objects *pack, files []trackedFile) []byte {
	const (
		assumeValid = 1 << 15
		longestName = 1<<12 - 1
	)
	content := binary.BigEndian.AppendUint32([]byte("DIRC\x00\x00\x00\x02"), uint32(len(files)))
	for _, f := range files {
		flags := uint16(min(len(f.path), longestName))
		if f.isUnchanged {
			flags |= assumeValid
		}

		// The times, the device and the inode come before the mode, and the owners and the size after it.
		entry := binary.BigEndian.AppendUint32(make([]byte, 24), f.mode)
		entry = append(entry, make([]byte, 12)...)
		entry = append(entry, f.id...)
		entry = binary.BigEndian.AppendUint16(entry, flags)
		entry = append(entry, f.path...)
		entry = append(entry, make([]byte, 8-len(entry)%8)...)
		content = append(content, entry...)
	}
	return append(content, objects.sum(content)...)
}
