package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

type oldMachine struct {
	machine, gpu string
	gpus         int
}

const cloudTPU = "cloud_tpu"

// oldMachines gives the machine behind each of the service's own names.
var oldMachines = map[string]oldMachine{
	"standard": {"n1-standard-4", "", 0}, "large_model": {"n1-highmem-8", "", 0},
	"complex_model_s": {"n1-highcpu-8", "", 0}, "complex_model_m": {"n1-highcpu-16", "", 0}, "complex_model_l": {"n1-highcpu-32", "", 0},
	"standard_gpu": {"n1-standard-8", "K80", 1}, "complex_model_m_gpu": {"n1-standard-16", "K80", 4}, "complex_model_l_gpu": {"n1-standard-32", "K80", 8},
	"standard_p100": {"n1-standard-8", "P100", 1}, "complex_model_m_p100": {"n1-standard-16", "P100", 4},
	"standard_v100": {"n1-standard-8", "V100", 1}, "large_model_v100": {"n1-highmem-8", "V100", 1},
	"complex_model_m_v100": {"n1-standard-16", "V100", 4}, "complex_model_l_v100": {"n1-standard-32", "V100", 8},
}

// A pool is the replicas of one kind.
type pool struct {
	machine string
	count   int
}

// tiers gives each tier's pools, in the order of replicaKinds.
var tiers = map[string][4]pool{
	"BASIC": {{"standard", 1}}, "CUSTOM": {{"standard", 1}}, "BASIC_GPU": {{"standard_gpu", 1}}, "BASIC_TPU": {{"standard", 1}, {cloudTPU, 1}},
	"STANDARD_1": {{"complex_model_s", 1}, {"complex_model_s", 4}, {"standard", 3}},
	"PREMIUM_1":  {{"complex_model_m", 1}, {"complex_model_m", 19}, {"large_model", 11}},
}

// replicaKinds pairs the start of each kind's keys with its name in TF_CONFIG.
var replicaKinds = [4][2]string{{"master", "master"}, {"worker", "worker"}, {"parameterServer", "ps"}, {"evaluator", "evaluator"}}

func (c *conversion) fromAIPlatform(root *value) {
	c.kind = "an AI Platform config"
	in := cmp.Or(root.get("trainingInput"), root)
	c.job.set("name", root.get("jobId").text())
	c.job.set("framework", plan.TensorFlow)
	if limit := in.get("scheduling", "maxRunningTime").text(); limit != "" {
		if n, err := strconv.Atoi(strings.TrimSuffix(limit, "s")); err == nil {
			limit = seconds(n)
		}
		c.job.at("resources").set("time", limit)
	}
	var steps []string
	for _, command := range root.get("customCommands").items() {
		if command.isList {
			steps = append(steps, text.Quote(command.literals()...))
		} else {
			steps = append(steps, command.literal())
		}
	}
	c.job.set("setup", steps)
	in.get("runtimeVersion").drop("no packages come preinstalled; name yours in `environment: {requirements: requirements.txt}`")
	in.get("pythonVersion").drop("name one in `environment: {python: ...}` if the target's will not do")
	in.get("packageUris").drop("the project's folder is sent instead")
	root.get("cloudml", "storage").drop("sortie makes a bucket; --bucket on the target names another")

	tuning := in.get("hyperparameters")
	if tuning == nil && in.has("params") { // cloudml's first versions kept this part in a file of its own
		tuning = in
	}
	c.readTuning(tuning)
	zone := ""
	if hasTPU := c.readReplicas(in, tuning != nil); hasTPU {
		zone = "ZONE"
	}
	region := cmp.Or(in.get("region"), root.get("gcloud", "region"))
	if zone != "" {
		region.drop("TPUs need a gce target; name a zone of this region")
	}
	c.googleTarget(root.get("gcloud", "project").text(), region.text(), zone)
	c.flag("--service-account", in.get("serviceAccount").text())
}

