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

func (c *conversion) fromRay(root *value) {
	c.kind = "a Ray cluster file"
	c.job.set("name", root.get("cluster_name").text())
	c.job.set("framework", plan.Ray)
	c.readRayProvider(root.get("provider"))
	docker := root.get("docker")
	c.job.set("image", docker.get("image").text())
	docker.get("container_name").skip()
	for _, mount := range root.get("file_mounts").items() {
		c.addInput(mount, mount.text())
	}
	root.dropAll("the cluster has a fixed size", "upscaling_speed", "idle_timeout_minutes", "autoscaling_mode", "target_utilization_fraction", "initial_workers")
	root.dropAll("sortie starts Ray itself", "head_start_ray_commands", "worker_start_ray_commands")
	root.dropAll("list what stays behind in .sortieignore", "rsync_exclude", "rsync_filter")
	root.dropAll("sortie needs no login to the nodes", "auth")

	// These ran on the host, as a target's setup does.
	common := raySteps(root.get("initialization_commands"))
	if cmp.Or(docker.get("image"), docker.get("head_image")).text() != "" {
		for _, step := range common {
			c.flag("--setup", step)
		}
		common = nil
	}
	common = append(common, raySteps(root.get("setup_commands"))...)
	roles := c.job.at("roles")
	var allSteps []string
	add := func(side string, nodeType, config *value) *mapping {
		name := side
		if nodeType != nil {
			name = nodeType.key
		}
		role := roles.at(roles.freeName(name, side))
		steps := slices.Concat(common, raySteps(cmp.Or(nodeType.get(side+"_setup_commands"), root.get(side+"_setup_commands"))))
		image := cmp.Or(nodeType.get("docker", side+"_image"), docker.get(side+"_image")).text()
		role.set("setup", steps)
		allSteps = append(allSteps, steps...)
		role.set("image", image)
		if image == "" && c.job.find("image") == nil && !strings.Contains(strings.Join(steps, " "), "ray") {
			c.note("every node needs Ray: add `pip install \"ray[default]\"` to `setup` where the machine lacks it")
		}
		c.readRayNode(role.at("resources"), config, nodeType.get("resources"))
		return role
	}

	types := root.get("available_node_types")
	head := types.get(root.get("head_node_type").text())
	if all := types.items(); head == nil && all != nil {
		head = all[0]
	}
	primary := add("head", head, cmp.Or(head.get("node_config"), root.get("head_node")))
	primary.set("primary", true)
	if primary.set("run", c.command); c.command == "" {
		c.setRun("")
	}
	total, limit := 0, root.get("max_workers").count(1<<20)
	// A file may list many large types that all start at none. Only the first gets a node, since each is billed.
	startsEmpty := !slices.ContainsFunc(types.items(), func(t *value) bool { return t.get("min_workers").count(0) > 0 })
	addWorkers := func(sizes, nodeType, config *value) {
		most := min(sizes.get("max_workers").count(limit), limit)
		count, isHead := sizes.get("min_workers").count(0), sizes == head
		if startsEmpty && total == 0 && !isHead {
			count = max(count, 1)
		}
		if count = min(count, most); count > 0 {
			add("worker", nodeType, config).put("num_nodes", fmt.Sprint(count))
		} else if !isHead {
			nodeType.drop("it starts with no nodes, and there is no autoscaling; set min_workers to keep it")
			return
		}
		if total += count; count < most && (count > 0 || most < limit) {
			sizes.get("max_workers").drop(fmt.Sprintf("there is no autoscaling, and num_nodes is %d", count))
		}
	}
	for _, nodeType := range types.items() {
		addWorkers(nodeType, nodeType, nodeType.get("node_config"))
	}
	if types == nil && root.has("min_workers", "worker_nodes") { // the form before node types
		addWorkers(root, nil, root.get("worker_nodes"))
	} else if total < limit {
		root.get("max_workers").drop(fmt.Sprintf("there is no autoscaling, and the job has %s", text.Count(total, "worker")))
	}
	if total > 0 {
		c.keepNodesApart(allSteps, "")
	}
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
	c.googleTarget(provider.get("project_id").text(), "", cmp.Or(zone, "ZONE"))
	if provider.get("use_internal_ips").isTrue() {
		c.target = append(c.target, "--internal-ips")
	}
}

