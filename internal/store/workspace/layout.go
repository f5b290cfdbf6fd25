// Package workspace is the folder in which a job works: what sortie puts there, and what the job has made of it.
//
// It is the run's own folder where nodes share a filesystem, and otherwise a folder on each machine.
//
//	job/files/work/   the working folder; job.<n>/ has node n's, if each has its own
//	outputs/          $SORTIE_OUTPUT
//	inputs/<name>/    inputs that lie outside the project
//
// The two folders above work/ hold nothing of sortie's, so a job may write to .. and ../.. too.
// Paths are relative to the top and slash-separated, except where they are said to be "shown".
package workspace

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/mirror"
)

// The folders at the top.
const (
	job = "job"
	// Outputs is $SORTIE_OUTPUT.
	Outputs = "outputs"
	inputs  = "inputs"
	// Unfinished exists only in a bucket. It has files that were saved and that no attempt should go on from.
	Unfinished = "unfinished"
)

// The names under which a collect shows the working folder and the two above it.
const (
	Work        = "work"
	Parent      = "parent"
	Grandparent = "grandparent"
)

// levels says where each of those lies below job, the deepest first.
var levels = []struct{ shown, path string }{
	{shown: Work, path: workPath},
	{shown: Parent, path: "/files"},
	{shown: Grandparent, path: ""},
}

const workPath = "/files/work"

// jobFolder returns the top folder that holds a node's working folder.
func jobFolder(p *plan.Plan, node int) string {
	if p.Workspace != plan.PerNode || node == 0 {
		return job
	}
	return job + "." + strconv.Itoa(node)
}

// WorkingFolder returns the path of the folder in which a node's processes start.
func WorkingFolder(p *plan.Plan, node int) string { return jobFolder(p, node) + workPath }

// Sees reports whether a path is in one of the folders that a node uses.
func Sees(p *plan.Plan, node int, name text.Raw) bool {
	top, _, _ := strings.Cut(string(name), "/")
	return top == jobFolder(p, node) || top == Outputs || top == inputs
}

// inputPath returns where a node finds an input that sortie has cached.
func inputPath(p *plan.Plan, node plan.Node, in plan.Input) string {
	if in.At != "" {
		return WorkingFolder(p, node.Number) + "/" + string(in.At)
	}
	// Two roles may give one name to different data.
	clashes := func(other plan.Input) bool { return other.Name == in.Name && other.Data != in.Data }
	for _, role := range p.Roles {
		if slices.ContainsFunc(role.Inputs, clashes) {
			return inputs + "/" + node.Role.Name + "." + in.Name
		}
	}
	return inputs + "/" + in.Name
}

// split takes a path such as job.2/files apart into job, .2 and /files.
func split(name text.Raw) (top, number, rest string) {
	first, _, _ := strings.Cut(string(name), "/")
	number = path.Ext(first)
	if _, err := strconv.ParseUint(strings.TrimPrefix(number, "."), 10, 31); err != nil {
		number = ""
	}
	return strings.TrimSuffix(first, number), number, string(name[len(first):])
}

// isTop reports whether a name at the top of the run's folder is the job's, and not one of sortie's records.
func isTop(name string) bool {
	top, number, _ := split(text.Raw(name))
	isShared := top == Outputs || top == inputs
	return top == job || (isShared && number == "")
}

// Aside returns the path at which a node's own version of a file is kept, when another node's has that path.
func Aside(name text.Raw, node int) text.Raw {
	top, _, rest := split(name)
	return text.Raw(top + "." + strconv.Itoa(node) + rest)
}

// Shown returns a path as a collect has it: job/files/work/a is work/a, and job/files/a is parent/a.
func Shown(name text.Raw) text.Raw {
	top, number, rest := split(name)
	if top == Unfinished && rest != "" {
		return Unfinished + "/" + Shown(text.Raw(rest[1:]))
	}
	if top != job {
		return name
	}
	for _, level := range levels {
		if rest == level.path || strings.HasPrefix(rest, level.path+"/") {
			return text.Raw(level.shown + number + rest[len(level.path):])
		}
	}
	return name
}

// unshown is the reverse of Shown.
func unshown(shown text.Raw) text.Raw {
	top, number, rest := split(shown)
	for _, level := range levels {
		if top == level.shown {
			return text.Raw(job + number + level.path + rest)
		}
	}
	return shown
}

// isFrame reports whether a path is that of a folder which sortie makes for every job.
func isFrame(name text.Raw) bool {
	shown := strings.TrimPrefix(string(Shown(name)), Unfinished+"/")
	return !strings.Contains(shown, "/")
}

// Show returns a listing with its paths as a collect has them.
func Show(l mirror.Listing) mirror.Listing {
	shown := map[text.Raw]mirror.Entry{}
	for _, e := range l.Entries {
		if !isFrame(e.Path) {
			e.Path = Shown(e.Path)
			shown[e.Path] = e
		}
	}
	return mirror.ListingOf(shown)
}
