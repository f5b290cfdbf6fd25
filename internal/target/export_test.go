package target

import (
	"context"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
)

// Observe is the half of a watch that only reads.
func (s *Site) Observe(ctx context.Context, id string) (run.View, error) {
	record, err := s.runs.Record(ctx, id)
	if err != nil {
		return run.View{}, err
	}
	statuses, err := s.askBackend(ctx, []run.Key{record.Key()})
	if err != nil {
		return run.View{}, err
	}
	seen, err := s.observe(ctx, record, statuses[record.Key()])
	return seen.view, err
}

// UseCache gives a site in a folder a cache apart from its root.
func (s *Site) UseCache(cache dir.Store) { s.useFolders(s.root, cache) }
