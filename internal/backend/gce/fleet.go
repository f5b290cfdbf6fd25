package gce

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
)

// parallelCalls is how many machines are created, or deleted, at once.
const parallelCalls = 16

func (b *Backend) parent() string { return b.Project.Location(b.Zone) }

func (b *Backend) sliceName(name string) string { return b.parent() + "/queuedResources/" + name }

// list returns this root's machines, by name. With an error it still returns those that it saw.
func (b *Backend) list(ctx context.Context) (map[string]instance, error) {
	root := google.RootID(b.Store.Address())
	fleet := map[string]instance{}
	add := func(m instance, labels map[string]string) {
		if labels[google.RootLabel] == root && m.hasOwnName() {
			fleet[m.name] = m
		}
	}

	filter := fmt.Sprintf("labels.%s=%q", google.RootLabel, root)
	vms, vmErr := b.Project.API.ListInstances(ctx, b.Project.ID, b.Zone, filter)
	for _, vm := range vms {
		add(fromVM(&vm), vm.Labels)
	}
	queued, sliceErr := b.listSlices(ctx)
	for _, slice := range queued {
		add(fromSlice(&slice), nodeOf(&slice).Node.Labels)
	}
	return fleet, errors.Join(b.Project.Explain(vmErr, "list the VMs"), sliceErr)
}

// listSlices takes a refusal for an empty list. A project that uses no TPUs need not have their API,
// nor its zone any TPUs. A run that has some asks for each by name.
func (b *Backend) listSlices(ctx context.Context) ([]api.QueuedResource, error) {
	queued, err := b.Project.API.ListQueuedResources(ctx, b.parent())
	err = b.Project.Explain(err, "list the TPUs")
	code := google.Code(err)
	isRefused := code >= http.StatusBadRequest && code < http.StatusInternalServerError
	if isRefused && !problem.Has(err, problem.CloudUnavailable) {
		return queued, nil
	}
	return queued, err
}

// look asks for one machine by name, since a listing may lag.
func (b *Backend) look(ctx context.Context, m instance) (instance, error) {
	found, err := b.get(ctx, m)
	if err == nil {
		return found, nil
	}
	m.state = missing
	if google.IsMissing(err) {
		return m, nil
	}
	return m, b.Project.Explain(err, "read "+m.String())
}

func (b *Backend) get(ctx context.Context, m instance) (instance, error) {
	if m.isTPU {
		slice, err := b.Project.API.GetQueuedResource(ctx, b.sliceName(m.name))
		if err != nil {
			return instance{}, err
		}
		return fromSlice(slice), nil
	}
	vm, err := b.Project.API.GetInstance(ctx, b.Project.ID, b.Zone, m.name)
	if err != nil {
		return instance{}, err
	}
	return fromVM(vm), nil
}

// create returns once a VM exists, or a TPU is in the queue. If its name is taken, google.IsTaken says so.
func (b *Backend) create(ctx context.Context, o order) error {
	m := o.machine()
	create := b.createVM
	if m.isTPU {
		create = b.createSlice
	}
	failure, err := create(ctx, o)
	if failure != "" {
		return b.refusal(m, failure)
	}

	doing := "create " + m.String()
	err = b.Project.Explain(err, doing)
	if problem.Has(err, problem.CloudQuota) || problem.Has(err, problem.CloudCapacity) {
		return b.refusal(m, strings.TrimPrefix(problem.First(err).Message, "cannot "+doing+": "))
	}
	return err
}

// operationPolling paces the questions about an operation that creates a machine.
var operationPolling = backoff.Backoff{Min: 200 * time.Millisecond, Max: 3 * time.Second}

// createVM returns Google's words if the operation has failed, and an error if a call has.
func (b *Backend) createVM(ctx context.Context, o order) (failure string, err error) {
	sending, stop := google.Lingering(ctx)
	defer stop()
	operation, err := b.Project.API.CreateInstance(sending, b.Project.ID, b.Zone, uuid.NewString(), o.vm)
	if err != nil {
		return "", err
	}

	pause := operationPolling
	for {
		progress, err := b.Project.API.GetZoneOperation(ctx, b.Project.ID, b.Zone, operation.Name)
		if err != nil {
			return "", err
		}
		for _, cause := range progress.Error.Errors {
			failure += cause.Message + " (" + cause.Code + ")"
		}
		if failure != "" || progress.Status == "DONE" {
			return failure, nil
		}
		if err := pause.Wait(ctx); err != nil {
			return "", err
		}
	}
}

