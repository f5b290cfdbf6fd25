//go:build linux

package fakegoogle

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A machine is a VM, or a queued resource with its slice.
type machine struct {
	body       object
	isTPU      bool
	gpus       int
	state      string
	preempted  bool
	requestID  string
	blows      chan blow
	startup    string
	shutdown   string
	hosts      int
	lifetime   time.Duration
	validUntil time.Time
	// account is what it runs as. isExternal is set if it has an external address.
	account    string
	isExternal bool
	// driver is what its image has for its GPUs: "", "working" or "open", which cannot drive a V100.
	driver string
	// notice is how long it is told of a preemption before its shutdown begins.
	notice time.Duration
}

// inOwnWords picks a state's name in the machine's API.
func (m *machine) inOwnWords(ofVM, ofTPU string) string {
	if m.isTPU {
		return ofTPU
	}
	return ofVM
}

func (m *machine) view() object {
	view := maps.Clone(m.body)
	view["status"] = m.state
	if m.isTPU {
		delete(view, "status")
		view["state"] = object{"state": m.state, "failedData": object{"error": object{"code": 8, "message": "The request has expired."}}}
	}
	return view
}

// tpuHosts is how many hosts each type that the zone offers has. The last is not what arithmetic says.
var tpuHosts = map[string]int{"v2-8": 1, "v3-8": 1, "v4-16": 2, "v5litepod-4": 1, "v5litepod-8": 2}

func init() {
	const queue = "tpu.projects.locations.queuedResources."
	with := func(isTPU bool, act func(c *Cloud, m *machine) any) func(*Cloud, call) any {
		return func(c *Cloud, r call) any {
			if m := c.machines[r.last()]; m != nil && m.isTPU == isTPU {
				return act(c, m)
			}
			return notFound(r.last())
		}
	}
	get := func(_ *Cloud, m *machine) any { return m.view() }
	remove := func(_ *Cloud, m *machine) any {
		if m.state == "PROVISIONING" && m.isTPU {
			return object{}
		}
		m.strike(blow{grace: Grace})
		m.state = m.inOwnWords("STOPPING", "DELETING")
		return object{}
	}
	list := func(isTPU bool, key string) func(*Cloud, call) any {
		return func(c *Cloud, r call) any {
			var found []any
			for _, name := range slices.Sorted(maps.Keys(c.machines)) {
				if m := c.machines[name]; m.isTPU == isTPU && hasLabel(r.query.Get("filter"), dig[object](m.body, "labels")) {
					found = append(found, m.view())
				}
			}
			return page(r, key, found)
		}
	}
	quotas := func(c *Cloud, _ call) any {
		var all []any
		for metric, limit := range c.Quotas {
			all = append(all, object{"metric": metric, "limit": limit})
		}
		return object{"name": Region, "quotas": all, "defaultServiceAccount": DefaultAccount}
	}
	operation := func(c *Cloud, r call) any { return c.things["operation "+r.last()] }
	maps.Copy(handlers, map[string]handler{
		"compute.instances.insert":     {"compute.instances.create", (*Cloud).insertVM},
		"compute.instances.get":        {"compute.instances.get", with(false, get)},
		"compute.instances.delete":     {"compute.instances.delete", with(false, remove)},
		"compute.instances.list":       {"compute.instances.list", list(false, "items")},
		"compute.zoneOperations.get":   {"compute.zoneOperations.get", operation},
		"compute.acceleratorTypes.get": {"compute.acceleratorTypes.get", constant(object{})},
		"compute.machineTypes.get": {"compute.machineTypes.get", func(_ *Cloud, r call) any {
			if strings.HasPrefix(r.last(), "a3-") {
				return notFound(r.last())
			}
			return object{}
		}},
		"compute.regions.get":  {"compute.regions.get", quotas},
		"compute.projects.get": {"compute.projects.get", quotas},

		queue + "create":                        {"tpu.nodes.create", (*Cloud).queueSlice},
		queue + "get":                           {"tpu.nodes.get", with(true, get)},
		queue + "delete":                        {"tpu.nodes.delete", with(true, remove)},
		queue + "list":                          {"tpu.nodes.list", list(true, "queuedResources")},
		"tpu.projects.locations.operations.get": {"tpu.operations.get", operation},
		"tpu.projects.locations.acceleratorTypes.list": {"tpu.acceleratortypes.list", func(_ *Cloud, r call) any {
			var types []any
			for _, name := range slices.Sorted(maps.Keys(tpuHosts)) {
				types = append(types, object{"type": name})
			}
			return page(r, "acceleratorTypes", types)
		}},
		"tpu.projects.locations.runtimeVersions.list": {"tpu.runtimeversions.list",
			constant(object{"runtimeVersions": []any{object{"version": "tpu-ubuntu2204-base"}, object{"version": "v2-alpha-tpuv5-lite"}}})},
	})
}

func (m *machine) strike(b blow) {
	select {
	case m.blows <- b:
	default:
	}
}

