package google

import (
	"slices"
	"sync"

	"github.com/sortie/sortie/internal/lib/problem"
)

// Together runs checks at once, and returns all that they find, in their order.
func Together(checks ...func() problem.List) problem.List {
	found := make([]problem.List, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { found[i] = check() })
	}
	running.Wait()

	var problems problem.List
	problems.Add(slices.Concat(found...)...)
	return problems
}
