package gce

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/googlecloud"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/cloud/google/machine"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// An order is the body that creates a machine: a VM, or else a TPU slice.
type order struct {
	vm    *api.Instance
	slice *api.QueuedResource
}

func (o order) MarshalJSON() ([]byte, error) {
	if o.vm != nil {
		return []byte(google.RequestText(o.vm)), nil
	}
	return []byte(google.RequestText(o.slice)), nil
}

func (o *order) UnmarshalJSON(data []byte) error {
	var slice api.QueuedResource
	if err := json.Unmarshal(data, &slice); err != nil {
		return err
	}
	if len(slice.TPU.NodeSpec) > 0 {
		o.slice = &slice
		return nil
	}
	o.vm = new(api.Instance)
	return json.Unmarshal(data, o.vm)
}

// machine returns the one that an order is for, as it is before it exists.
func (o order) machine() instance {
	if o.vm != nil {
		isSpot := o.vm.Scheduling.ProvisioningModel == "SPOT"
		return instance{name: o.vm.Name, run: o.vm.Labels[google.RunLabel], isSpot: isSpot}
	}
	spec := nodeOf(o.slice)
	return instance{name: spec.NodeID, run: spec.Node.Labels[google.RunLabel], isTPU: true, isSpot: o.slice.Spot != nil}
}

func ordersOf(r backend.Request) ([]order, error) {
	var orders []order
	if err := json.Unmarshal([]byte(r.Text), &orders); err != nil {
		return nil, err
	}
	return orders, nil
}

func wantsSpot(p *plan.Plan) bool {
	return slices.ContainsFunc(p.Roles, func(r plan.Role) bool { return r.Resources.Spot })
}

// needsKeeper reports whether a run has machines that Google may take away, or will never delete.
func needsKeeper(p *plan.Plan) bool {
	// Google stops a VM with GPUs for its host's maintenance.
	resumesOnGPUs := p.WantsGPUs() && p.Resume != nil
	return p.WantsTPUs() || wantsSpot(p) || resumesOnGPUs
}

// hasKeeper reports whether a run gets one.
// It also does if it waits or notifies, or if only a machine can tell whether the others could delete themselves.
func hasKeeper(p *plan.Plan) bool {
	g := settingsOf(p)
	return (needsKeeper(p) || p.Waits() || p.Notifies() || g.Unverified) && !g.NoKeeper
}

// A blueprint is all that decides the order for one machine.
type blueprint struct {
	plan *plan.Plan
	name string
	// role has no name if this is the keeper.
	role *plan.Role
	// vmType is empty for a TPU.
	vmType machine.Type
	// verb is what the machine's runner is told to do.
	verb []string
}

// lifetime is the longest that the machine exists. A keeper is there during the run's wait too.
func (spec blueprint) lifetime() time.Duration {
	if spec.name == keeperName(spec.plan.ID) {
		return googlecloud.LifetimeWithWait(spec.plan)
	}
	return googlecloud.Lifetime(spec.plan)
}

// Draft returns the request for a plan, and what is wrong with it that needs no call to find.
func (b *Backend) Draft(p *plan.Plan, k run.Key) (backend.Request, problem.List) {
	var orders []order
	var notes []string
	var problems problem.List
	// The keeper is first, so that it can try the account and the network, and clear up after a submit that is killed.
	if hasKeeper(p) {
		orders = append(orders, b.orderKeeper(p))
	}

	for number, node := range p.Machines() {
		role := node.Role
		_, hosts, _ := role.Resources.TPUShape()
		if node.Rank%hosts > 0 { // It comes with its slice's first host.
			continue
		}

		spec := blueprint{
			plan: p,
			name: nameOf(p.ID, number),
			role: role,
			verb: []string{"cloud", "--placement", strconv.Itoa(number)},
		}
		what := "TPU " + role.Resources.TPU
		if role.Resources.TPU != "" {
			orders = append(orders, b.orderSlice(spec))
		} else {
			found, err := machine.Fit(role.Resources, machine.Compute)
			problems.Add(problem.From(err)...)
			problems.Add(problem.From(found.CheckCounted(role.Resources, p.Target.Limits))...)
			spec.vmType = found
			what = found.String()
			orders = append(orders, b.orderVM(spec))
		}

		isRolesFirst := node.Rank == 0 && number == node.Number
		if isRolesFirst {
			notes = append(notes, "billed: "+machine.Billed(role.Nodes*p.Workers(), what, role.Resources, role.Name))
		}
	}

	notes = append(notes, runNotes(p)...)
	return backend.Request{Key: k, Text: google.RequestText(orders), Notes: notes}, problems
}