// Preempt takes a machine away, with this long for its shutdown. Unless that is 0, the notice that its request has asked
// for comes first. A VM is deleted, as its request asks; a queued resource stays, suspended.
func (c *Cloud) Preempt(name string, grace time.Duration) {
	c.locked(func() {
		m := c.machines[name]
		m.preempted = true
		stop := func() {
			m.state = m.inOwnWords("STOPPING", "SUSPENDING")
			m.strike(blow{state: m.inOwnWords("", "SUSPENDED"), grace: grace})
		}
		if grace == 0 || m.notice == 0 {
			stop()
		} else {
			time.AfterFunc(m.notice, func() { c.locked(stop) })
		}
	})
}

// States returns the state of each VM and queued resource, by name.
func (c *Cloud) States() map[string]string {
	states := map[string]string{}
	c.locked(func() {
		for name, m := range c.machines {
			states[name] = m.state
		}
	})
	return states
}

// DeleteMachine does what the console's button does.
func (c *Cloud) DeleteMachine(name string) {
	c.locked(func() {
		c.machines[name].state = "STOPPING"
		c.machines[name].strike(blow{grace: Grace})
	})
}

// PowerOff turns a VM off, as its own script does when it cannot call Google.
func (c *Cloud) PowerOff(name string) {
	c.locked(func() { c.machines[name].strike(blow{state: "TERMINATED"}) })
}

// AddIdleVM makes a VM that runs nothing.
func (c *Cloud) AddIdleVM(name string, labels map[string]string) {
	body := object{"name": name, "labels": object{}}
	for key, value := range labels {
		body["labels"].(object)[key] = value
	}
	c.locked(func() {
		c.add(name, &machine{body: body, state: "RUNNING", lifetime: time.Hour, account: DefaultAccount})
	})
}

func (c *Cloud) operation(r call, fields object) object {
	c.serial++
	name := "operation-" + itoa(c.serial)
	c.things["operation "+name] = fields
	fields["name"] = name
	if strings.HasPrefix(r.path, "/v2/") {
		fields["name"] = fmt.Sprintf("projects/%s/locations/%s/operations/%s", Project, Zone, name)
	}
	return object{"name": fields["name"]}
}

// repeated answers a request for a name that is taken.
func (c *Cloud) repeated(r call, name string, done object) any {
	switch m := c.machines[name]; {
	case m == nil:
		return nil
	case m.requestID == r.query.Get("requestId"):
		return c.operation(r, done)
	}
	return refuse(http.StatusConflict, "The resource '%s' already exists", name)
}

func (c *Cloud) insertVM(r call) any {
	name := dig[string](r.body, "name")
	if answer := c.repeated(r, name, object{"status": "DONE"}); answer != nil {
		return answer
	}
	seconds, _ := strconv.Atoi(dig[string](r.body, "scheduling.maxRunDuration.seconds"))
	if seconds == 0 || dig[string](r.body, "scheduling.instanceTerminationAction") != "DELETE" || !dig[bool](r.body, "disks.0.autoDelete") {
		c.t.Errorf("%s, or its disk, could be billed for ever", name)
	}
	m := &machine{
		body: r.body, state: "PROVISIONING", requestID: r.query.Get("requestId"), hosts: 1, lifetime: time.Duration(seconds) * time.Second,
		gpus: int(dig[float64](r.body, "guestAccelerators.0.acceleratorCount")), account: accountNamed(dig[string](r.body, "serviceAccounts.0.email")),
		isExternal: dig[object](r.body, "networkInterfaces.0.accessConfigs.0") != nil,
	}
	if strings.Contains(dig[string](r.body, "machineType"), "/g2-") {
		m.gpus = 1
	}
	notice, _ := strconv.Atoi(dig[string](r.body, "scheduling.preemptionNoticeDuration.seconds"))
	m.notice = time.Duration(notice) * time.Second
	switch image := dig[string](r.body, "disks.0.initializeParams.sourceImage"); {
	case !isImage(image):
		return notFound(image)
	case !strings.Contains(image, "nvidia"):
	case strings.HasSuffix(dig[string](r.body, "guestAccelerators.0.acceleratorType"), "v100"):
		m.driver = "open"
	default:
		m.driver = "working"
	}
	if c.gpusInUse()+m.gpus > c.GPUs {
		return c.operation(r, object{"status": "DONE", "error": object{"errors": []any{object{
			"code": "ZONE_RESOURCE_POOL_EXHAUSTED", "message": "The zone does not have enough resources available to fulfill the request.",
		}}}})
	}
	scripts := object{}
	for _, item := range dig[[]any](r.body, "metadata.items") {
		scripts[dig[string](item, "key")] = dig[string](item, "value")
	}
	m.startup, m.shutdown = dig[string](scripts, "startup-script"), dig[string](scripts, "shutdown-script")
	c.add(name, m)
	return c.operation(r, object{"status": "DONE"})
}

// accountNamed returns the account that a request for a VM or a TPU means.
func accountNamed(email string) string {
	if email == "" || email == "default" {
		return DefaultAccount
	}
	return email
}

func (c *Cloud) slicesIn(states ...string) (n int) {
	for _, m := range c.machines {
		if m.isTPU && (states == nil || slices.Contains(states, m.state)) {
			n++
		}
	}
	return n
}

