package files

import (
	"cmp"
	"fmt"
	"maps"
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
		const message = "these links leave the project, and what they lead to is not sent: %s"
		s.report(problem.Warnf(problem.LinkLeavesProject, message, text.Some(s.leaving, 5)).
			WithFix("make sure that the same path exists on the target, or copy the files into the project; a link within it must be relative"))
	}
	s.report(s.checkLimits())
}

// checkLimits refuses a project with too many files or bytes, and says where they are.
func (s *scanner) checkLimits() error {
	const fix = "name data under `inputs:`, add what the job does not need to " + ownIgnoreFile +
		", or raise the limit in the job file: `limits: {%s: %s}`"
	if len(s.tree.Files) > s.MaxFiles {
		one := func(snapshot.File) int64 { return 1 }
		inFiles := func(n int64) string { return text.Count(int(n), "file") }
		const message = "the project has over %d files; the most are in %s"
		return problem.Errorf(problem.SnapshotTooLarge, message, s.MaxFiles, s.largest(one, inFiles)).
			WithFix(fix, "snapshot_files", fmt.Sprint(2*s.MaxFiles))
	}
	if s.tree.Bytes > s.MaxBytes {
		size := func(file snapshot.File) int64 { return file.Stamp.Size }
		const message = "the project is %s, over the limit of %s; the largest parts are %s"
		return problem.Errorf(problem.SnapshotTooLarge, message, units.Size(s.tree.Bytes), units.Size(s.MaxBytes), s.largest(size, units.Size)).
			WithFix(fix, "snapshot_size", fmt.Sprint(s.tree.Bytes/units.GB+1, "GB"))
	}
	return nil
}

// largest describes the few heaviest files and folders at the top of the project.
func (s *scanner) largest(weigh func(snapshot.File) int64, show func(int64) string) string {
	const shown = 4
	weights := map[string]int64{}
	for _, file := range s.tree.Files {
		top := strings.SplitAfterN(file.Path, "/", 2)[0]
		weights[top] += weigh(file)
	}
	heaviestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b)) }
	names := slices.SortedFunc(maps.Keys(weights), heaviestFirst)
	var parts []string
	for _, name := range names[:min(len(names), shown)] {
		parts = append(parts, fmt.Sprintf("%s (%s)", name, show(weights[name])))
	}
	return strings.Join(parts, ", ")
}
