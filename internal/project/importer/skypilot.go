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

func (c *conversion) fromSkyPilot(root *value) {
	c.kind = "a SkyPilot task"
	c.job.set("name", root.get("name").text())
	c.job.set("num_nodes", aboveOne(root.get("num_nodes").count(1)))
	var secrets []string
	for _, secret := range root.get("secrets").items() {
		if secret.key == "" || secret.path == "secrets" {
			secrets = append(secrets, secret.text())
			continue
		}
		secrets = append(secrets, secret.key)
		secret.drop("a secret's value comes from your shell")
	}
	c.job.set("secrets", secrets)
	envs := map[string]string{}
	for _, env := range root.get("envs").items() {
		switch {
		case slices.Contains(secrets, env.key) || env.path != "envs."+env.key || env.children != nil:
		case env.isNull:
			c.job.at("envs").put(env.key, nil)
			c.note("give %s a value with --env, or list it under `secrets` if it is one", env.key)
		default:
			envs[env.key] = env.literal()
			c.setEnv(env.key, envs[env.key])
		}
	}
	// SkyPilot fills the task's own variables into these paths.
	filled := func(v *value) string {
		s := variable().ReplaceAllStringFunc(v.literal(), func(name string) string { return cmp.Or(envs[strings.Trim(name, "${}")], name) })
		if variable().MatchString(s) {
			v.text()
		}
		return s
	}
	for _, mount := range root.get("file_mounts").items() {
		c.addInput(mount, filled(cmp.Or(mount.get("source"), mount)))
	}
	if workdir := filled(root.get("workdir")); workdir != "" && path.Clean(workdir) != "." {
		home, _ := os.UserHomeDir()
		if info, err := os.Stat(strings.Replace(workdir, "~/", home+"/", 1)); err == nil && info.IsDir() {
			c.job.set("workdir", workdir)
		} else {
			root.get("workdir").drop("there is no such folder here, so the project is the job file's")
		}
	}
	root.get("service").drop("sortie runs jobs, and does not serve models")
	gpus := c.readSkyResources(root.get("resources"))
	c.job.set("setup", c.skyScript(root.get("setup"), gpus))
	c.setRun(c.commandOr(c.skyScript(root.get("run"), gpus)))
	if root.get("num_nodes").count(1) > 1 {
		c.keepNodesApart(root.get("setup").literals(), strings.Join(root.get("run").literals(), "\n"))
	}
}

// readSkyResources returns the number of GPUs on each node.
func (c *conversion) readSkyResources(given *value) (gpus string) {
	choices := cmp.Or(given.get("ordered"), given.get("any_of"), given.get("candidates")).items()
	var choice *value
	if len(choices) > 0 {
		choice = choices[0]
		for _, other := range choices[1:] {
			other.drop("only the first choice is kept")
		}
	}
	get := func(keys ...string) *value { return cmp.Or(choice.get(keys...), given.get(keys...)) }
	resources := c.job.at("resources")
	resources.set("cpus", get("cpus").text())
	for _, key := range []string{"memory", "disk_size"} {
		size := strings.TrimSuffix(get(key).text(), "+")
		if _, err := strconv.ParseFloat(size, 64); err == nil {
			size += "GB"
		}
		resources.set(key, size)
	}
	resources.set("use_spot", get("use_spot").isTrue())
	resources.set("runtime_version", get("accelerator_args", "runtime_version").text())
	if isVM := get("accelerator_args", "tpu_vm"); !isVM.isTrue() {
		isVM.drop("every TPU is a TPU VM")
	}
	get("ports").drop("sortie opens no port to the outside; see `services`")
	cmp.Or(get("job_recovery"), get("spot_recovery")).drop("add `resume: true` if the script loads its own checkpoint")

	gpus = c.readSkyAccelerators(resources, get("accelerators"))

	place := append(strings.Split(get("infra").text(), "/"), "", "")
	cloud := strings.ToLower(cmp.Or(get("cloud").text(), place[0]))
	switch image, inDocker := strings.CutPrefix(get("image_id").text(), "docker:"); {
	case inDocker:
		c.job.set("image", image)
	case cloud == "gcp":
		resources.set("boot_image", image)
	default:
		get("image_id").drop("only a docker: image or one of Google's can be used")
	}
	if cloud != "gcp" && cloud != "" {
		c.slurmTarget()
		cmp.Or(get("cloud"), get("infra")).drop("sortie runs on Slurm, on SSH hosts and on Google Cloud")
		get("region").drop("it is another cloud's")
		get("instance_type").drop("it is another cloud's; set cpus, memory and accelerators")
		return gpus
	}
	resources.set("instance_type", get("instance_type").text())
	zone := cmp.Or(get("zone").text(), strings.Trim(place[2], "*"))
	if region := cmp.Or(get("region").text(), strings.Trim(place[1], "*")); zone == "" && region != "" {
		c.note("for ZONE, name one in %s", region)
	}
	c.googleTarget("", "", cmp.Or(zone, "ZONE"))
	return gpus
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
		choices[0], count = model, ""
	}
	resources.set("accelerators", choices[0])
	return cmp.Or(strings.Trim(count, " +"), "1")
}

var skyVariable = text.Pattern(`\bSKY(PILOT)?_[A-Z_]+`)

// skyScript gives a script those of SkyPilot's variables that it mentions.
func (c *conversion) skyScript(from *value, gpus string) string {
	own := map[string]string{
		"NODE_RANK": "$SORTIE_NODE_RANK", "NODE_IPS": "$SORTIE_NODE_IPS", "NUM_NODES": "$SORTIE_NUM_NODES",
		"TASK_ID": "$SORTIE_RUN_ID", "JOB_ID": "$SORTIE_RUN_ID", "NUM_GPUS_PER_NODE": gpus,
	}
	body := strings.Join(from.literals(), "\n")
	var lines []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(skyVariable().FindAllString(body, -1)))) {
		_, short, _ := strings.Cut(name, "_")
		if value, ok := own[strings.TrimPrefix(short, "SETUP_")]; ok {
			lines = append(lines, "export "+name+`="`+value+`"`)
		} else if c.job.at("envs").find(name) == nil {
			c.lose(from.line, "$%s: sortie does not set it", name)
		}
	}
	if strings.Contains(body, "sky_workdir") {
		c.lose(from.line, "~/sky_workdir: the job starts in the project, wherever that lies")
	}
	return script(append(lines, lenient(body))...)
}
