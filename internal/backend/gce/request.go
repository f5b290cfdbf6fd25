package gce

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	compute "google.golang.org/api/compute/v1"
	tpu "google.golang.org/api/tpu/v2"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/googlecloud"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/machine"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/gcs"
)

const (
	// preemptionNotice is how long before its shutdown a Spot VM is told. Google offers this or nothing.
	preemptionNotice = 120 * time.Second
)

// slowByDefault matches the series that may get a spinning disk unless told otherwise.
var slowByDefault = text.Pattern(`^(e2|n1|n2|n2d|m1|g2|a2)-`)

// runtimes gives the runtime version of the TPU generations that need one of their own.
var runtimes = map[string]string{"v5litepod": "v2-alpha-tpuv5-lite", "v5p": "v2-alpha-tpuv5", "v6e": "v2-alpha-tpuv6e"}

//go:embed startup.sh
var startupScript string

// shutdownScript gives the runner what time there is to save.
const shutdownScript = `#!/bin/sh
pid=$(cat /run/sortie.pid) && kill -TERM "$pid" && while kill -0 "$pid" 2>/dev/null; do sleep 0.2; done
`

// An order is the body that creates a machine: a VM, or else a TPU slice.
type order struct {
	vm    *compute.Instance
	slice *tpu.QueuedResource
}

func (o order) MarshalJSON() ([]byte, error) {
	if o.vm != nil {
		return json.Marshal(o.vm)
	}
	return json.Marshal(o.slice)
}

func (o *order) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, &o.slice); err != nil || o.slice.Tpu != nil {
		return err
	}
	o.slice = nil
	return json.Unmarshal(data, &o.vm)
}

func (o order) machine() Machine {
	if o.vm != nil {
		return Machine{Name: o.vm.Name, Run: o.vm.Labels[google.RunLabel], isSpot: o.vm.Scheduling.ProvisioningModel == "SPOT"}
	}
	node := o.slice.Tpu.NodeSpec[0]
	return Machine{Name: node.NodeId, Run: node.Node.Labels[google.RunLabel], isTPU: true, isSpot: o.slice.Spot != nil}
}

func ordersOf(r backend.Request) (orders []order, err error) {
	return orders, json.Unmarshal([]byte(r.Text), &orders)
}

// Native is what all of a run's machines' names start with.
func Native(run string) string { return "sortie-" + run }

func nameOf(run string, node int) string { return Native(run) + "-" + strconv.Itoa(node) }

const keeperSuffix = "-keeper"

var keeperType = machine.Type{Name: "e2-micro"}

func wantsSpot(p *plan.Plan) bool {
	return slices.ContainsFunc(p.Roles, func(r plan.Role) bool { return r.Resources.Spot })
}

// hasLongNotice reports whether each machine of a run that Google can preempt is told two minutes ahead. A TPU is not.
func hasLongNotice(p *plan.Plan) bool { return wantsSpot(p) && !p.WantsTPUs() }

// needsKeeper reports whether a run has machines that Google may take away, or will never delete.
// It stops a VM with GPUs for its host's maintenance.
func needsKeeper(p *plan.Plan) bool {
	return p.WantsTPUs() || p.WantsGPUs() && p.Resume != nil || wantsSpot(p)
}

// hasKeeper reports whether a run gets one. It also does if only a machine can tell whether the others could delete themselves.
func hasKeeper(p *plan.Plan) bool {
	return (needsKeeper(p) || google.SettingsOf(p.Target.Options).Unverified) && !google.SettingsOf(p.Target.Options).NoKeeper
}