// runNotes tells the user of the keeper, and of how long the run can be billed.
func runNotes(p *plan.Plan) []string {
	longest := fmt.Sprintf("billed for at most %s: %s of %s, and the wait for machines",
		units.Duration(googlecloud.Lifetime(p)),
		text.Count(p.MostAttempts()*p.Rounds(), "attempt"),
		units.Duration(p.TimeLimit()))
	if hasKeeper(p) {
		keeper := "billed: 1 x e2-micro for the keeper, which replaces and deletes the others"
		if p.Waits() {
			keeper += "; it is the only machine during the wait, for up to " + units.Duration(googlecloud.LongestWait)
		}
		return []string{
			keeper,
			"the submit waits for the keeper to start, and to show that the machines can reach the bucket and delete themselves",
			longest,
		}
	}

	notes := []string{longest}
	if needsKeeper(p) {
		notes = append(notes, "with `keeper: none`, a preempted machine is replaced only while `sortie wait` runs")
	}
	if p.WantsTPUs() {
		notes = append(notes, "if the first machine is preempted, suspended queued resources stay and hold quota; "+
			"a TPU that never boots, or cannot reach Google, stays billed; `sortie gc` deletes both")
	}
	return notes
}

// qualify completes the short name of a network, a subnet or an image.
func qualify(name, parent string) string {
	if name == "" || strings.Contains(name, "/") {
		return name
	}
	return parent + "/" + name
}

func (b *Backend) orderKeeper(p *plan.Plan) order {
	keeper := b.orderVM(blueprint{
		plan:   p,
		name:   keeperName(p.ID),
		role:   &plan.Role{},
		vmType: machine.Type{Name: "e2-micro"},
		verb:   []string{"agent"},
	})
	keeper.vm.Disks[0].InitializeParams.DiskSizeGB = 0 // It is then as small as its image.
	return keeper
}

func (b *Backend) orderVM(spec blueprint) order {
	g := settingsOf(spec.plan)
	t := spec.vmType
	vm := &api.Instance{
		Name:              spec.name,
		Labels:            google.Labels(b.Store.Address(), spec.plan.ID),
		MachineType:       b.inZone("machineTypes", t.Name),
		Disks:             []api.AttachedDisk{b.bootDisk(spec)},
		NetworkInterfaces: []api.NetworkInterface{networkInterface(g)},
		ServiceAccounts:   []api.ServiceAccount{{Email: cmp.Or(g.ServiceAccount, "default"), Scopes: []string{google.Scope}}},
		Scheduling:        scheduling(spec),
		Tags:              api.Tags{Items: g.Tags},
	}
	vm.Metadata.Items = []api.MetadataItem{
		{Key: "startup-script", Value: b.startup(spec, api.InstanceURL(g.Project, b.Zone, spec.name))},
		{Key: "shutdown-script", Value: shutdownScript},
	}

	if g.Shielded {
		vm.ShieldedInstanceConfig = api.ShieldedVM{EnableSecureBoot: true, EnableVTPM: true, EnableIntegrityMonitoring: true}
	}
	if t.HasGPUs() {
		vm.Metadata.Items = append(vm.Metadata.Items, api.MetadataItem{Key: "install-nvidia-driver", Value: "True"})
	}
	if t.GPU.Attached {
		vm.GuestAccelerators = []api.AcceleratorConfig{{
			AcceleratorType:  b.inZone("acceleratorTypes", t.GPU.Compute),
			AcceleratorCount: t.GPUs,
		}}
	}
	return order{vm: vm}
}

