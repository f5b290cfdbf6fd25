package client

import (
	"context"
	"sync"

	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/diagnose/why"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/target"
)

// A Stored is a run as its target keeps it: its plan, and its code, which is read only if it is needed.
type Stored struct {
	Plan   *plan.Plan
	Target target.Target

	manifest func() ([]snapshot.Entry, error)
}

// Load reads the run's plan from its target. The list of its code is read later, but still under this ctx.
func (r *Run) Load(ctx context.Context) (*Stored, error) {
	connection, err := r.connect()
	if err != nil {
		return nil, err
	}
	p, err := retryFor(ctx, r.client.reporter, func() (*plan.Plan, error) {
		return kinds.Runs(connection.Store()).Plan(ctx, r.ID())
	})
	if err != nil {
		return nil, err
	}

	manifest := sync.OnceValues(func() ([]snapshot.Entry, error) {
		return snapshot.Manifest(ctx, connection.Store(), p.Snapshot)
	})
	return &Stored{Plan: p, Target: connection, manifest: manifest}, nil
}

// A CodeFile is a file of a run's snapshot.
type CodeFile struct {
	Content []byte
	// Link is where the file leads, if it is a link.
	Link text.Raw
	// IsWhole is unset if the content is too large to show, or cannot be read.
	IsWhole bool
}

// CodeFile returns a file of the snapshot, and whether the snapshot has it.
func (s *Stored) CodeFile(ctx context.Context, name string) (CodeFile, bool) {
	entries, _ := s.manifest() // A snapshot that has been purged has no files.
	entry, found := findEntry(entries, name)
	if !found {
		return CodeFile{}, false
	}
	if entry.Size() > units.MB {
		return CodeFile{Link: entry.Link}, true
	}
	content, err := snapshot.ReadFile(ctx, s.Target.Store(), entry)
	return CodeFile{Content: content, Link: entry.Link, IsWhole: err == nil}, true
}

func findEntry(entries []snapshot.Entry, name string) (snapshot.Entry, bool) {
	for _, entry := range entries {
		if string(entry.Path) == name {
			return entry, true
		}
	}
	return snapshot.Entry{}, false
}

// FilesChangedFrom names the files in which the run's code differs from that of base.
func (s *Stored) FilesChangedFrom(base *Stored) ([]string, error) {
	if base.Plan.Snapshot.ID == s.Plan.Snapshot.ID {
		return []string{}, nil
	}
	before, err := base.manifest()
	if err != nil {
		return nil, err
	}
	after, err := s.manifest()
	if err != nil {
		return nil, err
	}
	return why.Differing(why.Contents(before), why.Contents(after)), nil
}

// ReadMetrics brings a reader up to date with the run's metrics, and reports whether it has read anything new.
func (s *Stored) ReadMetrics(ctx context.Context, reader *metrics.Reader) (hasNews bool, err error) {
	folders, err := run.Folder(s.Plan.ID).MetricsFolders(ctx, s.Target.Store())
	if err != nil {
		return false, err
	}
	return reader.Update(ctx, s.Target.Store(), folders)
}