// Draft returns the request for a plan, and what is wrong with it that needs no call to find.
func (b *Backend) Draft(p *plan.Plan, k run.Key) (request backend.Request, problems problem.List) {
	var orders []order
	if hasKeeper(p) { // first, so that it can try the account and the network, and clear up after a submit that is killed
		keeper := b.orderVM(p, k, Native(p.ID)+keeperSuffix, &plan.Role{}, keeperType, "agent")
		keeper.vm.Disks[0].InitializeParams.DiskSizeGb = 0 // as small as its image
		orders = append(orders, keeper)
	}
	for number, node := range p.Machines() {
		role, name, verb := node.Role, nameOf(p.ID, number), []string{"cloud", "--placement", strconv.Itoa(number)}
		what := "TPU " + role.Resources.TPU
		if _, hosts, _ := role.Resources.TPUShape(); node.Rank%hosts > 0 {
			continue
		} else if role.Resources.TPU != "" {
			orders = append(orders, b.orderSlice(p, k, name, role, verb...))
		} else {
			found, err := machine.Fit(role.Resources, machine.Compute)
			problems.Add(problem.From(err)...)
			orders, what = append(orders, b.orderVM(p, k, name, role, found, verb...)), found.String()
		}
		if node.Rank == 0 && number == node.Number {
			request.Notes = append(request.Notes, "billed: "+machine.Billed(role.Nodes*p.Workers(), what, role.Resources.Spot, role.Name))
		}
	}
	if hasKeeper(p) {
		request.Notes = append(request.Notes, "billed: 1 x e2-micro for the keeper, which replaces and deletes the others",
			"the submit waits for the keeper to start, and to show that the machines can reach the bucket and delete themselves")
	}
	request.Notes = append(request.Notes, fmt.Sprintf("billed for at most %s: %s of %s, and the wait for machines",
		units.Duration(googlecloud.Lifetime(p)), text.Count(p.MostAttempts()*p.Rounds(), "attempt"), units.Duration(p.TimeLimit())))
	if needsKeeper(p) && !hasKeeper(p) {
		request.Notes = append(request.Notes, "with `keeper: none`, a preempted machine is replaced only while `sortie wait` runs")
	}
	if p.WantsTPUs() && !hasKeeper(p) {
		request.Notes = append(request.Notes, "if the first machine is preempted, suspended queued resources stay and hold quota; a TPU that never boots, or cannot reach Google, stays billed; `sortie gc` deletes both")
	}
	body, _ := json.MarshalIndent(orders, "", "  ") // it is plain data
	request.Key, request.Text = k, text.Raw(google.Readable(body)+"\n")
	return request, problems
}

// startup returns the script of the machine that the address self deletes.
func (b *Backend) startup(p *plan.Plan, k run.Key, name, self string, role *plan.Role, t machine.Type, verb []string) string {
	args := slices.Concat([]string{process.RunnerVerb}, verb, b.Store.Flags(), []string{"--run", p.ID})
	return strings.Join([]string{
		"#!/bin/sh",
		fmt.Sprintf("sortie_lifetime=%d", googlecloud.Lifetime(p)/time.Second),
		"sortie_self=" + b.Store.URL(self),
		"sortie_runner=" + b.Store.DownloadURL(run.RunnerDir+"/"+p.Runner),
		"sortie_log=" + b.Store.UploadURL(bootLog(k, name)),
		"sortie_traits=" + text.Quote(strings.Join(traits(p, role, t), " ")),
		"sortie_python=" + text.Quote(role.Environment.Python),
		"set -- " + text.Quote(args...),
		gcs.Shell() + startupScript,
	}, "\n")
}