func (c *Cloud) queueSlice(r call) any {
	name, node := r.query.Get("queuedResourceId"), dig[object](r.body, "tpu.nodeSpec.0.node")
	if answer := c.repeated(r, name, object{"done": true}); answer != nil {
		return answer
	}
	if limit, ok := c.Quotas["TPUS"]; ok && c.slicesIn() >= limit {
		return refuse(http.StatusTooManyRequests, "Quota limit 'TPUV2sPreemptiblePerProjectPerZoneForTPUAPI' has been exceeded. Limit: %d in zone %s.", 8*limit, Zone)
	}
	// Unlike a VM, it takes "default" for whichever of the two it is not given.
	network, subnet := baseOr(dig[string](node, "networkConfig.network")), baseOr(dig[string](node, "networkConfig.subnetwork"))
	if subnets[subnet] != network {
		return refuse(http.StatusBadRequest, "The subnetwork %s is not in the network %s.", subnet, network)
	}
	r.body["createTime"] = c.clock().Format(time.RFC3339)
	patience, _ := time.ParseDuration(dig[string](r.body, "queueingPolicy.validUntilDuration"))
	r.body["name"] = fmt.Sprintf("projects/%s/locations/%s/queuedResources/%s", Project, Zone, name)
	c.add(name, &machine{
		body: r.body, isTPU: true, state: "WAITING_FOR_RESOURCES", requestID: r.query.Get("requestId"), validUntil: time.Now().Add(patience),
		account: accountNamed(dig[string](node, "serviceAccount.email")), isExternal: dig[bool](node, "networkConfig.enableExternalIps"),
		hosts: tpuHosts[dig[string](node, "acceleratorType")], startup: dig[string](node, "metadata.startup-script"), shutdown: dig[string](node, "metadata.shutdown-script"),
	})
	return c.operation(r, object{"done": true})
}

func (c *Cloud) add(name string, m *machine) {
	m.blows, c.machines[name] = make(chan blow, 8), m
	c.later(func() {
		// What is left in a state stays so until it is deleted.
		for b := c.runMachine(name, m); b.state != ""; {
			c.locked(func() { m.state = b.state })
			select {
			case b = <-m.blows:
			case <-c.closing:
				return
			}
		}
		c.locked(func() { delete(c.machines, name) })
	})
}

// guest is what an image's own agent does.
const guest = `trap 'sh -c "$2"; cat /var/log/sortie.log; exit' TERM
sh -c "$1" &
while :; do sleep 3600 & wait; done`

// runMachine waits for capacity, runs the machine's hosts, and returns what ended them.
func (c *Cloud) runMachine(name string, m *machine) (b blow) {
	for admitted, expired := false, false; !admitted; {
		select {
		case b := <-m.blows:
			return b
		case <-c.closing:
			return b
		case <-time.After(100 * time.Millisecond):
		}
		c.locked(func() {
			if m.isTPU && c.Provisioning {
				m.state = "PROVISIONING"
			} else if admitted = len(m.blows) == 0 && (!m.isTPU || c.slicesIn("ACTIVE") < c.TPUs); admitted {
				m.state = m.inOwnWords("RUNNING", "ACTIVE")
				if !m.isTPU {
					m.body["lastStartTimestamp"] = c.clock().Format(time.RFC3339)
				}
			}
			expired = m.isTPU && time.Now().After(m.validUntil)
		})
		if !admitted && expired {
			return blow{state: "FAILED"}
		}
	}
	var hosts []*host
	for i := range m.hosts {
		h := &host{name: name, argv: []string{"sh", "-c", guest, "guest", m.startup, m.shutdown}, gpus: m.gpus, driver: "/usr/bin"}
		h.account, h.isInternal, h.bootImage = m.account, !m.isExternal, "driver-"+cmp.Or(m.driver, "none")
		if m.isTPU {
			h.name += "-w-" + itoa(i)
		}
		h.metadata = func(path string) (answer string, found bool) {
			c.locked(func() {
				answer, found = map[string]string{
					"instance/preempted":                           strings.ToUpper(strconv.FormatBool(m.preempted)),
					"instance/attributes/agent-worker-number":      itoa(i),
					"instance/attributes/worker-network-endpoints": strings.Repeat(",unknown:unknown:10.78.0.0", m.hosts)[1:],
				}[path]
			})
			return answer, found
		}
		hosts = append(hosts, c.boot(h))
	}
	var poweredOff <-chan struct{} // a TPU stays active, and billed, whatever its hosts do
	if !m.isTPU && hosts != nil {
		poweredOff = hosts[0].ended
	}
	select {
	case <-poweredOff:
		b.state = "TERMINATED"
	case b = <-m.blows:
	case <-c.closing:
		b.grace = time.Second
	case <-time.After(cmp.Or(m.lifetime, 1000*time.Hour)):
	}
	c.halt(b.grace, hosts...)
	for _, h := range hosts {
		c.t.Logf("%s has ended: %s", h.name, &h.output)
	}
	return b
}
