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

const cloudTPU = "cloud_tpu"

// A namedMachine is what one of AI Platform's own names for a machine stands for.
type namedMachine struct {
	machine, gpu string
	gpus         int
}

var namedMachines = map[string]namedMachine{
	"standard":             {machine: "n1-standard-4"},
	"large_model":          {machine: "n1-highmem-8"},
	"complex_model_s":      {machine: "n1-highcpu-8"},
	"complex_model_m":      {machine: "n1-highcpu-16"},
	"complex_model_l":      {machine: "n1-highcpu-32"},
	"standard_gpu":         {machine: "n1-standard-8", gpu: "K80", gpus: 1},
	"complex_model_m_gpu":  {machine: "n1-standard-16", gpu: "K80", gpus: 4},
	"complex_model_l_gpu":  {machine: "n1-standard-32", gpu: "K80", gpus: 8},
	"standard_p100":        {machine: "n1-standard-8", gpu: "P100", gpus: 1},
	"complex_model_m_p100": {machine: "n1-standard-16", gpu: "P100", gpus: 4},
	"standard_v100":        {machine: "n1-standard-8", gpu: "V100", gpus: 1},
	"large_model_v100":     {machine: "n1-highmem-8", gpu: "V100", gpus: 1},
	"complex_model_m_v100": {machine: "n1-standard-16", gpu: "V100", gpus: 4},
	"complex_model_l_v100": {machine: "n1-standard-32", gpu: "V100", gpus: 8},
}

// The kinds of replica.
const (
	master = iota
	worker
	parameterServer
	evaluator
	numReplicaKinds
)

// replicaNames gives, for each kind, the start of its keys in a config and its name in TF_CONFIG.
var replicaNames = [numReplicaKinds]struct{ key, role string }{
	master:          {key: "master", role: "master"},
	worker:          {key: "worker", role: "worker"},
	parameterServer: {key: "parameterServer", role: "ps"},
	evaluator:       {key: "evaluator", role: "evaluator"},
}

// A pool is the replicas of one kind.
type pool struct {
	machine string
	count   int
}

// tiers gives each scale tier's pools.
var tiers = map[string][numReplicaKinds]pool{
	"BASIC":     {master: {machine: "standard", count: 1}},
	"CUSTOM":    {master: {machine: "standard", count: 1}},
	"BASIC_GPU": {master: {machine: "standard_gpu", count: 1}},
	"BASIC_TPU": {
		master: {machine: "standard", count: 1},
		worker: {machine: cloudTPU, count: 1},
	},
	"STANDARD_1": {
		master:          {machine: "complex_model_s", count: 1},
		worker:          {machine: "complex_model_s", count: 4},
		parameterServer: {machine: "standard", count: 3},
	},
	"PREMIUM_1": {
		master:          {machine: "complex_model_m", count: 1},
		worker:          {machine: "complex_model_m", count: 19},
		parameterServer: {machine: "large_model", count: 11},
	},
}

func isAIPlatformConfig(root *value) bool {
	return root.has("trainingInput", "training_input", "scaleTier", "hyperparameterMetricTag", "customCommands", "cloudml", "gcloud") ||
		root.get("hyperparameters").has("maxTrials", "hyperparameterMetricTag")
}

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
	hasTPU := c.readReplicas(in, tuning != nil)

	project := root.get("gcloud", "project").text()
	region := cmp.Or(in.get("region"), root.get("gcloud", "region"))
	regionName := region.text()
	if hasTPU {
		region.drop("TPUs need a gce target; name a zone of this region")
		c.gceTarget(project, "")
	} else {
		c.vertexTarget(project, regionName)
	}
	c.flag("--service-account", in.get("serviceAccount").text())
}

// readReplicas makes a role of each pool. A master that is alone needs none, and is the job itself.
func (c *conversion) readReplicas(in *value, isTuned bool) (hasTPU bool) {
	pools := readPools(in)
	tpu := ""
	if pools[worker].machine == cloudTPU {
		tpu = readTPU(in)
		pools[worker].count = 0
	}
	alone := pools[worker].count+pools[parameterServer].count+pools[evaluator].count == 0
	if !alone {
		steps, _ := c.job.find("setup").([]string)
		c.keepNodesApart(steps, "")
	}

	masterConfig := in.get("masterConfig")
	command := c.replicaCommand(in, masterConfig, isTuned)
	c.setRun(command)
	c.job.set("image", masterConfig.get("imageUri").text())
	for kind, names := range replicaNames {
		if pools[kind].count == 0 {
			continue
		}
		role := &c.job
		if !alone {
			role = c.job.at("roles").at(names.role)
		}
		config := in.get(names.key + "Config")
		if kind == master {
			role.set("task_type", masterTaskType(in))
			role.set("primary", !alone)
		} else {
			role.set("num_nodes", pools[kind].count)
			if image := config.get("imageUri").text(); image != c.job.find("image") {
				role.set("image", image)
			}
			if command != "" && config.has("containerCommand", "containerArgs") {
				role.set("run", c.replicaCommand(in, config, isTuned))
			}
		}
		if kind == master && tpu != "" {
			role.at("resources").set("accelerators", tpu)
			continue
		}
		from := cmp.Or(in.get(names.key+"Type"), in.get("scaleTier"))
		c.setMachine(role.at("resources"), from, pools[kind].machine, config)
	}
	return tpu != ""
}

