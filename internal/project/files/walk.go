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

// A scope is a path that the scan has reached, and the rules that apply there.
type scope struct {
	// abs is the absolute path, and segments are its parts.
	abs      string
	segments []string
	// rel is the slash-separated path below the project.
	rel string
	// repo is the repository that the path lies in, or nil.
	repo     *repo
	foldCase bool
	// git holds git's rules, and own those of .sortieignore.
	git, own rules
	// ignoredBy is why git ignores the path as a whole. Only tracked or wanted files count then.
	ignoredBy string
	// wanted is set at and below a path that .sortieignore takes back.
	wanted bool
}

func scopeAt(dir string) scope {
	return scope{abs: dir, segments: segmentsOf(dir)}
}

// child returns the scope of an entry in sc's folder.
func (sc scope) child(name string) scope {
	sc.abs = filepath.Join(sc.abs, name)
	sc.rel = path.Join(sc.rel, name)
	sc.segments = append(slices.Clip(sc.segments), name)
	return sc
}

// A scanner is one scan under way.
type scanner struct {
	Options
	ctx  context.Context
	tree *Tree
	// secrets lists the files that stay behind as secrets.
	secrets []string
	// leaving describes the links that lead out of the project.
	leaving []string
}

func (s *scanner) report(err error) { s.tree.Problems.Add(problem.From(err)...) }

// enclosingScope applies the ignore files of the repository that the project is a part of.
func (s *scanner) enclosingScope() scope {
	var between []string
	top := s.Dir
	for openRepo(top) == nil && filepath.Dir(top) != top {
		between = append(between, filepath.Base(top))
		top = filepath.Dir(top)
	}
	enclosing := openRepo(top)
	if enclosing == nil {
		return s.inRepo(scopeAt(s.Dir), nil)
	}

	sc := s.inRepo(scopeAt(top), enclosing)
	for _, name := range slices.Backward(between) {
		s.readGitignore(&sc)
		sc = sc.child(name)
		if r := sc.git.matchFolder(sc.segments); r.excludes() {
			sc.ignoredBy = r.origin
		}
	}
	// A project that its repository ignores, such as one below a repository of dotfiles, is no part of it.
	if sc.ignoredBy != "" && enclosing.mode(sc.segments) == filemode.Empty {
		return s.inRepo(scopeAt(s.Dir), nil)
	}
	sc.rel = "" // the project starts here
	return sc
}

// inRepo starts git's rules afresh for the repository r, which is nil outside any.
func (s *scanner) inRepo(sc scope, r *repo) scope {
	settings := r.settings()
	sc.repo = r
	sc.git = nil
	sc.ignoredBy = ""
	sc.foldCase = settings.ignoreCase

	paths := []string{settings.excludesFile}
	if r != nil {
		paths = append(paths, filepath.Join(r.commonDir, "info", "exclude"))
		if err := r.readIndex(); err != nil {
			const message = "cannot read all of git's index in %s (%w), so tracked files that .gitignore matches may stay behind"
			s.report(problem.Warnf(problem.GitIndex, message, sc.abs, err).
				WithFix("take any such file back with a line `!path` in " + ownIgnoreFile))
		}
	}
	for _, name := range paths {
		file := ignoreFile{path: name, shownAs: name, depth: len(sc.segments), foldCase: sc.foldCase}
		sc.git, _ = sc.git.with(file) // git also does without one that it cannot read
	}
	return sc
}

// ignoreFileIn describes the ignore file of this name in sc's folder.
func (s *scanner) ignoreFileIn(sc *scope, name string) ignoreFile {
	abs := filepath.Join(sc.abs, name)
	shown, _ := filepath.Rel(s.Dir, abs)
	return ignoreFile{path: abs, shownAs: filepath.ToSlash(shown), depth: len(sc.segments)}
}

// readGitignore adds the rules of the .gitignore in sc's folder.
func (s *scanner) readGitignore(sc *scope) {
	file := s.ignoreFileIn(sc, gitIgnoreFile)
	file.foldCase = sc.foldCase
	var err error
	sc.git, err = sc.git.with(file)
	s.report(err)
}

// readOwnIgnore adds the rules of the .sortieignore in sc's folder.
func (s *scanner) readOwnIgnore(sc *scope) {
	var err error
	sc.own, err = sc.own.with(s.ignoreFileIn(sc, ownIgnoreFile))
	s.report(err)
}

// full reports whether the scan has gone far enough past a limit to say which folders are to blame.
func (s *scanner) full() bool {
	return len(s.tree.Files) > s.MaxFiles+min(s.MaxFiles, 50_000) || s.ctx.Err() != nil
}