// inZone returns the path of something that the zone offers.
func (b *Backend) inZone(collection, name string) string {
	return "zones/" + b.Zone + "/" + collection + "/" + name
}

// slowByDefault matches the series that may get a spinning disk unless told otherwise.
var slowByDefault = text.Pattern(`^(e2|n1|n2|n2d|m1|g2|a2)-`)

func (b *Backend) bootDisk(spec blueprint) api.AttachedDisk {
	disk := api.NewDisk{
		SourceImage: bootImage(spec.plan, spec.role, spec.vmType),
		DiskSizeGB:  machine.Disk(spec.role.Resources),
		Labels:      google.Labels(b.Store.Address(), spec.plan.ID),
	}
	if slowByDefault().MatchString(spec.vmType.Name) {
		disk.DiskType = b.inZone("diskTypes", "pd-balanced")
	}
	return api.AttachedDisk{Boot: true, AutoDelete: true, InitializeParams: disk}
}

func networkInterface(g google.Settings) api.NetworkInterface {
	var nic api.NetworkInterface
	nic.Network, nic.Subnetwork = networkOf(g)
	if !g.InternalOnly {
		nic.AccessConfigs = []api.AccessConfig{{Type: "ONE_TO_ONE_NAT"}}
	}
	return nic
}

// preemptionNotice is how long before its shutdown a Spot VM is told. Google offers this or nothing.
const preemptionNotice = 120 * time.Second

// scheduling has Google delete a VM at the end of the run's lifetime, whatever else has failed.
func scheduling(spec blueprint) api.Scheduling {
	isSpot := spec.role.Resources.Spot
	s := api.Scheduling{
		MaxRunDuration:            api.Duration{Seconds: int64(spec.lifetime() / time.Second)},
		InstanceTerminationAction: "DELETE",
		AutomaticRestart:          !isSpot,
	}
	if isSpot {
		s.ProvisioningModel = "SPOT"
		s.PreemptionNoticeDuration = api.Duration{Seconds: int64(preemptionNotice / time.Second)}
	}
	if isSpot || spec.vmType.HasGPUs() {
		s.OnHostMaintenance = "TERMINATE"
	}
	return s
}

// runtimes gives the runtime version of the TPU generations that need one of their own.
var runtimes = map[string]string{
	"v5litepod": "v2-alpha-tpuv5-lite",
	"v5p":       "v2-alpha-tpuv5",
	"v6e":       "v2-alpha-tpuv6e",
}

func runtimeOf(p *plan.Plan, r plan.Resources) string {
	generation, _, _ := r.TPUShape()
	return cmp.Or(r.Runtime, settingsOf(p).Runtime, runtimes[generation], "tpu-ubuntu2204-base")
}

func (b *Backend) orderSlice(spec blueprint) order {
	g := settingsOf(spec.plan)
	r := spec.role.Resources
	network, subnet := networkOf(g)
	node := api.Node{
		AcceleratorType:        r.TPU,
		RuntimeVersion:         runtimeOf(spec.plan, r),
		Labels:                 google.Labels(b.Store.Address(), spec.plan.ID),
		ServiceAccount:         api.NodeAccount{Email: g.ServiceAccount, Scope: []string{google.Scope}},
		NetworkConfig:          api.NodeNetwork{Network: network, Subnetwork: subnet, EnableExternalIPs: !g.InternalOnly},
		ShieldedInstanceConfig: api.ShieldedNode{EnableSecureBoot: g.Shielded},
		Tags:                   g.Tags,
		Metadata: map[string]string{
			"startup-script":  b.startup(spec, api.TPUURL(b.sliceName(spec.name))+"?force=true"),
			"shutdown-script": shutdownScript,
		},
	}

	slice := &api.QueuedResource{
		TPU:            api.TPU{NodeSpec: []api.NodeSpec{{Parent: b.parent(), NodeID: spec.name, Node: node}}},
		QueueingPolicy: api.QueueingPolicy{ValidUntilDuration: api.Seconds(spec.plan.QueueLimit())},
	}
	if r.Spot {
		slice.Spot = &api.Spot{}
	}
	return order{slice: slice}
}