func (c *conversion) readReplicas(in *value, isTuned bool) (hasTPU bool) {
	tier := in.get("scaleTier")
	pools, known := tiers[strings.ToUpper(cmp.Or(tier.text(), "BASIC"))]
	if !known {
		tier.drop("there is no such tier")
	}
	for i, kind := range replicaKinds {
		pools[i].machine = strings.ToLower(cmp.Or(in.get(kind[0]+"Type").text(), pools[i].machine))
		pools[i].count = in.get(kind[0] + "Count").count(pools[i].count)
	}
	pools[0].count = 1
	tpu := ""
	if pools[1].machine == cloudTPU {
		accelerator := in.get("workerConfig", "acceleratorConfig")
		generation := strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(accelerator.get("type").text()), "tpu_"), "_pod")
		tpu, pools[1].count = fmt.Sprintf("tpu-%s-%d", cmp.Or(generation, "v2"), accelerator.get("count").count(8)), 0
		cmp.Or(in.get("workerType"), tier).drop("a TPU is now a machine of its own, so the master runs on it and finds it as \"local\"")
	}
	alone := pools[1].count+pools[2].count+pools[3].count == 0
	if steps, _ := c.job.find("setup").([]string); !alone {
		c.keepNodesApart(steps, "")
	}

	master := in.get("masterConfig")
	command := c.replicaCommand(in, master, isTuned)
	c.setRun(command)
	c.job.set("image", master.get("imageUri").text())
	for i, kind := range replicaKinds {
		if pools[i].count == 0 {
			continue
		}
		role, config := &c.job, in.get(kind[0]+"Config")
		if !alone {
			role = c.job.at("roles").at(kind[1])
		}
		if i == 0 {
			if role.set("task_type", "master"); in.get("useChiefInTfConfig").isTrue() {
				role.set("task_type", "chief")
			}
			role.set("primary", !alone)
		} else {
			role.put("num_nodes", strconv.Itoa(pools[i].count))
			if image := config.get("imageUri").text(); image != c.job.find("image") {
				role.set("image", image)
			}
			if command != "" && config.has("containerCommand", "containerArgs") {
				role.set("run", c.replicaCommand(in, config, isTuned))
			}
		}
		if i == 0 && tpu != "" {
			role.at("resources").set("accelerators", tpu)
		} else {
			c.setMachine(role.at("resources"), cmp.Or(in.get(kind[0]+"Type"), tier), pools[i].machine, config)
		}
	}
	return tpu != ""
}

func (c *conversion) setMachine(resources *mapping, from *value, machine string, config *value) {
	if old, ok := oldMachines[machine]; ok {
		setSize(resources, old.machine)
		c.setGoogleGPUs(resources, from, old.gpu, old.gpus)
	} else if strings.Contains(machine, "-") {
		setSize(resources, machine)
		resources.set("instance_type", machine)
	} else if machine != "" {
		from.drop("there is no such machine")
	}
	model := config.get("acceleratorConfig", "type")
	c.setGoogleGPUs(resources, model, model.text(), config.get("acceleratorConfig", "count").count(1))
	resources.set("disk_size", config.get("diskConfig", "bootDiskSizeGb").text())
}

// replicaCommand returns a line for the shell, or nothing if only the image or gcloud's flags named the program.
func (c *conversion) replicaCommand(in, config *value, isTuned bool) string {
	const output = `--job-dir "$SORTIE_OUTPUT"`
	own := cmp.Or(config.get("containerCommand"), in.get("masterConfig", "containerCommand"))
	program := text.Quote(own.literals()...)
	if module := in.get("pythonModule").text(); program == "" && module != "" {
		program = text.Quote("python3", "-m", module)
	}
	var words []string
	args := cmp.Or(config.get("containerArgs"), in.get("args")).items()
	for i := 0; i < len(args); i++ {
		word := args[i].literal()
		switch name, _, joined := strings.Cut(word, "="); {
		case name == "--job-dir" || name == "--job_dir":
			if words = append(words, name+` "$SORTIE_OUTPUT"`); !joined && i+1 < len(args) {
				i++
			}
			args[i].drop("results go to $SORTIE_OUTPUT, which `sortie collect` brings home")
			continue
		case variable().MatchString(word):
			c.note("%s reaches the program as it is, unexpanded; if that is not meant, %s", text.Quote(word), expandFirst)
		}
		words = append(words, text.Quote(word))
	}
	jobDir := in.get("jobDir")
	jobDir.drop("--job-dir is now $SORTIE_OUTPUT, which `sortie collect` brings home")
	switch {
	case slices.Contains(words, output):
	case jobDir != nil:
		words = append(words, output)
	default:
		c.note("if gcloud was given a --job-dir, add %s to `run`", output)
	}
	if program = cmp.Or(c.command, program); program == "" {
		if words != nil {
			c.lose(0, "the arguments %s: there is no command to add them to; `sortie import FILE -- COMMAND` keeps them", strings.Join(words, " "))
		}
		return ""
	}
	if isTuned {
		words = append(words, `"$@"`)
	}
	return script(program + " " + strings.Join(words, " "))
}
