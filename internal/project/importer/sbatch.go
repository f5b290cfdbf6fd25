package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
)

// A batch is an sbatch script that is being converted.
type batch struct {
	*conversion
	options *value
	// exports are the variables that the script must set for itself, since they differ between processes.
	exports []string
}

func (c *conversion) fromSbatch(source string) *value {
	c.kind = "an sbatch script"
	c.slurmTarget()
	options, body := c.readDirectives(source)
	b := &batch{conversion: c, options: options}
	if name := options.get("job-name"); variable().MatchString(name.literal()) {
		name.drop("it has an unexpanded variable")
	} else {
		c.job.set("name", name.text())
	}
	c.flag("--account", options.get("account").text())
	c.flag("--qos", options.get("qos").text())
	b.readTime()
	if partition := options.get("partition").text(); strings.Contains(partition, ",") { // a role has one
		b.passOn("partition")
	} else {
		c.job.at("resources").set("partition", partition)
	}
	b.passOn(siteOptions...)
	options.dropAll("sortie keeps the output; see `sortie logs`", "output", "error", "open-mode")
	options.dropAll("the job starts in a copy of the project", "chdir", "workdir")
	options.dropAll("add `resume`, with a `signal` if the script catches one", "requeue", "signal")
	options.dropAll("run `sortie wait` on the earlier run first", "dependency")
	options.get("no-requeue").skip()
	b.readExport()
	b.readArray()
	b.readBody(c.commandOr(cmp.Or(options.get("wrap").literal(), body)))
	return options
}

// readExport takes the variables to which --export gives values.
func (b *batch) readExport() {
	export := b.options.get("export")
	for item := range strings.SplitSeq(export.text(), ",") {
		if name, value, ok := strings.Cut(item, "="); ok {
			b.setEnv(name, value)
		} else if item != "" && !slices.Contains([]string{"NONE", "NIL"}, strings.ToUpper(item)) {
			export.drop("your shell's variables do not reach the job; name them in `envs`")
		}
	}
}

// passOn gives options to the target, which gives them to sbatch.
func (b *batch) passOn(names ...string) {
	for _, name := range names {
		if option := b.options.get(name); option != nil {
			b.flag("--sbatch-option", strings.TrimSuffix("--"+name+"="+option.text(), "="))
		}
	}
}

var slurmTime = text.Pattern(`^(?:(\d{1,4})-)?(\d{1,7})(?::(\d{1,4}))?(?::(\d{1,4}))?$`)

// readTime takes the time limit. No limit at all is something that only Slurm can be asked for.
func (b *batch) readTime() {
	total := parseSlurmTime(b.options.get("time").text())
	b.job.at("resources").set("time", seconds(total))
	if total == 0 {
		b.passOn("time")
	}
}

// parseSlurmTime returns the seconds of M, M:S, H:M:S, D-H, D-H:M or D-H:M:S, and 0 for anything else.
func parseSlurmTime(s string) int {
	m := slurmTime().FindStringSubmatch(s)
	if m == nil {
		return 0
	}
	if m[1] == "" && m[4] == "" {
		return atoi(m[2])*minute + atoi(m[3])
	}
	return atoi(m[1])*day + atoi(m[2])*hour + atoi(m[3])*minute + atoi(m[4])
}

// A shape is how many tasks a job has, and on how many nodes.
type shape struct {
	nodes, tasksPerNode, cpusPerTask int
	// uneven is set if some nodes have fewer tasks.
	uneven bool
}

func (s shape) tasks() int { return s.nodes * s.tasksPerNode }

func (b *batch) readShape() shape {
	if nodes := b.options.get("nodes"); nodes != nil {
		if fewest, most, ok := strings.Cut(nodes.text(), "-"); ok {
			if most != fewest {
				nodes.drop("the job asks for the fewest")
			}
			nodes.scalar = fewest
		}
	}
	count := func(name string) int { return b.options.get(name).count(0) }
	tasks := count("ntasks")
	each := count("ntasks-per-node")
	nodes := max(1, cmp.Or(count("nodes"), divideUp(tasks, cmp.Or(each, tasks, 1))))
	return shape{
		nodes:        nodes,
		tasksPerNode: cmp.Or(divideUp(tasks, nodes), each, 1),
		cpusPerTask:  count("cpus-per-task"),
		uneven:       tasks%nodes != 0,
	}
}

func divideUp(a, b int) int { return (a + b - 1) / b }

// readResources turns what Slurm counts by the job, the task, the CPU or the GPU into each node's share.
func (b *batch) readResources(s shape) {
	gpus := b.readGPUs(s)
	resources := b.job.at("resources")
	if gpus.count > 0 {
		resources.set("accelerators", strings.TrimPrefix(fmt.Sprint(gpus.model, ":", gpus.count), ":"))
	}
	cpusPerGPU := b.options.get("cpus-per-gpu").count(0)
	cpus := cmp.Or(gpus.count*cpusPerGPU, s.tasksPerNode*s.cpusPerTask, aboveOne(s.tasksPerNode))
	resources.set("cpus", cpus)
	b.readMemory("mem", 1)
	b.readMemory("mem-per-cpu", max(1, cpus))
	b.readMemory("mem-per-gpu", max(1, gpus.count))
}

