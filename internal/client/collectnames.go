package client

import (
	"path"
	"path/filepath"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/mirror"
)

// fitToDisk returns a run's files as they can be written here, and says what has to change for that.
func fitToDisk(reporter Reporter, listing mirror.Listing, limits mirror.Limits) mirror.Listing {
	// Everything lies in a folder, so nothing can take the place of run.json.
	listing = listing.Where(func(e mirror.Entry) bool { return strings.Contains(string(e.Path), "/") })
	listing = withoutLeavingLinks(reporter, listing)

	namer := mirror.Namer{Limits: limits}
	listing = namer.Fit(listing)
	if namer.Renamed != nil {
		reporter.Warn(problem.Warnf(problem.NameChanged,
			"this disk cannot hold some names, or tell them apart, and gets %s", text.Some(namer.Renamed, 10)).
			WithFix("nothing is lost; a collect on Linux keeps the names"))
	}
	if namer.Unlinked != nil {
		reporter.Warn(problem.Warnf(problem.LinkNotMade,
			"links cannot be made here, so these were not collected: %s", text.Some(namer.Unlinked, 5)).
			WithFix("what they lead to was collected; on Windows, Developer Mode allows links"))
	}
	return listing
}

// withoutLeavingLinks drops the links that would point at the user's own files here.
func withoutLeavingLinks(reporter Reporter, listing mirror.Listing) mirror.Listing {
	var dropped []string
	listing = listing.Where(func(e mirror.Entry) bool {
		leaves := e.Link != "" && mayLeave(string(e.Path), string(e.Link))
		if leaves {
			dropped = append(dropped, string(e.Path)+" -> "+string(e.Link))
		}
		return !leaves
	})
	if dropped != nil {
		reporter.Warn(problem.Warnf(problem.LinkLeavesRun,
			"these links lead out of the run's files, and were not collected: %s", text.Some(dropped, 5)).
			WithFix("have the job copy such files instead"))
	}
	return listing
}

// mayLeave reports whether a link may lead out of its top folder.
func mayLeave(link, destination string) bool {
	_, belowTop, _ := strings.Cut(link, "/")
	if path.IsAbs(destination) || !filepath.IsLocal(path.Join(path.Dir(belowTop), destination)) {
		return true
	}

	// A ".." after a name cannot be trusted, since that name may be another link.
	hasPassedName := false
	for element := range strings.SplitSeq(filepath.ToSlash(destination), "/") {
		switch element {
		case "", ".":
		case "..":
			if hasPassedName {
				return true
			}
		default:
			hasPassedName = true
		}
	}
	return false
}
