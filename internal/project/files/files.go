// Package files lists the files of a project that belong in its snapshot: what git
// would list as tracked or not ignored, less .sortieignore, environments and secrets.
package files

import (
	"context"
	"path"
	"path/filepath"
	"slices"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// CollectDir is the folder that results are collected into, which is never sent back.
const CollectDir = "sortie-runs"

const (
	gitIgnoreFile = ".gitignore"
	ownIgnoreFile = ".sortieignore"
)

// Options says what to scan.
type Options struct {
	// Dir is an absolute path with no links in it.
	Dir string
	// Exclude lists absolute paths that are sortie's own.
	Exclude []string
	// Private lists the absolute paths of files that are known to hold a secret.
	Private []string
	// Inputs lists the paths in the project that travel apart from the snapshot.
	Inputs   []string
	MaxBytes int64
	MaxFiles int
}

// A Tree is a scanned project.
type Tree struct {
	Dir   string
	Files []snapshot.File
	// Bytes is the total size of Files.
	Bytes int64
	// Commit is the git commit that is checked out, or "".
	Commit   string
	Problems problem.List
	// repo is the repository that the project lies in, or nil.
	repo *repo
	// leftOut gives the reason for each path that is left out. It has no entries for what lies below such a path.
	leftOut map[string]string
	// gitIgnored has those paths of leftOut that git's rules left out.
	gitIgnored map[string]bool
}

// Scan lists a project's files. What stands in the way of a snapshot is in the tree's Problems.
func Scan(ctx context.Context, o Options) *Tree {
	o.Exclude = withLinkTargets(o.Exclude)
	o.Private = withLinkTargets(o.Private)
	tree := &Tree{Dir: o.Dir, leftOut: map[string]string{}, gitIgnored: map[string]bool{}}
	s := &scanner{Options: o, ctx: ctx, tree: tree}

	top := s.enclosingScope()
	if top.repo != nil {
		tree.repo = top.repo
		tree.Commit = top.repo.commit()
	}
	s.walk(top)
	s.review()
	return tree
}

// withLinkTargets adds to some paths the same ones with their links resolved, which is how a scan meets them.
func withLinkTargets(paths []string) []string {
	all := slices.Clone(paths)
	for _, name := range paths {
		if resolved, err := filepath.EvalSymlinks(name); err == nil {
			all = append(all, resolved)
		}
	}
	return all
}

// LeftOut says why a path that exists in the project is not in the snapshot, or returns "".
func (t *Tree) LeftOut(name string) string {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if why, ok := t.leftOut[name]; ok {
			return why
		}
	}
	return ""
}

// GitIgnores reports whether a path is left out by git's rules, and not by sortie's own.
func (t *Tree) GitIgnores(name string) bool {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if t.gitIgnored[name] {
			return true
		}
	}
	return false
}
