// Package gce is the backend that runs a plan on Compute Engine VMs and TPU VMs.
//
// A machine's name follows from its run and its node, so Google itself refuses a second one.
package gce

import (
	"context"
	"errors"
	"fmt"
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
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// Backend implements backend.Backend.
type Backend struct {
	googlecloud.Base
	Zone string

	// shortSince holds, by machine, since when and why it could not be replaced.
	shortSince sync.Map
}

var ownSuffix = text.Pattern(`^(-\d+|` + keeperSuffix + `)$`)

// A submit rewrites its pulse at this interval, so that others can tell it from one that was killed.
const pulseInterval = 2 * time.Second

func pulse(k run.Key) string { return run.Folder(k.Run).Launch() + "/pulse" }

// Submit implements backend.Backend. It gets every machine, or leaves none.
func (b *Backend) Submit(ctx context.Context, r backend.Request) (run.Receipt, error) {
	orders, err := ordersOf(r)
	if err != nil {
		return run.Receipt{}, err
	}
	if err := store.PutJSON(ctx, b.Store, run.Folder(r.Key.Run).Request(), r); err != nil {
		return run.Receipt{}, err
	}
	// What follows a Ctrl-C must go on: the pulse, and the deleting of what was made.
	lasting := context.WithoutCancel(ctx)
	beating, stop := context.WithCancel(lasting)
	var beats sync.WaitGroup
	beats.Go(func() {
		for n := 0; beating.Err() == nil; n++ {
			_ = b.Store.Put(lasting, pulse(r.Key), store.Bytes(fmt.Append(nil, n))) // the next makes up for it
			_ = backoff.Sleep(beating, pulseInterval)
		}
	})
	defer beats.Wait()
	defer stop()

	if err = b.createAll(ctx, r.Key, orders); err == nil {
		return run.Receipt{Native: Native(r.Key.Run)}, nil
	}
	if left := b.Release(lasting, r.Key); left != nil {
		err = errors.Join(err, problem.Errorf(problem.MachineLeft, "the machines that were made may still be billed: %v", left).WithFix("run `sortie gc`"))
	}
	return run.Receipt{}, err
}

// createAll stops at the first failure, and sees through the calls that are under way.
func (b *Backend) createAll(ctx context.Context, k run.Key, orders []order) error {
	create := func(o order) error {
		if err := b.create(ctx, o); !google.IsTaken(err) {
			return err
		}
		return nil
	}
	if orders[0].machine().isKeeper() {
		if err := create(orders[0]); err != nil {
			return err
		}
		if err := b.awaitProof(ctx, k, orders[0].machine()); err != nil {
			return err
		}
		orders = orders[1:]
	}
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, o := range orders {
		group.Go(func() error {
			if failed.Err() != nil {
				return failed.Err() // the group keeps its first error
			}
			return create(o)
		})
	}
	return group.Wait()
}

// orders returns what a submit asked for, or nothing if it has not got that far.
func (b *Backend) orders(ctx context.Context, k run.Key) ([]order, error) {
	var r backend.Request
	if err := store.GetJSON(ctx, b.Store, run.Folder(k.Run).Request(), &r); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	orders, err := ordersOf(r)
	// A job can write to the bucket, and must not have the user delete other machines.
	return slices.DeleteFunc(orders, func(o order) bool {
		return !strings.HasPrefix(o.machine().Name, Native(k.Run)+"-")
	}), err
}

// Release implements backend.Backend. It goes by the labels and by the request, so that either is enough.
func (b *Backend) Release(ctx context.Context, k run.Key) error {
	fleet, listErr := b.list(ctx)
	orders, readErr := b.orders(ctx, k)
	for _, o := range orders {
		if m := o.machine(); fleet[m.Name].state == missing {
			fleet[m.Name] = m
		}
	}
	maps.DeleteFunc(fleet, func(_ string, m Machine) bool { return m.Run != k.Run })
	if err := b.Delete(ctx, slices.Collect(maps.Values(fleet))); err != nil || orders != nil {
		return err
	}
	return errors.Join(listErr, readErr)
}

// HasMachines reports whether any of a run's machines is still listed.
func (b *Backend) HasMachines(ctx context.Context, k run.Key) (bool, error) {
	fleet, err := b.list(ctx)
	return slices.ContainsFunc(slices.Collect(maps.Values(fleet)), func(m Machine) bool { return m.Run == k.Run }), err
}

// Delete deletes machines. A leader's comes after the others, since the caller may be on it, and a
// keeper's only if all else is gone, since it tries again.
func (b *Backend) Delete(ctx context.Context, machines []Machine) error {
	turn := func(m Machine) int {
		switch {
		case m.isKeeper():
			return 2
		case m.Name == nameOf(m.Run, 0):
			return 1
		}
		return 0
	}
	errs := make([]error, len(machines))
	for now := 0; now < 2 || now == 2 && errors.Join(errs...) == nil; now++ {
		var group errgroup.Group
		group.SetLimit(16)
		for i, m := range machines {
			if turn(m) == now {
				group.Go(func() error { errs[i] = b.remove(ctx, m); return nil })
			}
		}
		_ = group.Wait()
	}
	return errors.Join(errs...)
}

// strays returns this root's machines whose runs have ended or are gone.
func (b *Backend) strays(ctx context.Context) (strays []Machine, err error) {
	fleet, err := b.list(ctx)
	over := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(fleet)) {
		m := fleet[name]
		if _, known := over[m.Run]; !known {
			planned, planErr := store.Exists(ctx, b.Store, run.Folder(m.Run).Plan())
			ended, resultErr := store.Exists(ctx, b.Store, run.Folder(m.Run).Result())
			over[m.Run], err = planErr == nil && !planned || ended, errors.Join(err, planErr, resultErr)
		}
		if over[m.Run] && m.state != going {
			strays = append(strays, m)
		}
	}
	return strays, err
}

