package gce

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sortie/sortie/internal/backend/googlecloud"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// ReplaceLost implements backend.Fleet.
func (b *Backend) ReplaceLost(ctx context.Context, keys []run.Key) error {
	fleet, err := b.list(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, k := range keys {
		errs = append(errs, b.replaceLostOf(ctx, k, fleet))
	}
	return errors.Join(errs...)
}

func (b *Backend) replaceLostOf(ctx context.Context, k run.Key, fleet map[string]instance) error {
	o, err := b.observe(ctx, k, fleet)
	if err != nil {
		return err
	}
	if o.orders == nil || !o.wasCreated() || o.hasGivenUp() {
		return nil
	}
	action, _, err := b.decide(ctx, o, o.in(missing, dead))
	if err != nil || action != run.Continue {
		return err
	}

	var errs []error
	for i, m := range o.machines {
		switch m.state {
		case dead: // It is made again once its name is free.
			errs = append(errs, b.remove(ctx, m))
		case missing:
			errs = append(errs, b.replace(ctx, k, o.orders[i]))
		}
	}
	return errors.Join(errs...)
}

// decide gathers the facts by which run.Decide says whether lost machines are to be replaced.
func (b *Backend) decide(ctx context.Context, o observation, lost []instance) (run.Action, string, error) {
	p := o.record.Plan
	facts := o.record.Facts(run.MachinesLost)
	began := p.Created
	if p.Waits() && o.record.Receipt != nil {
		began = o.record.Receipt.Time
	}
	facts.Expired = time.Since(began) > googlecloud.Lifetime(p)
	for _, m := range lost {
		facts.Lost = append(facts.Lost, run.LostMachine{Spot: m.isSpot})
	}
	// The remaining facts take a call each, and can only end a run that would go on.
	if action, why := run.Decide(p, o.record.Attempts, facts); action != run.Continue {
		return action, why, nil
	}

	for i, m := range lost {
		replaced, err := b.timesReplaced(ctx, o.key, m)
		if err != nil {
			return 0, "", err
		}
		facts.Lost[i].Replaced = replaced
		if short, ok := b.shortageOf(m, replaced); ok {
			facts.Lost[i].Shortage = short.err
			facts.Lost[i].ShortFor = time.Since(short.since)
		}
	}
	action, why := run.Decide(p, o.record.Attempts, facts)
	return action, why, nil
}

// replacementsDir holds a value for each time that a machine has been replaced.
func replacementsDir(k run.Key, m instance) string {
	return run.Folder(k.Run).Launch() + "/replaced/" + m.name
}

func (b *Backend) timesReplaced(ctx context.Context, k run.Key, m instance) (int, error) {
	entries, err := store.Entries(ctx, b.Store, replacementsDir(k, m))
	return len(entries), err
}

// A shortage is since when, and why, a machine could not be replaced.
type shortage struct {
	since time.Time
	err   error
	// replaced is how often the machine had been replaced by then. After one more time, the shortage is over.
	replaced int
}

// shortageOf returns the shortage that keeps a machine from being replaced now, if there is one.
func (b *Backend) shortageOf(m instance, replaced int) (shortage, bool) {
	value, _ := b.shortages.Load(m.name)
	found, ok := value.(shortage)
	return found, ok && found.replaced == replaced
}

func (b *Backend) replace(ctx context.Context, k run.Key, o order) error {
	m := o.machine()
	replaced, err := b.timesReplaced(ctx, k, m)
	if err != nil {
		return err
	}

	err = b.create(ctx, o)
	if err == nil {
		b.shortages.Delete(m.name)
		return b.Store.Put(ctx, fmt.Sprintf("%s/%d", replacementsDir(k, m), replaced+1), store.Bytes(nil))
	}
	if google.IsTaken(err) { // Another watcher is at it.
		return nil
	}

	if _, isKnown := b.shortageOf(m, replaced); !isKnown {
		b.shortages.Store(m.name, shortage{since: time.Now(), err: err, replaced: replaced})
	}
	if problem.Has(err, problem.CloudCapacity) { // The next step tries again.
		return nil
	}
	return err
}
