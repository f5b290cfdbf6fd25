package files

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// review reports on the scan as a whole.
func (s *scanner) review() {
	s.report(s.ctx.Err())
	if s.secrets != nil {
		s.report(SecretsLeftOut(s.secrets))
	}
	if s.leaving != nil {
		s.report(problem.Warnf(problem.LinkLeavesProject, "these links leave the project, and what they lead to is not sent: %s", text.Some(s.leaving, 5)).
			WithFix("make sure that the same path exists on the target, or copy the files into the project; a link within it must be relative"))
	}
	const fix = "name data under `inputs:`, add what the job does not need to " + ownIgnoreFile + ", or raise the limit in the job file: `limits: {%s: %s}`"
	switch t := s.tree; {
	case len(t.Files) > s.MaxFiles:
		largest := s.largest(func(int64) int64 { return 1 }, func(n int64) string { return text.Count(int(n), "file") })
		s.report(problem.Errorf(problem.SnapshotTooLarge, "the project has over %d files; the most are in %s", s.MaxFiles, largest).
			WithFix(fix, "snapshot_files", fmt.Sprint(2*s.MaxFiles)))
	case t.Bytes > s.MaxBytes:
		largest := s.largest(func(size int64) int64 { return size }, units.Size)
		s.report(problem.Errorf(problem.SnapshotTooLarge, "the project is %s, over the limit of %s; the largest parts are %s", units.Size(t.Bytes), units.Size(s.MaxBytes), largest).
			WithFix(fix, "snapshot_size", fmt.Sprint(t.Bytes/units.GB+1, "GB")))
	}
}

// largest describes the heaviest things at the top of the project.
func (s *scanner) largest(weigh func(size int64) int64, show func(int64) string) string {
	weights := map[string]int64{}
	for _, file := range s.tree.Files {
		weights[strings.SplitAfterN(file.Path, "/", 2)[0]] += weigh(file.Stamp.Size)
	}
	names := slices.SortedFunc(maps.Keys(weights), func(a, b string) int { return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b)) })
	names = names[:min(len(names), 4)]
	for i, name := range names {
		names[i] = fmt.Sprintf("%s (%s)", name, show(weights[name]))
	}
	return strings.Join(names, ", ")
}

var dataName = text.Pattern(`(?i)^([a-z]+[_-])?(data|datasets?|corpus|corpora|inputs?|images|assets)([_-]\w+)?$`)

// IsDataName reports whether a folder's name suggests that it holds data.
func IsDataName(name string) bool { return dataName().MatchString(name) }

// IgnoredData lists the folders at the top of the project that are left out, and look as if they hold data.
func (t *Tree) IgnoredData() (names []string) {
	seen := map[string]bool{}
	for name := range t.leftOut {
		top, _, _ := strings.Cut(name, "/")
		if seen[top] || !IsDataName(top) {
			continue
		}
		seen[top] = true
		sent := slices.ContainsFunc(t.Files, func(f snapshot.File) bool {
			return strings.HasPrefix(f.Path, top+"/") && !strings.HasPrefix(path.Base(f.Path), ".")
		})
		if info, err := os.Stat(filepath.Join(t.Dir, top)); err == nil && info.IsDir() && !sent {
			names = append(names, top)
		}
	}
	slices.Sort(names)
	return names
}

// PythonPath returns the folder that holds the project's own package, or "" if it is not one.
func (t *Tree) PythonPath() string {
	isPackage, folder := false, "."
	for _, file := range t.Files {
		switch {
		case file.Path == "pyproject.toml", file.Path == "setup.py", file.Path == "setup.cfg":
			isPackage = true
		case strings.HasPrefix(file.Path, "src/") && strings.HasSuffix(file.Path, ".py") && file.Path != "src/__init__.py":
			folder = "src"
		}
	}
	if !isPackage {
		return ""
	}
	return folder
}