// sshCommand returns the gcloud command that logs in to a node's machine.
func sshCommand(p *plan.Plan, node plan.Node) string {
	_, hosts, _ := node.Role.Resources.TPUShape()
	worker, g := node.Rank%hosts, google.SettingsOf(p.Target.Options)
	words := []string{"gcloud", "compute", "ssh", nameOf(p.ID, node.Number)}
	if node.Role.Resources.TPU != "" {
		words = []string{"gcloud", "compute", "tpus", "tpu-vm", "ssh", nameOf(p.ID, node.Number-worker), "--worker", strconv.Itoa(worker)}
	}
	return text.Quote(append(words, "--project", g.Project, "--zone", g.Zone)...)
}

// Console returns the address of the page that lists a run's VMs.
func (b *Backend) Console(run.Key) string {
	return "https://console.cloud.google.com/compute/instances?project=" + b.Project.ID
}

// Log returns what a machine whose runner failed has left of its own log.
func (b *Backend) Log(ctx context.Context, k run.Key) (string, error) {
	orders, err := b.orders(ctx, k)
	for _, o := range orders {
		if log, err := store.Read(ctx, b.Store, bootLog(k, o.machine().Name)); err == nil {
			return string(log), nil
		}
	}
	return "", err
}

// Strays implements backend.Fleet.
func (b *Backend) Strays(ctx context.Context) ([]backend.Stray, error) {
	machines, err := b.strays(ctx)
	return asStrays(machines), err
}

// DeleteStrays implements backend.Fleet.
func (b *Backend) DeleteStrays(ctx context.Context) ([]backend.Stray, error) {
	machines, listErr := b.strays(ctx)
	if err := b.Delete(ctx, machines); err != nil {
		return nil, errors.Join(listErr, err)
	}
	return asStrays(machines), listErr
}

func asStrays(machines []Machine) []backend.Stray {
	var strays []backend.Stray
	for _, m := range machines {
		strays = append(strays, backend.Stray{Name: m.Name, Run: m.Run, Description: m.String()})
	}
	return strays
}

// Leftovers implements backend.Hoarder. It has none, but fails if gc could not have seen a TPU that was left.
// A user who runs only VMs need not see TPUs.
func (b *Backend) Leftovers(ctx context.Context, plans []*plan.Plan) ([]backend.Leftover, error) {
	for _, p := range plans {
		if p.WantsTPUs() && google.SettingsOf(p.Target.Options).Zone == b.Zone {
			return nil, b.CheckTPUsAreListed(ctx)
		}
	}
	return nil, nil
}
