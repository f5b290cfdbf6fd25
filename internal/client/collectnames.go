package client

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/mirror"
)

// fit returns a run's files as they can be written here, and says what has to change for that.
func (c *Client) fit(l mirror.Listing, limits mirror.Limits) mirror.Listing {
	// Everything lies in a folder, so nothing can take the place of run.json.
	l = l.Where(func(e mirror.Entry) bool { return strings.Contains(string(e.Path), "/") })
	namer := mirror.Namer{Limits: limits}
	l = namer.Fit(c.withoutLeavingLinks(l))
	if namer.Renamed != nil {
		c.report.Warn(problem.Warnf(problem.NameChanged, "this disk cannot hold some names, or tell them apart, and gets %s", text.Some(namer.Renamed, 10)).
			WithFix("nothing is lost; a collect on Linux keeps the names"))
	}
	if namer.Unlinked != nil {
		c.report.Warn(problem.Warnf(problem.LinkNotMade, "links cannot be made here, so these were not collected: %s", text.Some(namer.Unlinked, 5)).
			WithFix("what they lead to was collected; on Windows, Developer Mode allows links"))
	}
	return l
}

// mayLeave reports whether a link may lead out of its top folder. It distrusts a ".." after a name, since that name may be another link.
func mayLeave(link, target string) bool {
	_, link, _ = strings.Cut(link, "/")
	elements := slices.DeleteFunc(strings.Split(filepath.ToSlash(target), "/"), func(e string) bool { return e == "" || e == "." })
	named := slices.IndexFunc(elements, func(e string) bool { return e != ".." })
	return path.IsAbs(target) || !filepath.IsLocal(path.Join(path.Dir(link), target)) || named >= 0 && slices.Contains(elements[named:], "..")
}

// withoutLeavingLinks drops the links that would point at the user's own files here.
func (c *Client) withoutLeavingLinks(l mirror.Listing) mirror.Listing {
	var dropped []string
	l = l.Where(func(e mirror.Entry) bool {
		leaves := e.Link != "" && mayLeave(string(e.Path), string(e.Link))
		if leaves {
			dropped = append(dropped, string(e.Path)+" -> "+string(e.Link))
		}
		return !leaves
	})
	if dropped != nil {
		c.report.Warn(problem.Warnf(problem.LinkLeavesRun, "these links lead out of the run's files, and were not collected: %s", text.Some(dropped, 5)).
			WithFix("have the job copy such files instead"))
	}
	return l
}
