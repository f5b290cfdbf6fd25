package backendtest

import (
	"context"
	"errors"
	"fmt"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/storetest"
)

// Faulty returns b with its calls going through an injector. It keeps the abilities of a Cloud and of a Fleet,
// and no others. Of those abilities, the ones that only check an account are never struck.
func Faulty(b backend.Backend, in *storetest.Injector) backend.Backend {
	basic := faultyBackend{inner: b, in: in}
	cloud, isCloud := b.(cloudBackend)
	if !isCloud {
		return basic
	}
	withCloud := faultyCloud{faultyBackend: basic, Service: cloud, Vault: cloud, lister: cloud}
	if fleet, isFleet := b.(backend.Fleet); isFleet {
		return faultyFleet{faultyCloud: withCloud, fleet: fleet}
	}
	return withCloud
}

type faultyBackend struct {
	inner backend.Backend
	in    *storetest.Injector
}

func (b faultyBackend) do(method, id string, call func() error) error {
	return b.in.Do(storetest.Call{Method: method, Subject: id}, call)
}

// ask makes a call that has an answer. One that a fault strikes has none.
func ask[T any](b faultyBackend, method, id string, call func() (T, error)) (T, error) {
	var answer, none T
	err := b.do(method, id, func() (err error) {
		answer, err = call()
		return err
	})
	if errors.Is(err, storetest.ErrInjected) {
		return none, err
	}
	return answer, err
}

func (b faultyBackend) Prepare(ctx context.Context, p *plan.Plan, k run.Key) (backend.Request, problem.List) {
	var problems problem.List
	request, err := ask(b, "Backend.Prepare", k.Run, func() (request backend.Request, _ error) {
		request, problems = b.inner.Prepare(ctx, p, k)
		return request, nil
	})
	if err != nil {
		return backend.Request{Key: k}, problem.From(err)
	}
	return request, problems
}

// Submit keeps to the contract: an error after the request has been sent is backend.ErrUnknownOutcome.
func (b faultyBackend) Submit(ctx context.Context, r backend.Request) (run.Receipt, error) {
	wasSent := false
	receipt, err := ask(b, "Backend.Submit", r.Key.Run, func() (run.Receipt, error) {
		wasSent = true
		return b.inner.Submit(ctx, r)
	})
	if wasSent && errors.Is(err, storetest.ErrInjected) {
		return run.Receipt{}, fmt.Errorf("%w, so %w", err, backend.ErrUnknownOutcome)
	}
	return receipt, err
}

func (b faultyBackend) Status(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error) {
	return ask(b, "Backend.Status", "", func() (map[run.Key]run.Status, error) { return b.inner.Status(ctx, keys) })
}

func (b faultyBackend) Release(ctx context.Context, k run.Key) error {
	return b.do("Backend.Release", k.Run, func() error { return b.inner.Release(ctx, k) })
}

type faultyCloud struct {
	faultyBackend
	backend.Service
	backend.Vault
	lister backend.LeftoverLister
}

func (c faultyCloud) EnsureStore(ctx context.Context) error {
	return c.do("Service.EnsureStore", "", func() error { return c.Service.EnsureStore(ctx) })
}

func (c faultyCloud) HasMachines(ctx context.Context, k run.Key) (bool, error) {
	return ask(c.faultyBackend, "Service.HasMachines", k.Run, func() (bool, error) {
		return c.Service.HasMachines(ctx, k)
	})
}

func (c faultyCloud) Log(ctx context.Context, k run.Key) (string, error) {
	return ask(c.faultyBackend, "Service.Log", k.Run, func() (string, error) { return c.Service.Log(ctx, k) })
}

func (c faultyCloud) KeepSecrets(ctx context.Context, p *plan.Plan, data []byte) error {
	return c.do("Vault.KeepSecrets", p.ID, func() error { return c.Vault.KeepSecrets(ctx, p, data) })
}

func (c faultyCloud) Leftovers(ctx context.Context, plans []*plan.Plan) ([]backend.Leftover, error) {
	return ask(c.faultyBackend, "LeftoverLister.Leftovers", "", func() ([]backend.Leftover, error) {
		return c.lister.Leftovers(ctx, plans)
	})
}

type faultyFleet struct {
	faultyCloud
	fleet backend.Fleet
}

func (f faultyFleet) CheckRights(ctx context.Context, p *plan.Plan, k run.Key) (bool, error) {
	return ask(f.faultyBackend, "Fleet.CheckRights", k.Run, func() (bool, error) { return f.fleet.CheckRights(ctx, p, k) })
}

func (f faultyFleet) ReplaceLost(ctx context.Context, keys []run.Key) error {
	return f.do("Fleet.ReplaceLost", "", func() error { return f.fleet.ReplaceLost(ctx, keys) })
}

func (f faultyFleet) Strays(ctx context.Context) ([]backend.Stray, error) {
	return ask(f.faultyBackend, "Fleet.Strays", "", func() ([]backend.Stray, error) { return f.fleet.Strays(ctx) })
}

func (f faultyFleet) DeleteStrays(ctx context.Context) ([]backend.Stray, error) {
	return ask(f.faultyBackend, "Fleet.DeleteStrays", "", func() ([]backend.Stray, error) {
		return f.fleet.DeleteStrays(ctx)
	})
}
