// Package files lists the files of a project that belong in its snapshot: what git
// would list as tracked or not ignored, less .sortieignore, environments and secrets.
package files

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// CollectDir is the folder that results are collected into, which is never sent back.
const CollectDir = "sortie-runs"

const ownIgnoreFile = ".sortieignore"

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
	Dir      string
	Files    []snapshot.File
	Bytes    int64
	Commit   string
	Problems problem.List
	// leftOut says why each topmost excluded path was.
	leftOut map[string]string
	// gitIgnored has those of them that git's rules left out.
	gitIgnored map[string]bool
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

// A scope is what applies inside one folder.
type scope struct {
	dir, rel string   // absolute, and slash-separated below the project
	path     []string // the segments of dir
	repo     *repo
	foldCase bool
	git, own rules
	// ignoredBy is why git ignores the folder as a whole. Only tracked or wanted files count then.
	ignoredBy string
	// wanted is set below a folder that .sortieignore takes back.
	wanted bool
}

type scanner struct {
	Options
	ctx     context.Context
	tree    *Tree
	secrets []string
	leaving []string
}

// Scan lists a project's files. What stands in the way of a snapshot is in the tree's Problems.
func Scan(ctx context.Context, o Options) *Tree {
	s := &scanner{Options: o, ctx: ctx, tree: &Tree{Dir: o.Dir, leftOut: map[string]string{}, gitIgnored: map[string]bool{}}}
	for _, own := range o.Exclude {
		if resolved, err := filepath.EvalSymlinks(own); err == nil {
			s.Exclude = append(s.Exclude, resolved)
		}
	}
	for _, private := range o.Private {
		if resolved, err := filepath.EvalSymlinks(private); err == nil {
			s.Private = append(slices.Clip(s.Private), resolved)
		}
	}
	top := s.enclosingScope()
	if top.repo != nil {
		s.tree.Commit = top.repo.commit()
	}
	s.walk(top)
	s.review()
	return s.tree
}

func (s *scanner) report(err error) { s.tree.Problems.Add(problem.From(err)...) }

// enclosingScope applies the ignore files of the repository that the project is a part of.
func (s *scanner) enclosingScope() scope {
	var between []string
	top := s.Dir
	for openRepo(top) == nil && filepath.Dir(top) != top {
		between, top = append(between, filepath.Base(top)), filepath.Dir(top)
	}
	sc := s.inRepo(scope{dir: top, path: segments(top)}, openRepo(top))
	for _, name := range slices.Backward(between) {
		if sc.repo == nil {
			break
		}
		sc.git = s.withFile(sc.git, sc, ".gitignore", sc.foldCase)
		sc.dir, sc.path = filepath.Join(sc.dir, name), append(slices.Clip(sc.path), name)
		if r := sc.git.match(sc.path, true); r != nil && !r.negated {
			sc.ignoredBy = r.origin
		}
	}
	// A project that its repository ignores, such as one below a repository of dotfiles, is no part of it.
	if sc.repo == nil || sc.ignoredBy != "" && sc.repo.mode(sc.path) == filemode.Empty {
		return s.inRepo(scope{dir: s.Dir, path: segments(s.Dir)}, nil)
	}
	return sc
}

// inRepo starts git's rules afresh for the repository r, or for none.
func (s *scanner) inRepo(sc scope, r *repo) scope {
	settings := r.settings()
	sc.repo, sc.git, sc.ignoredBy, sc.foldCase = r, nil, "", settings.ignoreCase
	files := []string{settings.excludesFile}
	if r != nil {
		files = append(files, filepath.Join(r.commonDir, "info", "exclude"))
		if err := r.readIndex(); err != nil {
			s.report(problem.Warnf(problem.GitIndex, "cannot read all of git's index in %s (%v), so tracked files that .gitignore matches may stay behind", sc.dir, err).
				WithFix("take any such file back with a line `!path` in " + ownIgnoreFile))
		}
	}
	for _, file := range files {
		sc.git, _ = sc.git.with(file, file, len(sc.path), sc.foldCase) // git also does without one that it cannot read
	}
	return sc
}

func (s *scanner) withFile(r rules, sc scope, name string, foldCase bool) rules {
	file := filepath.Join(sc.dir, name)
	shown, _ := filepath.Rel(s.Dir, file)
	r, err := r.with(file, filepath.ToSlash(shown), len(sc.path), foldCase)
	s.report(err)
	return r
}

// full reports whether the scan has gone far enough past a limit to say which folders are to blame.
func (s *scanner) full() bool {
	return len(s.tree.Files) > s.MaxFiles+min(s.MaxFiles, 50_000) || s.ctx.Err() != nil
}

