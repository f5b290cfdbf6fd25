package importer

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

func isSkyPilotTask(root *value) bool {
	return root.has("run", "setup", "file_mounts", "num_nodes") ||
		root.get("resources").has("accelerators", "cloud", "infra", "cpus", "instance_type")
}

func (c *conversion) fromSkyPilot(root *value) {
	c.kind = "a SkyPilot task"
	c.job.set("name", root.get("name").text())
	nodes := root.get("num_nodes").count(1)
	c.job.set("num_nodes", aboveOne(nodes))
	secrets := c.readSkySecrets(root.get("secrets"))
	envs := c.readSkyEnvs(root.get("envs"), secrets)
	makeFolders := c.readSkyMounts(root.get("file_mounts"), envs)
	c.relocateEnvs()
	c.readSkyWorkdir(root.get("workdir"), envs)
	root.get("service").drop("sortie runs jobs, and does not serve models")

	gpus := c.readSkyResources(root.get("resources"))
	setup := root.get("setup")
	run := root.get("run")
	c.job.set("setup", script(append(makeFolders, c.skyScript(setup, gpus))...))
	if c.command == "" {
		c.setRun(c.skyScript(run, gpus))
	} else {
		c.setRun(c.relocate(c.commandOr(strings.Join(run.literals(), "\n"))))
	}
	if nodes > 1 {
		c.keepNodesApart(setup.literals(), strings.Join(run.literals(), "\n"))
	}
}

// readSkySecrets returns the names of the secrets, which are given as one name, a list or a mapping.
func (c *conversion) readSkySecrets(given *value) (names []string) {
	for _, secret := range given.items() {
		if secret.key == "" || secret.path == "secrets" {
			names = append(names, secret.text())
			continue
		}
		names = append(names, secret.key)
		secret.drop("a secret's value comes from your shell")
	}
	c.job.set("secrets", names)
	return names
}

// readSkyEnvs returns the variables that have values. What it passes over is listed later, as unread.
func (c *conversion) readSkyEnvs(given *value, secrets []string) map[string]string {
	envs := map[string]string{}
	for _, env := range given.items() {
		isVariable := env.path == "envs."+env.key && env.children == nil
		if !isVariable || slices.Contains(secrets, env.key) {
			continue
		}
		if env.isNull {
			c.job.at("envs").put(env.key, nil)
			c.note("give %s a value with --env, or list it under `secrets` if it is one", env.key)
			continue
		}
		envs[env.key] = env.literal()
		c.setEnv(env.key, envs[env.key])
	}
	return envs
}

// skyWorkdir is where SkyPilot puts the project.
const skyWorkdir = "~/sky_workdir"

// readSkyMounts returns the commands that make the folders which stand for new buckets.
func (c *conversion) readSkyMounts(given *value, envs map[string]string) (commands []string) {
	c.addMove(move{from: skyWorkdir, variable: projectVariable})
	for _, mount := range given.items() {
		mount.key = strings.TrimPrefix(mount.key, skyWorkdir+"/")
		if mount.has("name") && mount.get("source") == nil {
			commands = append(commands, c.addOutput(mount))
			continue
		}
		c.addInput(mount, skyPath(cmp.Or(mount.get("source"), mount), envs))
	}
	return commands
}

// skyPath reads a path, and fills the task's own variables into it as SkyPilot does.
func skyPath(v *value, envs map[string]string) string {
	filled := variable().ReplaceAllStringFunc(v.literal(), func(reference string) string {
		return cmp.Or(envs[strings.Trim(reference, "${}")], reference)
	})
	if variable().MatchString(filled) {
		v.refuseVariables()
	}
	return filled
}

func (c *conversion) readSkyWorkdir(given *value, envs map[string]string) {
	workdir := skyPath(given, envs)
	if path.Clean(workdir) == "." {
		return
	}
	home, _ := os.UserHomeDir()
	info, err := os.Stat(strings.Replace(workdir, "~/", home+"/", 1))
	if err != nil || !info.IsDir() {
		given.drop("there is no such folder here, so the project is the job file's")
		return
	}
	c.job.set("workdir", workdir)
}

// skyResources is a task's `resources`, with the first of its choices, if it has any, laid over it.
type skyResources struct{ choice, common *value }

// get looks in both, so that both count as seen.
func (r skyResources) get(keys ...string) *value {
	return cmp.Or(r.choice.get(keys...), r.common.get(keys...))
}

func firstSkyChoice(given *value) skyResources {
	choices := cmp.Or(given.get("ordered"), given.get("any_of"), given.get("candidates")).items()
	if len(choices) == 0 {
		return skyResources{common: given}
	}
	for _, other := range choices[1:] {
		other.drop("only the first choice is kept")
	}
	return skyResources{choice: choices[0], common: given}
}

