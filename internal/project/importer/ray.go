package importer

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

func isRayCluster(root *value) bool {
	return root.has("available_node_types", "head_node", "head_start_ray_commands") ||
		root.has("cluster_name") && root.has("provider", "max_workers")
}

// A rayCluster is a Ray cluster file that is being converted.
type rayCluster struct {
	*conversion
	root, docker *value
	// commonSteps are the setup of every role, and allSteps gathers that of the roles so far.
	commonSteps, allSteps []string
	// head is the head's node type. It is nil in a file without node types.
	head *value
	// workers counts the workers so far, and maxWorkers is the most that the file allows.
	workers, maxWorkers int
	// startsEmpty is set if no node type has any min_workers.
	startsEmpty bool
}

func (c *conversion) fromRay(root *value) {
	c.kind = "a Ray cluster file"
	c.job.set("name", root.get("cluster_name").text())
	c.job.set("framework", plan.Ray)
	c.readRayProvider(root.get("provider"))
	r := &rayCluster{conversion: c, root: root, docker: root.get("docker")}
	c.job.set("image", r.docker.get("image").text())
	r.docker.get("container_name").skip()
	for _, mount := range root.get("file_mounts").items() {
		c.addInput(mount, mount.text())
	}
	root.dropAll("the cluster has a fixed size",
		"upscaling_speed", "idle_timeout_minutes", "autoscaling_mode", "target_utilization_fraction", "initial_workers")
	root.dropAll("sortie starts Ray itself", "head_start_ray_commands", "worker_start_ray_commands")
	root.dropAll("list what stays behind in .sortieignore", "rsync_exclude", "rsync_filter")
	root.dropAll("sortie needs no login to the nodes", "auth")

	r.readCommonSteps()
	r.readHead()
	r.readWorkers()
	if r.workers > 0 {
		c.keepNodesApart(r.allSteps, "")
	}
}

// readCommonSteps reads the setup of all nodes. Initialization commands ran outside any container, as a target's setup does.
func (r *rayCluster) readCommonSteps() {
	onHost := raySteps(r.root.get("initialization_commands"))
	hasImage := cmp.Or(r.docker.get("image"), r.docker.get("head_image")).text() != ""
	if hasImage {
		for _, step := range onHost {
			r.flag("--setup", step)
		}
	} else {
		r.commonSteps = onHost
	}
	r.commonSteps = append(r.commonSteps, raySteps(r.root.get("setup_commands"))...)
}

func (r *rayCluster) readHead() {
	types := r.root.get("available_node_types")
	r.head = types.get(r.root.get("head_node_type").text())
	all := types.items()
	if r.head == nil && all != nil {
		r.head = all[0]
	}
	role := r.addRole("head", r.head, cmp.Or(r.head.get("node_config"), r.root.get("head_node")))
	role.set("primary", true)
	role.set("run", r.relocate(r.command))
	if r.command == "" {
		r.setRun("")
	}
}

func (r *rayCluster) readWorkers() {
	const unlimited = 1 << 20
	types := r.root.get("available_node_types")
	r.maxWorkers = r.root.get("max_workers").count(unlimited)
	r.startsEmpty = !slices.ContainsFunc(types.items(), func(t *value) bool { return t.get("min_workers").count(0) > 0 })
	if types == nil && r.root.has("min_workers", "worker_nodes") { // the form before node types
		r.addWorkers(r.root, nil, r.root.get("worker_nodes"))
		return
	}
	for _, nodeType := range types.items() {
		r.addWorkers(nodeType, nodeType, nodeType.get("node_config"))
	}
	if r.workers < r.maxWorkers {
		r.root.get("max_workers").drop("there is no autoscaling, and the job has " + text.Count(r.workers, "worker"))
	}
}

// addWorkers adds a role with the workers that a node type starts with. sizes has its min_workers and max_workers.
func (r *rayCluster) addWorkers(sizes, nodeType, config *value) {
	most := min(sizes.get("max_workers").count(r.maxWorkers), r.maxWorkers)
	count := sizes.get("min_workers").count(0)
	isHead := sizes == r.head
	// A file may list many large types that all start at none. Only the first gets a node, since each is billed.
	if r.startsEmpty && r.workers == 0 && !isHead {
		count = max(count, 1)
	}
	count = min(count, most)
	if count == 0 && !isHead {
		nodeType.drop("it starts with no nodes, and there is no autoscaling; set min_workers to keep it")
		return
	}
	if count > 0 {
		r.addRole("worker", nodeType, config).set("num_nodes", count)
		r.workers += count
	}
	if count < most && (count > 0 || most < r.maxWorkers) {
		sizes.get("max_workers").drop(fmt.Sprintf("there is no autoscaling, and num_nodes is %d", count))
	}
}

// addRole adds the role for a node type, which may be nil. side is "head" or "worker".
func (r *rayCluster) addRole(side string, nodeType, config *value) *mapping {
	name := side
	if nodeType != nil {
		name = nodeType.key
	}
	roles := r.job.at("roles")
	role := roles.at(roles.freeName(name, side))

	own := cmp.Or(nodeType.get(side+"_setup_commands"), r.root.get(side+"_setup_commands"))
	steps := slices.Concat(r.commonSteps, raySteps(own))
	for i, step := range steps {
		steps[i] = r.relocate(step)
	}
	role.set("setup", steps)
	r.allSteps = append(r.allSteps, steps...)

	image := cmp.Or(nodeType.get("docker", side+"_image"), r.docker.get(side+"_image")).text()
	role.set("image", image)
	hasImage := image != "" || r.job.find("image") != nil
	if !hasImage && !strings.Contains(strings.Join(steps, " "), "ray") {
		r.note("every node needs Ray: add `pip install \"ray[default]\"` to `setup` where the machine lacks it")
	}
	r.readRayNode(role.at("resources"), config, nodeType.get("resources"))
	return role
}