func (s *scanner) walk(sc scope) {
	entries, err := os.ReadDir(sc.dir)
	if err != nil {
		s.report(problem.First(err).WithFix("make it readable, or add it to " + ownIgnoreFile))
	}
	for _, entry := range entries {
		switch {
		case entry.Name() == ".gitignore" && entry.Type().IsRegular(): // git does not follow a link here
			sc.git = s.withFile(sc.git, sc, entry.Name(), sc.foldCase)
		case entry.Name() == ownIgnoreFile:
			sc.own = s.withFile(sc.own, sc, entry.Name(), false)
		}
	}
	for i := 0; i < len(entries) && !s.full(); i++ {
		if entry := entries[i]; entry.Name() != ".git" {
			child := sc
			child.dir, child.rel = filepath.Join(sc.dir, entry.Name()), path.Join(sc.rel, entry.Name())
			child.path = append(slices.Clip(sc.path), entry.Name())
			if why := s.visit(child, entry); why != "" {
				s.tree.leftOut[child.rel] = why
			}
		}
	}
}

// visit takes one entry, whose scope is its folder's with its own path, or says why not.
func (s *scanner) visit(sc scope, entry fs.DirEntry) (whyNot string) {
	isDir, name := entry.IsDir(), entry.Name()
	if isDir && name == CollectDir || slices.Contains(s.Exclude, sc.dir) {
		return "it is sortie's own"
	}
	if slices.Contains(s.Inputs, sc.rel) {
		return ""
	}
	own := sc.own.match(sc.path, isDir)
	named := own != nil && own.negated
	switch {
	case own != nil && !named:
		return own.origin + " matches it"
	case named || sc.wanted:
		sc.wanted, sc.ignoredBy = true, ""
	case sc.ignoredBy == "":
		if r := sc.git.match(sc.path, isDir); r != nil && !r.negated {
			sc.ignoredBy = r.origin
		}
	}
	mode := sc.repo.mode(sc.path)
	tracked := mode != filemode.Empty && isDir == (mode == filemode.Dir || mode == filemode.Submodule)
	switch {
	case sc.ignoredBy != "" && !tracked && (!isDir || !sc.own.reachInto(sc.path)):
		s.tree.gitIgnored[sc.rel] = true
		return sc.ignoredBy + " matches it"
	case isDir && !named && mirror.IsVirtualEnv(sc.dir):
		return "it is in a virtual environment"
	case isDir:
		s.visitDir(sc, mode == filemode.Submodule)
	case !named && (IsSecretPath(sc.rel) || slices.Contains(s.Private, sc.dir)):
		s.secrets = append(s.secrets, sc.rel)
		return "it looks like a secret"
	default:
		s.report(s.addFile(sc, entry, mode, named))
	}
	return ""
}

func (s *scanner) visitDir(sc scope, isSubmodule bool) {
	ignored := sc.ignoredBy != ""
	if nested := openRepo(sc.dir); nested != nil && (!ignored || isSubmodule) {
		sc = s.inRepo(sc, nested)
	}
	before := len(s.tree.Files)
	s.walk(sc)
	if len(s.tree.Files) > before || ignored {
		return
	}
	// Git has no empty folders, but a script may expect to write into one.
	s.tree.Files = append(s.tree.Files, snapshot.File{Path: sc.rel, Kind: snapshot.Folder})
	if isSubmodule && openRepo(sc.dir) == nil {
		s.report(problem.Warnf(problem.EmptySubmodule, "the submodule %s is empty", sc.rel).WithFix("run `git submodule update --init --recursive`"))
	}
}

func (s *scanner) addFile(sc scope, entry fs.DirEntry, tracked filemode.FileMode, named bool) error {
	info, err := entry.Info()
	if os.IsNotExist(err) { // an editor's temporary file
		return nil
	}
	if err != nil {
		return err
	}
	file := snapshot.File{Path: sc.rel, Wanted: named}
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		link, err := os.Readlink(sc.dir)
		if err != nil {
			return err
		}
		file.Kind, file.Link = snapshot.Link, filepath.ToSlash(link)
	case info.Mode().IsRegular():
		file.Kind, file.Link = kindOf(sc.dir, info, tracked)
	default: // sockets, pipes and devices, as in git
		return nil
	}
	if file.Kind != snapshot.Link {
		file.Stamp = snapshot.StampOf(info)
		s.tree.Bytes += info.Size()
	} else if s.leaves(sc, file.Link) {
		s.leaving = append(s.leaving, sc.rel+" -> "+file.Link)
	}
	s.tree.Files = append(s.tree.Files, file)
	return nil
}

// leaves reports whether a link would lead out of a copy of the project.
func (s *scanner) leaves(sc scope, link string) bool {
	return path.IsAbs(link) || filepath.IsAbs(link) || !filepath.IsLocal(cmp.Or(path.Join(path.Dir(sc.rel), link), "."))
}