// walk visits each entry of a folder, after reading the folder's ignore files.
func (s *scanner) walk(sc scope) {
	entries, err := os.ReadDir(sc.abs)
	if err != nil {
		s.report(problem.First(err).WithFix("make it readable, or add it to " + ownIgnoreFile))
	}
	for _, entry := range entries {
		if entry.Name() == gitIgnoreFile && entry.Type().IsRegular() { // git does not follow a link here
			s.readGitignore(&sc)
		}
		if entry.Name() == ownIgnoreFile {
			s.readOwnIgnore(&sc)
		}
	}
	for _, entry := range entries {
		if s.full() {
			return
		}
		if entry.Name() == ".git" {
			continue
		}
		child := sc.child(entry.Name())
		if why := s.visit(child, entry); why != "" {
			s.tree.leftOut[child.rel] = why
		}
	}
}

// visit adds the entry at sc to the tree, or says why it is left out.
func (s *scanner) visit(sc scope, entry fs.DirEntry) (whyNot string) {
	isDir := entry.IsDir()
	if isDir && entry.Name() == CollectDir || slices.Contains(s.Exclude, sc.abs) {
		return "it is sortie's own"
	}
	if slices.Contains(s.Inputs, sc.rel) {
		return ""
	}

	own := sc.own.match(sc.segments, isDir)
	if own.excludes() {
		return own.origin + " matches it"
	}
	takenBack := own != nil
	if takenBack || sc.wanted {
		sc.wanted = true
		sc.ignoredBy = ""
	} else if sc.ignoredBy == "" {
		if r := sc.git.match(sc.segments, isDir); r.excludes() {
			sc.ignoredBy = r.origin
		}
	}

	mode := sc.repo.mode(sc.segments)
	if sc.ignoredBy != "" && !countsThoughIgnored(sc, entry, mode) {
		s.tree.gitIgnored[sc.rel] = true
		return sc.ignoredBy + " matches it"
	}
	if isDir {
		if !takenBack && mirror.IsVirtualEnv(sc.abs) {
			return "it is in a virtual environment"
		}
		s.visitDir(sc, mode)
		return ""
	}
	if !takenBack && (IsSecretPath(sc.rel) || slices.Contains(s.Private, sc.abs)) {
		s.secrets = append(s.secrets, sc.rel)
		return "it looks like a secret"
	}
	s.report(s.addFile(snapshot.File{Path: sc.rel, Wanted: takenBack}, sc.abs, entry, mode))
	return ""
}

// countsThoughIgnored reports whether git tracks an entry, or .sortieignore takes back something inside it.
func countsThoughIgnored(sc scope, entry fs.DirEntry, tracked filemode.FileMode) bool {
	trackedAsFolder := tracked == filemode.Dir || tracked == filemode.Submodule
	if entry.IsDir() {
		return trackedAsFolder || sc.own.reachInto(sc.segments)
	}
	return tracked != filemode.Empty && !trackedAsFolder
}

func (s *scanner) visitDir(sc scope, tracked filemode.FileMode) {
	isSubmodule := tracked == filemode.Submodule
	ignored := sc.ignoredBy != ""
	nested := openRepo(sc.abs)
	if nested != nil && (!ignored || isSubmodule) {
		sc = s.inRepo(sc, nested)
	}
	before := len(s.tree.Files)
	s.walk(sc)
	if len(s.tree.Files) > before || ignored {
		return
	}
	// Git has no empty folders, but a script may expect to write into one.
	s.tree.Files = append(s.tree.Files, snapshot.File{Path: sc.rel, Kind: snapshot.Folder})
	if isSubmodule && nested == nil {
		s.report(problem.Warnf(problem.EmptySubmodule, "the submodule %s is empty", sc.rel).
			WithFix("run `git submodule update --init --recursive`"))
	}
}

// addFile completes file from what lies at the path abs, and adds it to the tree.
func (s *scanner) addFile(file snapshot.File, abs string, entry fs.DirEntry, tracked filemode.FileMode) error {
	info, err := entry.Info()
	if os.IsNotExist(err) { // an editor's temporary file
		return nil
	}
	if err != nil {
		return err
	}
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		link, err := os.Readlink(abs)
		if err != nil {
			return err
		}
		file.Kind = snapshot.Link
		file.Link = filepath.ToSlash(link)
	case info.Mode().IsRegular():
		file.Kind, file.Link = kindOf(abs, info, tracked)
	default: // sockets, pipes and devices, as in git
		return nil
	}
	if file.Kind != snapshot.Link {
		file.Stamp = snapshot.StampOf(info)
		s.tree.Bytes += info.Size()
	} else if leavesProject(file) {
		s.leaving = append(s.leaving, file.Path+" -> "+file.Link)
	}
	s.tree.Files = append(s.tree.Files, file)
	return nil
}

// leavesProject reports whether a link would lead out of a copy of the project.
func leavesProject(link snapshot.File) bool {
	if path.IsAbs(link.Link) || filepath.IsAbs(link.Link) {
		return true
	}
	destination := cmp.Or(path.Join(path.Dir(link.Path), link.Link), ".")
	return !filepath.IsLocal(destination)
}
