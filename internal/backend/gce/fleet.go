package gce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/google/uuid"
	compute "google.golang.org/api/compute/v1"
	tpu "google.golang.org/api/tpu/v2"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
)

// A Machine is a VM, or a TPU slice with the queued resource that holds it.
type Machine struct {
	Name, Run string

	isTPU, isSpot bool
	state         state
	// failure says why it could not be had.
	failure string
	// These are by Google's clock: when it was seen, when a TPU was asked for, and when a VM was started.
	seen, created, started time.Time
}

type state int

const (
	missing state = iota
	waiting       // for capacity
	starting
	up
	going // it is being stopped or deleted, and may be saving
	dead  // it was stopped or preempted, and holds its name and its quota
	refused
)

var (
	vmStates    = map[string]state{"RUNNING": up, "STOPPING": going, "PENDING_STOP": going, "SUSPENDING": going, "DEPROVISIONING": going, "TERMINATED": dead, "STOPPED": dead, "SUSPENDED": dead}
	sliceStates = map[string]state{"ACCEPTED": waiting, "WAITING_FOR_RESOURCES": waiting, "ACTIVE": up, "SUSPENDING": going, "DELETING": going, "SUSPENDED": dead, "FAILED": refused}
)

func (m Machine) String() string {
	if m.isTPU {
		return "the TPU " + m.Name
	}
	return "the VM " + m.Name
}

func (m Machine) isKeeper() bool { return strings.HasSuffix(m.Name, keeperSuffix) }

func (b *Backend) parent() string { return "projects/" + b.Project.ID + "/locations/" + b.Zone }

func (b *Backend) sliceName(name string) string { return b.parent() + "/queuedResources/" + name }

func (b *Backend) compute() *compute.Service {
	return google.Open(b.Project.Client, compute.NewService)
}

func (b *Backend) tpus() *tpu.ProjectsLocationsService {
	return google.Open(b.Project.Client, tpu.NewService).Projects.Locations
}

// timeOf returns when Google gave an answer.
func timeOf(answer http.Header) time.Time {
	if date, err := http.ParseTime(answer.Get("Date")); err == nil {
		return date
	}
	return time.Now()
}

func fromVM(vm *compute.Instance, answer http.Header) Machine {
	m := Machine{Name: vm.Name, Run: vm.Labels[google.RunLabel], state: cmp.Or(vmStates[vm.Status], starting), seen: timeOf(answer)}
	m.started, _ = time.Parse(time.RFC3339, vm.LastStartTimestamp) // it has none until then
	return m
}

func labelsOf(slice *tpu.QueuedResource) map[string]string {
	if slice.Tpu == nil || len(slice.Tpu.NodeSpec) == 0 || slice.Tpu.NodeSpec[0].Node == nil {
		return nil
	}
	return slice.Tpu.NodeSpec[0].Node.Labels
}

func fromSlice(slice *tpu.QueuedResource, answer http.Header) Machine {
	m := Machine{Name: path.Base(slice.Name), Run: labelsOf(slice)[google.RunLabel], isTPU: true, state: starting, seen: timeOf(answer)}
	m.created, _ = time.Parse(time.RFC3339, slice.CreateTime) // it only tells a replacement from what it replaces
	if s := slice.State; s != nil {
		if m.state = cmp.Or(sliceStates[s.State], starting); s.FailedData != nil && s.FailedData.Error != nil {
			m.failure = s.FailedData.Error.Message
		}
	}
	return m
}

// list returns the machines that carry this root's label, by name. One that a
// user has cloned from them has the label too, and is left out by its name.
func (b *Backend) list(ctx context.Context) (map[string]Machine, error) {
	root, fleet := google.Labels(b.Store.Address(), "")[google.RootLabel], map[string]Machine{}
	add := func(m Machine, labels map[string]string) {
		if suffix, ours := strings.CutPrefix(m.Name, Native(m.Run)); ours && labels[google.RootLabel] == root && ownSuffix().MatchString(suffix) {
			fleet[m.Name] = m
		}
	}
	vmErr := b.compute().Instances.List(b.Project.ID, b.Zone).Filter(fmt.Sprintf("labels.%s=%q", google.RootLabel, root)).Pages(ctx, func(page *compute.InstanceList) error {
		for _, vm := range page.Items {
			add(fromVM(vm, page.Header), vm.Labels)
		}
		return nil
	})
	sliceErr := b.Project.Explain(b.tpus().QueuedResources.List(b.parent()).Pages(ctx, func(page *tpu.ListQueuedResourcesResponse) error {
		for _, slice := range page.QueuedResources {
			add(fromSlice(slice, page.Header), labelsOf(slice))
		}
		return nil
	}), "list the TPUs")
	// A project that uses no TPUs need not have their API, nor its zone any TPUs. A run that has some asks for each by name.
	if code := google.Code(sliceErr); code >= 400 && code < 500 && !problem.Has(sliceErr, problem.CloudUnavailable) {
		sliceErr = nil
	}
	return fleet, errors.Join(b.Project.Explain(vmErr, "list the VMs"), sliceErr)
}