// traits lists, for the startup script, what a machine is and what its job needs of it.
func traits(p *plan.Plan, role *plan.Role, t machine.Type) (names []string) {
	onHost := role.Image == nil
	for name, has := range map[string]bool{
		"job":     role.Name != "",
		"tpu":     role.Resources.TPU != "",
		"spot":    role.Resources.Spot,
		"gpus":    t.HasGPUs(),
		"volta":   t.GPU.Name == "V100" && !hasOwnImage(p, role.Resources),
		"image":   !onHost,
		"display": role.Display == plan.VirtualDisplay,
		"python":  onHost && role.Environment.Python != "" && role.Environment.Conda == "",
		"conda":   onHost && role.Environment.Conda != "",
		"r":       onHost && role.NeedsR(),
	} {
		if has {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// bootLog holds the end of a machine's own log, if its runner failed.
func bootLog(k run.Key, name string) string {
	return run.Folder(k.Run).Launch() + "/boot/" + name
}

// resource completes the short name of a network, a subnet or an image.
func resource(name, parent string) string {
	if name == "" || strings.Contains(name, "/") {
		return name
	}
	return parent + "/" + name
}

func (b *Backend) orderVM(p *plan.Plan, k run.Key, name string, role *plan.Role, t machine.Type, verb ...string) order {
	g, r, zone := google.SettingsOf(p.Target.Options), role.Resources, "zones/"+b.Zone
	labels := google.Labels(b.Store.Address(), p.ID)
	script := b.startup(p, k, name, fmt.Sprintf("https://compute.googleapis.com/compute/v1/projects/%s/%s/instances/%s", g.Project, zone, name), role, t, verb)
	nic := &compute.NetworkInterface{}
	nic.Network, nic.Subnetwork = networkOf(g)
	if !g.InternalOnly {
		nic.AccessConfigs = []*compute.AccessConfig{{Type: "ONE_TO_ONE_NAT"}}
	}
	vm := &compute.Instance{
		Name: name, Labels: labels, MachineType: zone + "/machineTypes/" + t.Name, NetworkInterfaces: []*compute.NetworkInterface{nic},
		Disks: []*compute.AttachedDisk{{Boot: true, AutoDelete: true, InitializeParams: &compute.AttachedDiskInitializeParams{
			SourceImage: bootImage(p, role, t), DiskSizeGb: machine.Disk(r), Labels: labels,
		}}},
		ServiceAccounts: []*compute.ServiceAccount{{Email: cmp.Or(g.ServiceAccount, "default"), Scopes: []string{google.Scope}}},
		Metadata:        &compute.Metadata{Items: []*compute.MetadataItems{{Key: "startup-script", Value: &script}, {Key: "shutdown-script", Value: new(shutdownScript)}}},
		Scheduling: &compute.Scheduling{
			MaxRunDuration: &compute.Duration{Seconds: int64(googlecloud.Lifetime(p) / time.Second)}, InstanceTerminationAction: "DELETE", AutomaticRestart: new(!r.Spot),
		},
	}
	if slowByDefault().MatchString(t.Name) {
		vm.Disks[0].InitializeParams.DiskType = zone + "/diskTypes/pd-balanced"
	}
	if r.Spot {
		vm.Scheduling.ProvisioningModel = "SPOT"
		vm.Scheduling.PreemptionNoticeDuration = &compute.Duration{Seconds: int64(preemptionNotice / time.Second)}
	}
	if g.Shielded {
		vm.ShieldedInstanceConfig = &compute.ShieldedInstanceConfig{EnableSecureBoot: true, EnableVtpm: true, EnableIntegrityMonitoring: true}
	}
	if g.Tags != nil {
		vm.Tags = &compute.Tags{Items: g.Tags}
	}
	if r.Spot || t.HasGPUs() {
		vm.Scheduling.OnHostMaintenance = "TERMINATE"
	}
	if t.HasGPUs() {
		vm.Metadata.Items = append(vm.Metadata.Items, &compute.MetadataItems{Key: "install-nvidia-driver", Value: new("True")})
	}
	if t.GPU.Attached {
		vm.GuestAccelerators = []*compute.AcceleratorConfig{{AcceleratorType: zone + "/acceleratorTypes/" + t.GPU.Compute, AcceleratorCount: int64(t.GPUs)}}
	}
	return order{vm: vm}
}

func runtimeOf(p *plan.Plan, r plan.Resources) string {
	generation, _, _ := r.TPUShape()
	return cmp.Or(r.Runtime, google.SettingsOf(p.Target.Options).Runtime, runtimes[generation], "tpu-ubuntu2204-base")
}

func (b *Backend) orderSlice(p *plan.Plan, k run.Key, name string, role *plan.Role, verb ...string) order {
	g := google.SettingsOf(p.Target.Options)
	node := &tpu.Node{
		AcceleratorType: role.Resources.TPU, RuntimeVersion: runtimeOf(p, role.Resources), Labels: google.Labels(b.Store.Address(), p.ID),
		ServiceAccount: &tpu.ServiceAccount{Email: g.ServiceAccount, Scope: []string{google.Scope}},
		NetworkConfig:  &tpu.NetworkConfig{EnableExternalIps: !g.InternalOnly},
		Metadata: map[string]string{
			"startup-script":  b.startup(p, k, name, "https://tpu.googleapis.com/v2/"+b.sliceName(name)+"?force=true", role, machine.Type{}, verb),
			"shutdown-script": shutdownScript,
		},
	}
	node.NetworkConfig.Network, node.NetworkConfig.Subnetwork = networkOf(g)
	node.Tags = g.Tags
	if g.Shielded {
		node.ShieldedInstanceConfig = &tpu.ShieldedInstanceConfig{EnableSecureBoot: true}
	}
	slice := &tpu.QueuedResource{
		Tpu:            &tpu.Tpu{NodeSpec: []*tpu.NodeSpec{{Parent: b.parent(), NodeId: name, Node: node}}},
		QueueingPolicy: &tpu.QueueingPolicy{ValidUntilDuration: fmt.Sprintf("%ds", p.QueueLimit()/time.Second)},
	}
	if role.Resources.Spot {
		slice.Spot = &tpu.Spot{}
	}
	return order{slice: slice}
}
