package google

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/sortie/sortie/internal/lib/problem"
)

// A Project is a client at work in one project.
type Project struct {
	*Client
	ID string

	mu     sync.Mutex
	number uint64
}

// Explain turns the error of a call in this project into a problem with its fix.
func (p *Project) Explain(err error, doing string) error { return Explain(err, p.ID, doing) }

// Location returns the full name of a region or a zone in this project.
func (p *Project) Location(name string) string { return "projects/" + p.ID + "/locations/" + name }

// Number returns the project's number, by which buckets and Google's own accounts know it.
func (p *Project) Number(ctx context.Context) (uint64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.number != 0 {
		return p.number, nil
	}

	found, err := p.API.GetProject(ctx, p.ID)
	if err != nil {
		return 0, p.Explain(err, "look the project "+p.ID+" up")
	}
	number, err := strconv.ParseUint(strings.TrimPrefix(found.Name, "projects/"), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("reading the number of the project %s: %w", p.ID, err)
	}
	p.number = number
	return number, nil
}

// CheckCaller finds the permissions in the project that the user lacks.
func (p *Project) CheckCaller(ctx context.Context, wanted ...string) problem.List {
	held, err := p.API.TestProjectPermissions(ctx, p.ID, wanted)
	if err != nil {
		return Unchecked(err, p.ID, "your permissions")
	}
	grant := func(role string) string { return Grant(p.ID, Caller, role) }
	return Lacking(problem.CloudPermissionDenied, "in the project "+p.ID+" you lack", wanted, held.Permissions, grant)
}