// readPools returns the pools of the config's tier, with the config's own machines and counts in their place.
func readPools(in *value) [numReplicaKinds]pool {
	tier := in.get("scaleTier")
	pools, known := tiers[strings.ToUpper(cmp.Or(tier.text(), "BASIC"))]
	if !known {
		tier.drop("there is no such tier")
	}
	for kind, names := range replicaNames {
		p := &pools[kind]
		p.machine = strings.ToLower(cmp.Or(in.get(names.key+"Type").text(), p.machine))
		p.count = in.get(names.key + "Count").count(p.count)
	}
	pools[master].count = 1
	return pools
}

// readTPU returns the accelerator of a config whose workers are a TPU.
func readTPU(in *value) string {
	accelerator := in.get("workerConfig", "acceleratorConfig")
	generation := strings.ToLower(accelerator.get("type").text())
	generation = strings.TrimSuffix(strings.TrimPrefix(generation, "tpu_"), "_pod")
	cores := accelerator.get("count").count(8)
	from := cmp.Or(in.get("workerType"), in.get("scaleTier"))
	from.drop("a TPU is now a machine of its own, so the master runs on it and finds it as \"local\"")
	return fmt.Sprintf("tpu-%s-%d", cmp.Or(generation, "v2"), cores)
}

func masterTaskType(in *value) string {
	if in.get("useChiefInTfConfig").isTrue() {
		return "chief"
	}
	return "master"
}

// setMachine sets a pool's resources. from is where the source names the machine.
func (c *conversion) setMachine(resources *mapping, from *value, machine string, config *value) {
	named, isNamed := namedMachines[machine]
	switch {
	case isNamed:
		setSize(resources, named.machine)
		setGoogleGPUs(resources, from, named.gpu, named.gpus)
	case strings.Contains(machine, "-"):
		setSize(resources, machine)
		resources.set("instance_type", machine)
	case machine != "":
		from.drop("there is no such machine")
	}
	model := config.get("acceleratorConfig", "type")
	setGoogleGPUs(resources, model, model.text(), config.get("acceleratorConfig", "count").count(1))
	resources.set("disk_size", config.get("diskConfig", "bootDiskSizeGb").text())
}

// replicaCommand returns a line for the shell, or nothing if only the image or gcloud's flags named the program.
func (c *conversion) replicaCommand(in, config *value, isTuned bool) string {
	own := cmp.Or(config.get("containerCommand"), in.get("masterConfig", "containerCommand"))
	program := text.Quote(own.literals()...)
	module := in.get("pythonModule").text()
	if program == "" && module != "" {
		program = text.Quote("python3", "-m", module)
	}
	program = cmp.Or(c.command, program)

	words := c.readArguments(cmp.Or(config.get("containerArgs"), in.get("args")).items())
	words = c.withJobDir(words, in.get("jobDir"))
	if program == "" {
		if words != nil {
			const why = "there is no command to add them to; `sortie import FILE -- COMMAND` keeps them"
			c.lose(noLine, "the arguments %s: %s", strings.Join(words, " "), why)
		}
		return ""
	}
	if isTuned {
		words = append(words, `"$@"`)
	}
	return script(program + " " + strings.Join(words, " "))
}

// readArguments quotes a program's arguments for the shell, and points --job-dir at the run's output.
func (c *conversion) readArguments(args []*value) (words []string) {
	for i := 0; i < len(args); i++ {
		word := args[i].literal()
		name, _, joined := strings.Cut(word, "=")
		if name == "--job-dir" || name == "--job_dir" {
			words = append(words, name+` "$SORTIE_OUTPUT"`)
			if !joined && i+1 < len(args) {
				i++
			}
			args[i].drop("results go to $SORTIE_OUTPUT, which `sortie collect` brings home")
			continue
		}
		if variable().MatchString(word) {
			c.note("%s reaches the program as it is, unexpanded; if that is not meant, %s", text.Quote(word), expandFirst)
		}
		words = append(words, text.Quote(word))
	}
	return words
}

// withJobDir adds the --job-dir that the service passed to the program for a config with a jobDir.
func (c *conversion) withJobDir(words []string, jobDir *value) []string {
	const argument = `--job-dir "$SORTIE_OUTPUT"`
	jobDir.drop("--job-dir is now $SORTIE_OUTPUT, which `sortie collect` brings home")
	if slices.Contains(words, argument) {
		return words
	}
	if jobDir == nil {
		c.note("if gcloud was given a --job-dir, add %s to `run`", argument)
		return words
	}
	return append(words, argument)
}