// readSkyResources returns the number of GPUs on each node.
func (c *conversion) readSkyResources(given *value) (gpus string) {
	r := firstSkyChoice(given)
	resources := c.job.at("resources")
	resources.set("cpus", r.get("cpus").text())
	for _, key := range []string{"memory", "disk_size"} {
		size := strings.TrimSuffix(r.get(key).text(), "+")
		if _, err := strconv.ParseFloat(size, 64); err == nil {
			size += "GB"
		}
		resources.set(key, size)
	}
	resources.set("use_spot", r.get("use_spot").isTrue())
	resources.set("runtime_version", r.get("accelerator_args", "runtime_version").text())
	if isVM := r.get("accelerator_args", "tpu_vm"); !isVM.isTrue() {
		isVM.drop("every TPU is a TPU VM")
	}
	r.get("ports").drop("sortie opens no port to the outside; see `services`")
	cmp.Or(r.get("job_recovery"), r.get("spot_recovery")).drop("add `resume: true` if the script loads its own checkpoint")

	gpus = c.readSkyAccelerators(resources, r.get("accelerators"))
	c.readSkyCloud(resources, r)
	return gpus
}

// readSkyCloud picks the target, and takes the image and the machine type, which depend on the cloud.
func (c *conversion) readSkyCloud(resources *mapping, r skyResources) {
	infra := append(strings.Split(r.get("infra").text(), "/"), "", "") // CLOUD/REGION/ZONE
	cloud := strings.ToLower(cmp.Or(r.get("cloud").text(), infra[0]))
	image, inDocker := strings.CutPrefix(r.get("image_id").text(), "docker:")
	switch {
	case inDocker:
		c.job.set("image", image)
	case cloud == "gcp":
		resources.set("boot_image", image)
	default:
		r.get("image_id").drop("only a docker: image or one of Google's can be used")
	}
	if cloud != "gcp" && cloud != "" {
		c.slurmTarget()
		cmp.Or(r.get("cloud"), r.get("infra")).drop("sortie runs on Slurm, on SSH hosts and on Google Cloud")
		r.get("region").drop("it is another cloud's")
		r.get("instance_type").drop("it is another cloud's; set cpus, memory and accelerators")
		return
	}
	resources.set("instance_type", r.get("instance_type").text())
	zone := cmp.Or(r.get("zone").text(), strings.Trim(infra[2], "*"))
	region := cmp.Or(r.get("region").text(), strings.Trim(infra[1], "*"))
	if zone == "" && region != "" {
		c.note("for ZONE, name one in %s", region)
	}
	c.gceTarget("", zone)
}

// readSkyAccelerators reads A100:4, {A100: 4}, or a choice: [A100:4, V100:8] or {A100:4, V100:8}.
func (c *conversion) readSkyAccelerators(resources *mapping, given *value) (count string) {
	var choices []string
	for _, item := range given.items() {
		if item == given {
			choices = append(choices, item.text())
		} else {
			choices = append(choices, strings.Trim(item.key+":"+item.text(), ":"))
		}
	}
	if choices == nil {
		return "0"
	}
	if len(choices) > 1 {
		c.lose(given.line, "%s (%s): only the first choice is kept", given.path, strings.Join(choices[1:], ", "))
	}
	model, count, _ := strings.Cut(choices[0], ":")
	if strings.HasPrefix(count, "0.") {
		given.drop("a GPU cannot be shared, so the job asks for a whole one")
		choices[0] = model
		count = ""
	}
	resources.set("accelerators", choices[0])
	return cmp.Or(strings.Trim(count, " +"), "1")
}

var skyVariable = text.Pattern(`\bSKY(PILOT)?_[A-Z_]+`)

// skyScript gives a script the new places of its paths, and those of SkyPilot's variables that it mentions.
func (c *conversion) skyScript(from *value, gpus string) string {
	if from == nil {
		return ""
	}
	own := map[string]string{
		"NODE_RANK": "$SORTIE_NODE_RANK", "NODE_IPS": "$SORTIE_NODE_IPS", "NUM_NODES": "$SORTIE_NUM_NODES",
		"TASK_ID": "$SORTIE_RUN_ID", "JOB_ID": "$SORTIE_RUN_ID", "NUM_GPUS_PER_NODE": gpus,
	}
	body := c.relocate(strings.Join(from.literals(), "\n"))
	c.listSkyAssumptions(from.line, body)

	var lines []string
	for _, name := range sortedSet(skyVariable().FindAllString(body, -1)) {
		_, short, _ := strings.Cut(name, "_")
		if value, ok := own[strings.TrimPrefix(short, "SETUP_")]; ok {
			lines = append(lines, "export "+name+`="`+value+`"`)
		} else if c.job.at("envs").find(name) == nil {
			c.lose(from.line, "$%s: sortie does not set it", name)
		}
	}
	if strings.Contains(body, "sky_workdir") { // It is written in a way that was not recognised.
		c.lose(from.line, "sky_workdir: the job starts in the project, wherever that lies")
	}
	return script(append(lines, lenient(body))...)
}