// readRayNode reads the body of a request for a VM or a TPU, and the resources that Ray was told of.
func (c *conversion) readRayNode(resources *mapping, config, declared *value) {
	machine, tpu := path.Base("/"+config.get("machineType").text()), config.get("acceleratorType").text()
	if chips := config.get("acceleratorConfig"); chips != nil {
		tpu = tpuOfTopology(chips)
	}
	switch {
	case tpu != "":
		resources.set("accelerators", "tpu-"+tpu)
		if runtime := config.get("runtimeVersion"); runtime.text() == "v2-alpha" { // the first preview's, which Ray's example spread
			runtime.drop("it is an early preview, so the job takes the default for its TPU")
		} else {
			resources.set("runtime_version", runtime.text())
		}
		declared.get("TPU").drop("each TPU host has the resource TPU, which counts its chips")
	case machine != "/":
		resources.set("instance_type", machine)
		setSize(resources, machine)
	}
	if gpus := config.get("guestAccelerators"); gpus != nil {
		c.setGoogleGPUs(resources, gpus, gpus.get("acceleratorType").text(), gpus.get("acceleratorCount").count(1))
	}
	if resources.find("accelerators") == nil {
		resources.set("accelerators", declared.get("GPU").count(0))
	}
	declared.get("GPU").skip()
	if cpus := declared.get("CPU"); resources.find("cpus") == nil && cpus.count(0) > 0 {
		resources.set("cpus", cpus.count(0))
	} else if cpus.text() != resources.find("cpus") {
		cpus.drop("Ray counts the machine's own")
	}

	disk := config.get("disks")
	resources.set("disk_size", disk.get("initializeParams", "diskSizeGb").text())
	resources.set("boot_image", disk.get("initializeParams", "sourceImage").text())
	scheduling := cmp.Or(config.get("schedulingConfig"), config.get("scheduling"))
	for _, usual := range []*value{disk.get("boot"), disk.get("autoDelete"), disk.get("type"), scheduling.get("onHostMaintenance")} {
		usual.skip()
	}
	if slices.Contains([]bool{
		scheduling.get("preemptible").isTrue(), scheduling.get("spot").isTrue(), scheduling.get("provisioningModel").text() == "SPOT",
		config.get("InstanceMarketOptions", "MarketType").text() == "spot",
	}, true) {
		resources.set("use_spot", true)
		c.job.set("resume", true)
		c.note("`resume` replaces a preempted machine and starts the command again, which must load its own checkpoint")
	}
	config.get("InstanceType").drop("it is another cloud's; set cpus, memory and accelerators")
}

// tpuOfTopology names a slice that is given as {type: V4, topology: 2x2x2}. These generations count two cores to a chip.
func tpuOfTopology(chips *value) string {
	generation := strings.ToLower(chips.get("type").text())
	x, y, z := 0, 0, 1
	if n, _ := fmt.Sscanf(chips.get("topology").text(), "%dx%dx%d", &x, &y, &z); n < 2 || !slices.Contains([]string{"v2", "v3", "v4", "v5p"}, generation) {
		chips.drop("name the slice in `accelerators`, as in tpu-v5litepod-16")
		return ""
	}
	return fmt.Sprint(generation, "-", 2*x*y*z)
}

var changesFolder = text.Pattern(`(^|[\s;&])cd\s`)

// raySteps keeps a step's cd to itself, since Ray gave each a shell of its own.
func raySteps(commands *value) (steps []string) {
	for _, step := range commands.literals() {
		switch step = strings.TrimSpace(step); {
		case step == "":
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