// CheckTPUsAreListed fails if the listing of machines leaves TPUs out because the user may not see them.
func (b *Backend) CheckTPUsAreListed(ctx context.Context) error {
	_, err := b.tpus().QueuedResources.List(b.parent()).PageSize(1).Context(ctx).Do()
	err = b.Project.Explain(err, "look for TPUs that have outlived their runs")
	if problem.Has(err, problem.CloudPermissionDenied) {
		return err
	}
	return nil
}

// look asks for one machine by name, since a listing may lag.
func (b *Backend) look(ctx context.Context, m Machine) (found Machine, err error) {
	if m.isTPU {
		var slice *tpu.QueuedResource
		if slice, err = b.tpus().QueuedResources.Get(b.sliceName(m.Name)).Context(ctx).Do(); err == nil {
			return fromSlice(slice, slice.Header), nil
		}
	} else {
		var vm *compute.Instance
		if vm, err = b.compute().Instances.Get(b.Project.ID, b.Zone, m.Name).Context(ctx).Do(); err == nil {
			return fromVM(vm, vm.Header), nil
		}
	}
	if m.state = missing; google.IsMissing(err) {
		return m, nil
	}
	return m, b.Project.Explain(err, "read "+m.String())
}

// create returns once a VM exists, or a TPU is in the queue. If its name is taken, google.IsTaken says so.
func (b *Backend) create(ctx context.Context, o order) error {
	m := o.machine()
	poll, err := b.send(ctx, o)
	for pause := (backoff.Backoff{Min: 200 * time.Millisecond, Max: 3 * time.Second}); err == nil; _ = pause.Wait(ctx) {
		var done bool
		var failure string
		if done, failure, err = poll(); failure != "" {
			return b.refusal(m, failure)
		} else if done {
			break
		}
	}
	explained := b.Project.Explain(err, "create "+m.String())
	if problem.Has(explained, problem.CloudQuota) || problem.Has(explained, problem.CloudCapacity) {
		return b.refusal(m, strings.TrimPrefix(problem.First(explained).Message, "cannot create "+m.String()+": "))
	}
	return explained
}

// send starts the operation that creates a machine, and returns how to ask about it.
func (b *Backend) send(ctx context.Context, o order) (poll func() (done bool, failure string, err error), err error) {
	sending, stop := google.Lingering(ctx)
	defer stop()
	if o.vm != nil {
		op, err := b.compute().Instances.Insert(b.Project.ID, b.Zone, o.vm).RequestId(uuid.NewString()).Context(sending).Do()
		return func() (_ bool, failure string, err error) {
			if op, err = b.compute().ZoneOperations.Get(b.Project.ID, b.Zone, op.Name).Context(ctx).Do(); err != nil {
				return false, "", err
			}
			for i := 0; op.Error != nil && i < len(op.Error.Errors); i++ {
				failure += op.Error.Errors[i].Message + " (" + op.Error.Errors[i].Code + ")"
			}
			return op.Status == "DONE", failure, nil
		}, err
	}
	op, err := b.tpus().QueuedResources.Create(b.parent(), o.slice).QueuedResourceId(o.machine().Name).RequestId(uuid.NewString()).Context(sending).Do()
	return func() (_ bool, failure string, err error) {
		if op, err = b.tpus().Operations.Get(op.Name).Context(ctx).Do(); err != nil {
			return false, "", err
		}
		if op.Error != nil {
			failure = op.Error.Message
		}
		// The operation may last for as long as the wait for capacity.
		found, err := b.look(ctx, o.machine())
		return op.Done || found.state != missing, failure, err
	}, err
}

// refusal says why a machine cannot be had: for want of quota, of capacity, or in Google's own words.
func (b *Backend) refusal(m Machine, said string) problem.Problem {
	p, ok := google.Shortage(said, b.Project.ID)
	if !ok {
		p = problem.Errorf(problem.CloudRequestInvalid, "%s", said).WithFix("correct that setting; `sortie check` prints the exact request")
	}
	p.Message = fmt.Sprintf("could not get %s: %s", m, p.Message)
	return p
}

// remove starts to delete a machine, with its disk or its queued resource.
func (b *Backend) remove(ctx context.Context, m Machine) (err error) {
	if m.isTPU {
		_, err = b.tpus().QueuedResources.Delete(b.sliceName(m.Name)).Force(true).Context(ctx).Do()
	} else {
		_, err = b.compute().Instances.Delete(b.Project.ID, b.Zone, m.Name).Context(ctx).Do()
	}
	if err == nil && !m.isTPU || google.IsMissing(err) {
		return nil
	}
	// After an error, someone else may have been first. And a TPU that is being provisioned refuses only inside the operation.
	isGoing := func() bool {
		now, err := b.look(ctx, m)
		return err == nil && (now.state == missing || now.state == going)
	}
	switch {
	case isGoing() || err == nil && backoff.Until(ctx, 15*time.Second, func() bool { return backoff.Sleep(ctx, 500*time.Millisecond) == nil && isGoing() }):
		return nil
	case err == nil:
		return problem.Errorf(problem.MachineLeft, "Google has not deleted %s; it refuses while one is being provisioned", m).WithFix("it deletes itself once it has started; `sortie ls` warns if it stays")
	}
	return b.Project.Explain(err, "delete "+m.String())
}
