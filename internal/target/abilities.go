package target

import (
	"context"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
)

// These methods pass on to backends that have an ability, and do nothing for the others.

// EnsureStore makes the bucket if that is sortie's to do. Nothing may be sent before it has succeeded.
func (s *Site) EnsureStore(ctx context.Context) error {
	if s.service == nil {
		return nil
	}
	return s.service.EnsureStore(ctx)
}

// Publisher returns the backend if its platform pulls images itself, or else nil.
func (s *Site) Publisher() backend.Publisher {
	publisher, _ := s.backend.(backend.Publisher)
	return publisher
}

// CheckSecrets finds what is wrong with secrets of this size.
func (s *Site) CheckSecrets(size int) problem.List {
	if vault, ok := s.backend.(backend.Vault); ok {
		return vault.CheckSecrets(size)
	}
	return nil
}

// Strays warns of each machine that has outlived its run: of one run, or of any if id is empty.
// With an error it still returns those that it saw.
func (s *Site) Strays(ctx context.Context, id string) (problem.List, error) {
	if s.fleet == nil {
		return nil, nil
	}
	strays, err := s.fleet.Strays(ctx)
	var problems problem.List
	for _, stray := range strays {
		if id != "" && stray.Run != id {
			continue
		}
		warning := problem.Warnf(problem.MachineLeft,
			"run %s has ended, and %s is still there and may be billed", stray.Run, stray.Description)
		problems.Add(warning.WithFix("`sortie gc --on %s` deletes it", s.config.Name))
	}
	return problems, err
}