func (c *conversion) readRayProvider(provider *value) {
	kind := provider.get("type")
	if kind.text() != "gcp" {
		c.slurmTarget()
		provider.drop("sortie runs Ray on Slurm, on Google Cloud or on one host")
		return
	}
	zone, others, _ := strings.Cut(provider.get("availability_zone").text(), ",")
	if others != "" {
		provider.get("availability_zone").drop("only the first choice is kept")
	}
	if zone != "" {
		provider.get("region").skip()
	}
	c.gceTarget(provider.get("project_id").text(), zone)
	if provider.get("use_internal_ips").isTrue() {
		c.target = append(c.target, "--internal-ips")
	}
}

// readRayNode reads the body of a request for a VM or a TPU, and the resources that Ray was told of.
func (c *conversion) readRayNode(resources *mapping, config, declared *value) {
	readRayMachine(resources, config, declared)
	readDeclaredResources(resources, declared)

	disk := config.get("disks")
	resources.set("disk_size", disk.get("initializeParams", "diskSizeGb").text())
	resources.set("boot_image", disk.get("initializeParams", "sourceImage").text())
	for _, key := range []string{"boot", "autoDelete", "type"} {
		disk.get(key).skip()
	}
	if isSpot(config) {
		resources.set("use_spot", true)
		c.job.set("resume", true)
		c.note("`resume` replaces a preempted machine and starts the command again, which must load its own checkpoint")
	}
	config.get("InstanceType").drop("it is another cloud's; set cpus, memory and accelerators")
}

// readRayMachine reads the TPU, or the machine type and its GPUs.
func readRayMachine(resources *mapping, config, declared *value) {
	machine := path.Base("/" + config.get("machineType").text())
	tpu := config.get("acceleratorType").text()
	if chips := config.get("acceleratorConfig"); chips != nil {
		tpu = tpuOfTopology(chips)
	}
	if tpu != "" {
		resources.set("accelerators", "tpu-"+tpu)
		runtime := config.get("runtimeVersion")
		if runtime.text() == "v2-alpha" { // the first preview's, which Ray's example spread
			runtime.drop("it is an early preview, so the job takes the default for its TPU")
		} else {
			resources.set("runtime_version", runtime.text())
		}
		declared.get("TPU").drop("each TPU host has the resource TPU, which counts its chips")
	} else if machine != "/" {
		resources.set("instance_type", machine)
		setSize(resources, machine)
	}
	if gpus := config.get("guestAccelerators"); gpus != nil {
		setGoogleGPUs(resources, gpus, gpus.get("acceleratorType").text(), gpus.get("acceleratorCount").count(1))
	}
}

// readDeclaredResources takes the GPUs and CPUs that Ray was told of, unless the machine has settled them.
func readDeclaredResources(resources *mapping, declared *value) {
	if resources.find("accelerators") == nil {
		resources.set("accelerators", declared.get("GPU").count(0))
	}
	declared.get("GPU").skip()
	cpus := declared.get("CPU")
	if resources.find("cpus") == nil && cpus.count(0) > 0 {
		resources.set("cpus", cpus.count(0))
	} else if cpus.text() != resources.find("cpus") {
		cpus.drop("Ray counts the machine's own")
	}
}

// isSpot reads every key that can ask for a spot machine, so that none is listed as not carried over.
func isSpot(config *value) bool {
	scheduling := cmp.Or(config.get("schedulingConfig"), config.get("scheduling"))
	scheduling.get("onHostMaintenance").skip()
	preemptible := scheduling.get("preemptible").isTrue()
	spot := scheduling.get("spot").isTrue()
	model := scheduling.get("provisioningModel").text()
	market := config.get("InstanceMarketOptions", "MarketType").text()
	return preemptible || spot || model == "SPOT" || market == "spot"
}

// tpuOfTopology names a slice that is given as {type: V4, topology: 2x2x2}. These generations count two cores to a chip.
func tpuOfTopology(chips *value) string {
	generation := strings.ToLower(chips.get("type").text())
	x, y, z := 0, 0, 1
	dimensions, _ := fmt.Sscanf(chips.get("topology").text(), "%dx%dx%d", &x, &y, &z) // z may be missing
	if dimensions < 2 || !slices.Contains([]string{"v2", "v3", "v4", "v5p"}, generation) {
		chips.drop("name the slice in `accelerators`, as in tpu-v5litepod-16")
		return ""
	}
	return fmt.Sprint(generation, "-", 2*x*y*z)
}

var changesFolder = text.Pattern(`(^|[\s;&])cd\s`)

// raySteps keeps a step's cd to itself, since Ray gave each a shell of its own.
func raySteps(commands *value) (steps []string) {
	for _, step := range commands.literals() {
		step = strings.TrimSpace(step)
		if step == "" {
			continue
		}
		switch {
		case !changesFolder().MatchString(step):
			steps = append(steps, step)
		case strings.ContainsAny(step, "#\n("):
			steps = append(steps, "(\n"+step+"\n)")
		default:
			steps = append(steps, "("+step+")")
		}
	}
	return steps
}
