package target

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// A CheckRequest is a plan to check, without its snapshot.
type CheckRequest struct {
	Plan *plan.Plan `json:"plan"`
	// Probes has one entry for each role.
	Probes []Probe `json:"probes"`
}

// A Report answers a CheckRequest.
type Report struct {
	Request backend.Request `json:"request"`
	// Options are the plan's, with what the check has settled.
	Options     plan.Options `json:"options,omitempty"`
	Problems    problem.List `json:"problems"`
	Probed      []Probed     `json:"probed"`
	Root        string       `json:"root"`
	Arch        string       `json:"arch"`
	CacheInHome bool         `json:"cache_in_home"`
	// Free is the space left under Root, and Packs the sizes of the packs there.
	Free  int64            `json:"free"`
	Packs map[string]int64 `json:"packs"`
}

// Check implements Target.
func (s *Site) Check(ctx context.Context, q CheckRequest) (Report, error) {
	check := s.checkHost
	if s.service != nil {
		check = s.checkService
	}
	report, err := check(ctx, q)
	if err == nil && report.Problems.Err() == nil {
		report.Problems.Add(s.checkRoom(ctx, q.Plan)...)
	}
	return report, err
}

// checkHost is Check for a target whose setup can be tried on this host.
func (s *Site) checkHost(ctx context.Context, q CheckRequest) (Report, error) {
	p, err := s.pinned(q.Plan)
	if err != nil {
		return Report{}, err
	}
	report := Report{
		Root:        string(s.root),
		Arch:        runtime.GOARCH,
		CacheInHome: isInHome(string(s.cache)),
		Probed:      make([]Probed, len(q.Probes)),
	}

	var ofFolders, ofBackend, ofRoles, ofHome problem.List
	var checks sync.WaitGroup
	checks.Go(func() {
		ofRoot := s.checkRoot(ctx, &report)
		ofFolders = slices.Concat(ofRoot, s.checkCache(p), checkPaths(p))
		ofHome = s.checkRootInHome(ctx, p.Target)
	})
	checks.Go(func() {
		if p.In != "" {
			report.Request = GuestRequest(p)
			return
		}
		own := *p // The backend may change it, while the other checks read theirs.
		report.Request, ofBackend = s.backend.Prepare(ctx, &own, run.Key{Run: p.ID})
	})
	checks.Go(func() {
		// The roles take turns, since a setup need not be safe to run beside itself.
		for i, probe := range q.Probes {
			probed, problems := s.probe(ctx, p.Target, &p.Roles[i], probe)
			report.Probed[i] = probed
			ofRoles.Add(problems...)
		}
	})
	checks.Wait()

	report.Problems.Add(slices.Concat(ofFolders, ofBackend, ofRoles, ofHome)...)
	return report, ctx.Err()
}

// checkRoot also fills in a report's Free and Packs.
func (s *Site) checkRoot(ctx context.Context, report *Report) problem.List {
	err := tryWriting(s.root.Path(run.Dir))
	if err != nil {
		return unwritable("root", s.root, err)
	}
	if report.Free, err = s.root.Free(); err != nil {
		return unwritable("root", s.root, err)
	}
	if report.Packs, err = snapshot.Packs(ctx, s.store); err != nil {
		return unwritable("root", s.root, err)
	}
	return nil
}

func (s *Site) checkCache(p *plan.Plan) problem.List {
	if !p.NeedsSupplies() || s.cache == s.root {
		return nil
	}
	if err := tryWriting(string(s.cache)); err != nil {
		return unwritable("cache", s.cache, err)
	}
	return nil
}

// tryWriting really writes, since neither permissions nor free space show a full quota.
func tryWriting(folder string) error {
	trial := safefile.TempName(folder + "/trial")
	content := strings.NewReader(strings.Repeat("\n", 8<<10))
	if err := safefile.Write(trial, content, 0o600); err != nil {
		return err
	}
	return os.Remove(trial)
}

// unwritable explains an error in the folder that a key of the targets file names.
func unwritable(key string, folder dir.Store, err error) problem.List {
	p := problem.First(err)
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	p.Message = fmt.Sprintf("cannot write to the %s %s: %v", key, folder, err)
	if p.ID != problem.DiskFull {
		p.ID = problem.PermissionDenied
		p = p.WithFix("set the target's %s to a folder that you can write; "+
			"quote a ~ or $, or this machine's shell expands it", key)
	}
	return problem.List{p}
}

// isBelow reports whether a path, which need not exist yet, lies in a folder.
// It follows links, since ~/scratch is often one.
func isBelow(name, folder string) bool {
	folder, _ = filepath.EvalSymlinks(folder)
	for ; filepath.Dir(name) != name; name = filepath.Dir(name) {
		if resolved, err := filepath.EvalSymlinks(name); err == nil {
			return folder != "" && strings.HasPrefix(resolved+"/", folder+"/")
		}
	}
	return false
}
