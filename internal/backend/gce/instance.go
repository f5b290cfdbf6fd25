package gce

import (
	"cmp"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/text"
)

// An instance is a VM, or a TPU slice with the queued resource that holds it.
type instance struct {
	name, run     string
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
	waiting       // It waits for capacity.
	starting
	up
	going // It is being stopped or deleted, and may be saving.
	dead  // It was stopped or preempted, and holds its name and its quota.
	refused
)

// These translate Google's states. Any other counts as starting.
var (
	vmStates = map[string]state{
		"RUNNING":        up,
		"STOPPING":       going,
		"PENDING_STOP":   going,
		"SUSPENDING":     going,
		"DEPROVISIONING": going,
		"TERMINATED":     dead,
		"STOPPED":        dead,
		"SUSPENDED":      dead,
	}
	sliceStates = map[string]state{
		"ACCEPTED":              waiting,
		"WAITING_FOR_RESOURCES": waiting,
		"ACTIVE":                up,
		"SUSPENDING":            going,
		"DELETING":              going,
		"SUSPENDED":             dead,
		"FAILED":                refused,
	}
)

func (m instance) String() string {
	if m.isTPU {
		return "the TPU " + m.name
	}
	return "the VM " + m.name
}

// nativeID is what the names of all of a run's machines start with.
func nativeID(id string) string { return "sortie-" + id }

// nameOf names the machine of a node, by its number in Plan.Machines. A slice is named for its first host.
func nameOf(id string, number int) string { return nativeID(id) + "-" + strconv.Itoa(number) }

const keeperSuffix = "-keeper"

func keeperName(id string) string { return nativeID(id) + keeperSuffix }

var ownSuffix = text.Pattern(`^(-\d+|` + keeperSuffix + `)$`)

// hasOwnName reports whether the machine is named as one of its run's. One that a user has cloned from them is not.
func (m instance) hasOwnName() bool {
	suffix, ok := strings.CutPrefix(m.name, nativeID(m.run))
	return ok && ownSuffix().MatchString(suffix)
}

// number undoes nameOf.
func (m instance) number() int {
	number, _ := strconv.Atoi(m.name[strings.LastIndexByte(m.name, '-')+1:])
	return number
}

func (m instance) isKeeper() bool { return strings.HasSuffix(m.name, keeperSuffix) }

func (m instance) isLeader() bool { return m.name == nameOf(m.run, 0) }

func (m instance) isAlive() bool { return m.state == starting || m.state == up }

func fromVM(vm *api.Instance) instance {
	started, _ := time.Parse(time.RFC3339, vm.LastStartTimestamp) // It has none until then.
	return instance{
		name:    vm.Name,
		run:     vm.Labels[google.RunLabel],
		state:   cmp.Or(vmStates[vm.Status], starting),
		seen:    vm.Seen,
		started: started,
	}
}

// nodeOf returns the one slice that a queued resource of sortie's is for.
func nodeOf(slice *api.QueuedResource) api.NodeSpec {
	if len(slice.TPU.NodeSpec) == 0 {
		return api.NodeSpec{}
	}
	return slice.TPU.NodeSpec[0]
}

func fromSlice(slice *api.QueuedResource) instance {
	created, _ := time.Parse(time.RFC3339, slice.CreateTime) // It only tells a replacement from what it replaces.
	return instance{
		name:    path.Base(slice.Name),
		run:     nodeOf(slice).Node.Labels[google.RunLabel],
		isTPU:   true,
		state:   cmp.Or(sliceStates[slice.State.State], starting),
		failure: slice.State.FailedData.Error.Message,
		seen:    slice.Seen,
		created: created,
	}
}
