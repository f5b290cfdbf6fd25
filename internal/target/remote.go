package target

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// A platform may have a folder for its store that only its own machines see, while only the user's machine has the
// credentials for its backend. Its site then works on the user's machine, and leaves whatever reads many
// files to a second site beside the folder. That one has no backend.

// A Remote is the site beside such a folder.
type Remote interface {
	Target
	// CheckFolder finds what a plan names there and that is missing. It also fills in a report's Free and Packs.
	CheckFolder(ctx context.Context, p *plan.Plan) (Report, error)
	// CopyFiles gives a new run copies of files that lie elsewhere in the store.
	CopyFiles(ctx context.Context, what Inheritance) error
	// ListAll lists a folder, with the temporary files that store.Entries hides.
	ListAll(ctx context.Context, folder string) ([]store.Entry, error)
}

// An Inheritance is a new run, with the files that it starts with.
type Inheritance struct {
	Plan  *plan.Plan     `json:"plan"`
	Files mirror.Listing `json:"files"`
}

// OpenRemote returns the site of a target whose store is the folder of a Remote. It makes no call yet.
func OpenRemote(c backend.Config, remote Remote) (*Site, error) {
	kind, err := kinds.Get(c.Kind)
	if err != nil {
		return nil, err
	}
	s := newSite(kind, c, remote.Store(), &backend.Host{Env: shell.Current()})
	s.remote = remote
	s.storage = remoteStorage{remote}
	return s, nil
}

// OpenShell starts an sh beside the store's folder, in which a Remote can be started. See backend.Gateway.
func (s *Site) OpenShell(ctx context.Context, say func(string)) (backend.Shell, error) {
	gateway, ok := s.backend.(backend.Gateway)
	if !ok {
		return backend.Shell{}, errors.ErrUnsupported
	}
	return gateway.OpenShell(ctx, say)
}

// CheckFolder implements Remote.
func (s *Site) CheckFolder(ctx context.Context, p *plan.Plan) (report Report, err error) {
	report.Problems = checkPaths(p)
	if report.Free, err = s.root.Free(); err != nil {
		return report, err
	}
	report.Packs, err = snapshot.Packs(ctx, s.store)
	return report, err
}

// CopyFiles implements Remote.
func (s *Site) CopyFiles(ctx context.Context, what Inheritance) error {
	return s.storage.inherit(ctx, what.Plan, what.Files)
}

// ListAll implements Remote.
func (s *Site) ListAll(ctx context.Context, folder string) ([]store.Entry, error) {
	if err := store.CheckKey(folder); err != nil {
		return nil, err
	}
	return s.storage.listAll(ctx, folder)
}

// checkRemote adds what is wrong with the folder to a report. It returns an error only if the connection breaks.
func (s *Site) checkRemote(ctx context.Context, p *plan.Plan, report *Report) error {
	problems := s.service.CheckStore(ctx)
	if problems.Err() == nil {
		found, err := s.remote.CheckFolder(ctx, p)
		problems = slices.Concat(found.Problems, problem.From(err))
		report.Free = found.Free
		report.Packs = found.Packs
	}
	if problem.Has(problems, problem.ConnectionLost) {
		return problems
	}
	report.Problems.Add(problems...)
	return nil
}

// remoteStorage is the storage of a site whose store is a Remote's. Jobs work in it, in place.
type remoteStorage struct{ remote Remote }

func (remoteStorage) readPace() backoff.Backoff {
	return backoff.Backoff{Min: 50 * time.Millisecond, Max: 2 * time.Second}
}

func (r remoteStorage) listAll(ctx context.Context, folder string) ([]store.Entry, error) {
	return r.remote.ListAll(ctx, folder)
}

func (r remoteStorage) inherit(ctx context.Context, p *plan.Plan, files mirror.Listing) error {
	return r.remote.CopyFiles(ctx, Inheritance{Plan: p, Files: files})
}

// ensureRunner has nothing to do. The Remote is that very runner, and its gc spares itself.
func (remoteStorage) ensureRunner(context.Context, *plan.Plan) error { return nil }

func (r remoteStorage) files(ctx context.Context, record *run.Record) (Files, error) {
	return r.remote.Files(ctx, record.Plan.ID)
}

// freeCache frees all that there is to free, since the Remote can do every step of a gc but ask the backend.
func (r remoteStorage) freeCache(ctx context.Context, g *gc) (err error) {
	g.freed, err = r.remote.GC(ctx, g.olderThan)
	return err
}
