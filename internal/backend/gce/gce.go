// Package gce is the backend that runs a plan on Compute Engine VMs and TPU VMs.
//
// A machine's name follows from its run and its node, so Google itself refuses a second one.
// A run whose machines Google may take away, or will never delete, also gets a keeper:
// a small VM that replaces and deletes the others while no client is running.
package gce

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/googlecloud"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// Backend implements backend.Backend.
type Backend struct {
	googlecloud.Base
	Zone string

	// shortages holds a shortage for each machine that could not be replaced, by its name.
	shortages sync.Map
}

func settingsOf(p *plan.Plan) google.Settings { return google.SettingsOf(p.Target.Options) }

// Submit implements backend.Backend. It gets every machine, or leaves none.
func (b *Backend) Submit(ctx context.Context, r backend.Request) (run.Receipt, error) {
	orders, err := ordersOf(r)
	if err != nil {
		return run.Receipt{}, err
	}
	if err := store.PutJSON(ctx, b.Store, run.Folder(r.Key.Run).Request(), r); err != nil {
		return run.Receipt{}, err
	}

	// The pulse, and the deleting of what was made, must go on after a Ctrl-C.
	lasting := context.WithoutCancel(ctx)
	stopPulse := b.startPulse(lasting, r.Key)
	defer stopPulse()

	err = b.createAll(ctx, r.Key, orders)
	if err == nil {
		return run.Receipt{Native: nativeID(r.Key.Run)}, nil
	}
	return run.Receipt{}, withMachinesLeft(err, b.Release(lasting, r.Key))
}

// withMachinesLeft adds to the error of a submit that what it had made could not be deleted, if that is so.
func withMachinesLeft(err, releaseErr error) error {
	if releaseErr == nil {
		return err
	}
	left := problem.Errorf(problem.MachineLeft, "the machines that were made may still be billed: %w", releaseErr)
	return errors.Join(err, left.WithFix("run `sortie gc`"))
}

// A submit rewrites its pulse at this interval, so that others can tell it from one that was killed.
const pulseInterval = 2 * time.Second

func pulseKey(k run.Key) string { return run.Folder(k.Run).Launch() + "/pulse" }

// startPulse rewrites the pulse until stop is called. Nothing is written once stop has returned.
func (b *Backend) startPulse(ctx context.Context, k run.Key) (stop func()) {
	beating, cancel := context.WithCancel(ctx)
	var beats sync.WaitGroup
	beats.Go(func() {
		for n := 0; beating.Err() == nil; n++ {
			_ = b.Store.Put(ctx, pulseKey(k), store.Bytes([]byte(strconv.Itoa(n)))) // The next makes up for it.
			_ = backoff.Sleep(beating, pulseInterval)
		}
	})
	return func() {
		cancel()
		beats.Wait()
	}
}

// createAll stops at the first failure, and sees through the calls that are under way.
func (b *Backend) createAll(ctx context.Context, k run.Key, orders []order) error {
	if first := orders[0]; first.machine().isKeeper() {
		if err := b.startKeeper(ctx, k, first); err != nil {
			return err
		}
		orders = orders[1:]
	}

	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(parallelCalls)
	for _, o := range orders {
		group.Go(func() error {
			if failed.Err() != nil {
				return failed.Err() // The group keeps its first error.
			}
			return b.ensure(ctx, o)
		})
	}
	return group.Wait()
}

// startKeeper returns once the keeper has shown that the other machines can be made safely.
func (b *Backend) startKeeper(ctx context.Context, k run.Key, keeper order) error {
	if err := b.ensure(ctx, keeper); err != nil {
		return err
	}
	return b.awaitProof(ctx, k, keeper.machine())
}

// ensure creates a machine, unless an earlier submit of the same run has.
func (b *Backend) ensure(ctx context.Context, o order) error {
	err := b.create(ctx, o)
	if google.IsTaken(err) {
		return nil
	}
	return err
}

// orders returns what a submit asked for, or nothing if it has not got that far.
func (b *Backend) orders(ctx context.Context, k run.Key) ([]order, error) {
	var r backend.Request
	err := store.GetJSON(ctx, b.Store, run.Folder(k.Run).Request(), &r)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	orders, err := ordersOf(r)
	if err != nil {
		return nil, err
	}

	// A job can write to the bucket, and must not have the user delete other machines.
	isForeign := func(o order) bool { return !strings.HasPrefix(o.machine().name, nativeID(k.Run)+"-") }
	return slices.DeleteFunc(orders, isForeign), nil
}

// Release implements backend.Backend. It goes by the labels and by the request, so that either is enough.
func (b *Backend) Release(ctx context.Context, k run.Key) error {
	fleet, listErr := b.list(ctx)
	orders, readErr := b.orders(ctx, k)
	for _, o := range orders {
		if m := o.machine(); fleet[m.name].state == missing {
			fleet[m.name] = m
		}
	}

	if err := b.removeAll(ctx, machinesOf(k, fleet)); err != nil {
		return err
	}
	if orders != nil {
		return nil
	}
	return errors.Join(listErr, readErr)
}

// machinesOf picks one run's machines from a fleet, in the order of their names.
func machinesOf(k run.Key, fleet map[string]instance) []instance {
	var machines []instance
	for _, name := range slices.Sorted(maps.Keys(fleet)) {
		if fleet[name].run == k.Run {
			machines = append(machines, fleet[name])
		}
	}
	return machines
}

// HasMachines reports whether any of a run's machines is still listed.
func (b *Backend) HasMachines(ctx context.Context, k run.Key) (bool, error) {
	fleet, err := b.list(ctx)
	return len(machinesOf(k, fleet)) > 0, err
}

// Console returns the address of the page that lists a run's VMs.
func (b *Backend) Console(run.Key) string {
	return "https://console.cloud.google.com/compute/instances?project=" + b.Project.ID
}

// Log returns what a machine whose runner failed has left of its own log.
func (b *Backend) Log(ctx context.Context, k run.Key) (string, error) {
	orders, err := b.orders(ctx, k)
	if err != nil {
		return "", err
	}
	for _, o := range orders {
		if log, err := store.Read(ctx, b.Store, bootLog(k, o.machine().name)); err == nil {
			return string(log), nil
		}
	}
	return "", nil
}
