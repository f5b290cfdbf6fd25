package backendtest

import (
	"context"
	"slices"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// A Cloud is a Fake that is also a backend.Service, a backend.Vault and a backend.LeftoverLister.
// Its machines go when their job ends.
type Cloud struct{ *Fake }

// A Fleet is a Cloud that is also a backend.Fleet. Its machines stay until they are released.
type Fleet struct{ Cloud }

// cloudBackend is all that a Cloud can do.
type cloudBackend interface {
	backend.Backend
	backend.Service
	backend.Vault
	backend.LeftoverLister
}

var (
	_ cloudBackend  = Cloud{}
	_ backend.Fleet = Fleet{}
)

// PlatformLog is what a Cloud has of every runner's output.
const PlatformLog = "the platform's own log\n"

// LogIn implements backend.Service.
func (c Cloud) LogIn(ctx context.Context) error { return c.record(ctx, "LogIn") }

// Survey implements backend.Service.
func (c Cloud) Survey(ctx context.Context) problem.List { return problem.From(c.record(ctx, "Survey")) }

// CheckStore implements backend.Service.
func (c Cloud) CheckStore(ctx context.Context) problem.List {
	return problem.From(c.record(ctx, "CheckStore"))
}

// EnsureStore implements backend.Service.
func (c Cloud) EnsureStore(ctx context.Context) error { return c.record(ctx, "EnsureStore") }

// Draft implements backend.Service.
func (c Cloud) Draft(_ *plan.Plan, k run.Key) (backend.Request, problem.List) {
	return requestFor(k), c.Problems
}

// Console implements backend.Service.
func (Cloud) Console(k run.Key) string { return "https://console.invalid/" + k.Native }

// HasMachines implements backend.Service.
func (c Cloud) HasMachines(ctx context.Context, k run.Key) (bool, error) {
	if err := c.record(ctx, "HasMachines"); err != nil {
		return false, err
	}
	return slices.ContainsFunc(c.Jobs(k.Run), Job.IsLive), nil
}

// Log implements backend.Service.
func (c Cloud) Log(ctx context.Context, _ run.Key) (string, error) {
	if err := c.record(ctx, "Log"); err != nil {
		return "", err
	}
	return PlatformLog, nil
}

// CheckSecrets implements backend.Vault. Any size will do.
func (Cloud) CheckSecrets(int) problem.List { return nil }

// KeepSecrets implements backend.Vault. They go into the store, from which they would be read anyway.
func (c Cloud) KeepSecrets(ctx context.Context, p *plan.Plan, data []byte) error {
	if err := c.record(ctx, "KeepSecrets"); err != nil {
		return err
	}
	return c.Store.Put(ctx, run.Folder(p.ID).Secrets(), store.Bytes(data))
}

// Leftovers implements backend.LeftoverLister.
func (c Cloud) Leftovers(ctx context.Context, _ []*plan.Plan) ([]backend.Leftover, error) {
	if err := c.record(ctx, "Leftovers"); err != nil {
		return nil, err
	}
	return c.Hoard, nil
}

// HasMachines implements backend.Service.
func (f Fleet) HasMachines(ctx context.Context, k run.Key) (bool, error) {
	if err := f.record(ctx, "HasMachines"); err != nil {
		return false, err
	}
	return slices.ContainsFunc(f.Jobs(k.Run), func(job Job) bool { return !job.IsReleased }), nil
}

// CheckRights implements backend.Fleet.
func (f Fleet) CheckRights(ctx context.Context, _ *plan.Plan, _ run.Key) (bool, error) {
	if err := f.record(ctx, "CheckRights"); err != nil {
		return false, err
	}
	return !f.LacksRights, nil
}

// ReplaceLost implements backend.Fleet.
func (f Fleet) ReplaceLost(ctx context.Context, keys []run.Key) error {
	if err := f.record(ctx, "ReplaceLost"); err != nil || f.OnReplaceLost == nil {
		return err
	}
	for _, k := range keys {
		f.OnReplaceLost(k.Run)
	}
	return nil
}

// Strays implements backend.Fleet.
func (f Fleet) Strays(ctx context.Context) ([]backend.Stray, error) {
	if err := f.record(ctx, "Strays"); err != nil {
		return nil, err
	}
	return f.findStrays(ctx)
}

// DeleteStrays implements backend.Fleet.
func (f Fleet) DeleteStrays(ctx context.Context) ([]backend.Stray, error) {
	if err := f.record(ctx, "DeleteStrays"); err != nil {
		return nil, err
	}
	strays, err := f.findStrays(ctx)
	for _, stray := range strays {
		f.changeJobs(stray.Run, release)
	}
	return strays, err
}

func (f Fleet) findStrays(ctx context.Context) ([]backend.Stray, error) {
	var strays []backend.Stray
	for _, job := range f.Jobs("") {
		if job.IsReleased {
			continue
		}
		record, err := run.Read(ctx, f.Store, job.Run)
		isGone := problem.Has(err, problem.RunNotFound)
		if err != nil && !isGone {
			return strays, err
		}
		if isGone || record.Result != nil {
			name := "vm-" + job.Status.Native
			strays = append(strays, backend.Stray{Name: name, Run: job.Run, Description: "the machine " + name})
		}
	}
	return strays, nil
}