// createSlice is createVM for a TPU.
func (b *Backend) createSlice(ctx context.Context, o order) (failure string, err error) {
	m := o.machine()
	sending, stop := google.Lingering(ctx)
	defer stop()
	operation, err := b.Project.API.CreateQueuedResource(sending, b.parent(), m.name, uuid.NewString(), o.slice)
	if err != nil {
		return "", err
	}

	pause := operationPolling
	for {
		progress, err := b.Project.API.GetTPUOperation(ctx, operation.Name)
		if err != nil {
			return "", err
		}
		if progress.Error.Message != "" {
			return progress.Error.Message, nil
		}
		// The operation may last for as long as the wait for capacity.
		found, err := b.look(ctx, m)
		if err != nil || progress.Done || found.state != missing {
			return "", err
		}
		if err := pause.Wait(ctx); err != nil {
			return "", err
		}
	}
}

// refusal says why a machine cannot be had: for want of quota, of capacity, or in Google's own words.
func (b *Backend) refusal(m instance, said string) problem.Problem {
	p, ok := google.Shortage(said, b.Project.ID)
	if !ok {
		p = problem.Errorf(problem.CloudRequestInvalid, "%s", said).WithFix(google.CorrectRequest)
	}
	p.Message = fmt.Sprintf("could not get %s: %s", m, p.Message)
	return p
}

// removeAll deletes machines. A leader's comes after the others, since the caller may be on it, and a
// keeper's only if all else is gone, since it tries again.
func (b *Backend) removeAll(ctx context.Context, machines []instance) error {
	var followers, leaders, keepers []instance
	for _, m := range machines {
		switch {
		case m.isKeeper():
			keepers = append(keepers, m)
		case m.isLeader():
			leaders = append(leaders, m)
		default:
			followers = append(followers, m)
		}
	}

	followersErr := b.removeTogether(ctx, followers)
	leadersErr := b.removeTogether(ctx, leaders) // They are billed, whatever has become of the others.
	if err := errors.Join(followersErr, leadersErr); err != nil {
		return err
	}
	return b.removeTogether(ctx, keepers)
}

// removeTogether tries to delete every one of some machines.
func (b *Backend) removeTogether(ctx context.Context, machines []instance) error {
	errs := make([]error, len(machines))
	var group errgroup.Group
	group.SetLimit(parallelCalls)
	for i, m := range machines {
		group.Go(func() error {
			errs[i] = b.remove(ctx, m)
			return nil
		})
	}
	_ = group.Wait() // errs has every error, and the group would keep only the first.
	return errors.Join(errs...)
}

// remove starts to delete a machine, with its disk or its queued resource.
func (b *Backend) remove(ctx context.Context, m instance) error {
	var err error
	if m.isTPU {
		err = b.Project.API.DeleteQueuedResource(ctx, b.sliceName(m.name))
	} else {
		err = b.Project.API.DeleteInstance(ctx, b.Project.ID, b.Zone, m.name)
	}

	switch {
	case err == nil && m.isTPU:
		return b.awaitGoing(ctx, m)
	case err == nil, google.IsMissing(err):
		return nil
	case b.isGoing(ctx, m): // Someone else was first.
		return nil
	}
	return b.Project.Explain(err, "delete "+m.String())
}

func (b *Backend) isGoing(ctx context.Context, m instance) bool {
	now, err := b.look(ctx, m)
	return err == nil && (now.state == missing || now.state == going)
}

// awaitGoing checks that a TPU's deletion has begun. One that is being provisioned refuses only inside the operation.
func (b *Backend) awaitGoing(ctx context.Context, m instance) error {
	deadline := time.Now().Add(15 * time.Second)
	pause := backoff.Backoff{Min: 500 * time.Millisecond, Max: time.Second}
	for !b.isGoing(ctx, m) {
		if time.Now().After(deadline) || pause.Wait(ctx) != nil {
			return problem.Errorf(problem.MachineLeft, "Google has not deleted %s; it refuses while one is being provisioned", m).
				WithFix("it deletes itself once it has started; `sortie ls` warns if it stays")
		}
	}
	return nil
}