// readMemory sets each node's memory to so many times the size that an option gives.
func (b *batch) readMemory(option string, times int) {
	size := b.options.get(option).text()
	if isInteger(size) {
		size += "M"
	}
	bytes, err := units.ParseSize(size)
	if err != nil { // such as 0, for all of the node's
		b.passOn(option)
		return
	}
	each := int((bytes + units.MB - 1) / units.MB)
	b.job.at("resources").set("memory", megabytes(each*times))
}

// nodeGPUs are the GPUs of each node. The model may be empty.
type nodeGPUs struct {
	model string
	count int
}

// readGPUs reads the four options that can ask for GPUs.
func (b *batch) readGPUs(s shape) (gpus nodeGPUs) {
	perNode := func(n int) int { return n }
	perJob := func(n int) int { return divideUp(n, s.nodes) }
	perTask := func(n int) int { return n * s.tasksPerNode }

	gres := b.options.get("gres")
	for item := range strings.FieldsFuncSeq(gres.text(), func(r rune) bool { return r == ',' }) {
		request, isGPU := strings.CutPrefix(strings.TrimPrefix(item, "gres/")+":", "gpu:")
		if !isGPU {
			b.passOn("gres")
			break
		}
		gpus.add(gres, strings.TrimSuffix(request, ":"), perNode)
	}
	read := func(name string, share func(int) int) {
		if option := b.options.get(name); option != nil {
			gpus.add(option, option.text(), share)
		}
	}
	read("gpus-per-node", perNode)
	read("gpus", perJob)
	read("gpus-per-task", perTask)
	if s.tasksPerNode > 1 {
		b.options.get("gpus-per-task").drop("each process sees all of its node's GPUs")
	}
	return gpus
}

// add takes an option's request, such as 2, a100 or a100:2. share turns its number into one node's.
func (g *nodeGPUs) add(option *value, request string, share func(int) int) {
	model, number, _ := strings.Cut(strings.ReplaceAll(request, "=", ":"), ":")
	if number == "" && isInteger(model) {
		number = model
		model = ""
	}
	n, err := strconv.ParseUint(cmp.Or(number, "1"), 10, 16)
	if err != nil {
		option.drop("this is not a request for GPUs that sortie can read")
		return
	}
	asked := nodeGPUs{model: model, count: share(int(n))}
	if g.count > 0 && asked != *g {
		option.drop("a role has one kind and number of GPUs, so only the first request is kept")
		return
	}
	*g = asked
}

var arrayPart = text.Pattern(`^(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?$`)

// readArray makes a sweep with a trial for each index.
func (b *batch) readArray() {
	array := b.options.get("array")
	if array == nil {
		return
	}
	given, parallel, _ := strings.Cut(array.text(), "%")
	indexes, whyNot := parseIndexes(given)
	if whyNot != "" {
		array.drop(whyNot)
		return
	}
	first, last := indexes[0], indexes[len(indexes)-1]
	b.job.at("sweep").set("parallel", parallel)
	params := b.job.at("sweep").at("params")
	isRange := len(indexes) > 2 && last-first == len(indexes)-1
	if isRange {
		params.at("task").set("min", strconv.Itoa(first))
		params.at("task").set("max", strconv.Itoa(last))
		params.at("task").set("type", "int")
	} else {
		var values []string
		for _, index := range indexes {
			values = append(values, strconv.Itoa(index))
		}
		params.set("task", values)
	}
	// On Slurm the sweep is an array too, whose own numbers would otherwise show through.
	b.exports = append(b.exports,
		"SLURM_ARRAY_TASK_ID=$SORTIE_PARAM_TASK",
		fmt.Sprint("SLURM_ARRAY_TASK_MIN=", first),
		fmt.Sprint("SLURM_ARRAY_TASK_MAX=", last),
		fmt.Sprint("SLURM_ARRAY_TASK_COUNT=", len(indexes)))
}

// parseIndexes returns, in order, the indexes of a list such as 1,3-9:2, or says why it cannot.
func parseIndexes(given string) (indexes []int, whyNot string) {
	const notIndexes = "this is not a list of indexes"
	for part := range strings.SplitSeq(strings.Trim(given, "[]"), ",") {
		m := arrayPart().FindStringSubmatch(part)
		if m == nil {
			return nil, notIndexes
		}
		from := atoi(m[1])
		to := atoi(cmp.Or(m[2], m[1]))
		step := atoi(cmp.Or(m[3], "1"))
		if to < from {
			return nil, notIndexes
		}
		for i := from; i <= to; i += step {
			indexes = append(indexes, i)
			if len(indexes) > 10_000 {
				return nil, "a sweep has at most 10,000 trials"
			}
		}
	}
	return sortedSet(indexes), ""
}

func isInteger(s string) bool {
	_, err := strconv.Atoi(s)
	return err == nil
}

// atoi reads digits that a pattern has matched.
func atoi(s string) int {
	n, _ := strconv.Atoi(s)
	return n
}
