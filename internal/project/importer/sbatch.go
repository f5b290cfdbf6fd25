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
	for _, item := range strings.Split(options.get("export").text(), ",") {
		if name, value, ok := strings.Cut(item, "="); ok {
			c.setEnv(name, value)
		} else if item != "" && !slices.Contains([]string{"NONE", "NIL"}, strings.ToUpper(item)) {
			options.get("export").drop("your shell's variables do not reach the job; name them in `envs`")
		}
	}
	b.readArray()
	b.readBody(c.commandOr(cmp.Or(options.get("wrap").literal(), body)))
	return options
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

// readTime reads M, M:S, H:M:S, D-H, D-H:M and D-H:M:S.
func (b *batch) readTime() {
	total := 0
	if m := slurmTime().FindStringSubmatch(b.options.get("time").text()); m != nil {
		sizes := []int{86400, 3600, 60, 1}
		if m[1] == "" && m[4] == "" {
			sizes = []int{0, 60, 1, 0}
		}
		for i, size := range sizes {
			total += atoi(m[i+1]) * size
		}
	}
	if b.job.at("resources").set("time", seconds(total)); total == 0 { // no limit, which only Slurm can ask for
		b.passOn("time")
	}
}

// A shape is how many tasks a job has, and on how many nodes.
type shape struct {
	nodes, tasksPerNode, cpusPerTask int
	// uneven is set if some nodes have fewer tasks.
	uneven bool
}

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
	tasks, each := count("ntasks"), count("ntasks-per-node")
	nodes := max(1, cmp.Or(count("nodes"), divideUp(tasks, cmp.Or(each, tasks, 1))))
	return shape{nodes, cmp.Or(divideUp(tasks, nodes), each, 1), count("cpus-per-task"), tasks%nodes != 0}
}

func divideUp(a, b int) int { return (a + b - 1) / b }

// readResources turns what Slurm counts by the job, the task, the CPU or the GPU into each node's share.
func (b *batch) readResources(s shape) {
	model, gpus := "", 0
	read := func(option *value, request string, perNode func(int) int) {
		name, number, _ := strings.Cut(strings.ReplaceAll(request, "=", ":"), ":")
		if _, err := strconv.Atoi(name); err == nil && number == "" {
			name, number = "", name
		}
		if n, err := strconv.ParseUint(cmp.Or(number, "1"), 10, 16); err != nil {
			option.drop("this is not a request for GPUs that sortie can read")
		} else if gpus > 0 && (name != model || perNode(int(n)) != gpus) {
			option.drop("a role has one kind and number of GPUs, so only the first request is kept")
		} else {
			model, gpus = name, perNode(int(n))
		}
	}
	same := func(n int) int { return n }
	gres := b.options.get("gres")
	for item := range strings.FieldsFuncSeq(gres.text(), func(r rune) bool { return r == ',' }) {
		if request, ok := strings.CutPrefix(strings.TrimPrefix(item, "gres/")+":", "gpu:"); ok {
			read(gres, strings.TrimSuffix(request, ":"), same)
		} else {
			b.passOn("gres")
			break
		}
	}
	for i, perNode := range []func(int) int{same, func(n int) int { return divideUp(n, s.nodes) }, func(n int) int { return n * s.tasksPerNode }} {
		if option := b.options.get([]string{"gpus-per-node", "gpus", "gpus-per-task"}[i]); option != nil {
			read(option, option.text(), perNode)
		}
	}
	if s.tasksPerNode > 1 {
		b.options.get("gpus-per-task").drop("each process sees all of its node's GPUs")
	}

	resources := b.job.at("resources")
	if gpus > 0 {
		resources.set("accelerators", strings.TrimPrefix(fmt.Sprint(model, ":", gpus), ":"))
	}
	cpus := cmp.Or(gpus*b.options.get("cpus-per-gpu").count(0), s.tasksPerNode*s.cpusPerTask, aboveOne(s.tasksPerNode))
	resources.set("cpus", cpus)
	for i, name := range []string{"mem", "mem-per-cpu", "mem-per-gpu"} {
		size := b.options.get(name).text()
		if _, err := strconv.Atoi(size); err == nil {
			size += "M"
		}
		if bytes, err := units.ParseSize(size); err == nil {
			resources.set("memory", megabytes(int((bytes+units.MB-1)/units.MB)*[]int{1, max(1, cpus), max(1, gpus)}[i]))
		} else { // such as 0, for all of the node's
			b.passOn(name)
		}
	}
}

var arrayPart = text.Pattern(`^(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?$`)

// readArray makes a sweep with a trial for each index.
func (b *batch) readArray() {
	array := b.options.get("array")
	if array == nil {
		return
	}
	given, parallel, _ := strings.Cut(array.text(), "%")
	var indexes []int
	for part := range strings.SplitSeq(strings.Trim(given, "[]"), ",") {
		m := arrayPart().FindStringSubmatch(part)
		if m == nil || m[2] != "" && atoi(m[2]) < atoi(m[1]) {
			array.drop("this is not a list of indexes")
			return
		}
		for i := atoi(m[1]); i <= atoi(cmp.Or(m[2], m[1])); i += atoi(cmp.Or(m[3], "1")) {
			if indexes = append(indexes, i); len(indexes) > 10_000 {
				array.drop("a sweep has at most 10,000 trials")
				return
			}
		}
	}
	indexes = slices.Compact(slices.Sorted(slices.Values(indexes)))
	first, last := strconv.Itoa(indexes[0]), strconv.Itoa(indexes[len(indexes)-1])
	b.job.at("sweep").set("parallel", parallel)
	if params := b.job.at("sweep").at("params"); len(indexes) > 2 && atoi(last)-atoi(first) == len(indexes)-1 {
		params.at("task").set("min", first)
		params.at("task").set("max", last)
		params.at("task").set("type", "int")
	} else {
		params.set("task", strings.Fields(strings.Trim(fmt.Sprint(indexes), "[]")))
	}
	// On Slurm the sweep is an array too, whose own numbers would otherwise show through.
	b.exports = append(b.exports, "SLURM_ARRAY_TASK_ID=$SORTIE_PARAM_TASK",
		"SLURM_ARRAY_TASK_MIN="+first, "SLURM_ARRAY_TASK_MAX="+last, fmt.Sprint("SLURM_ARRAY_TASK_COUNT=", len(indexes)))
}

// atoi reads digits that a pattern has matched.
func atoi(s string) int {
	n, _ := strconv.Atoi(s)
	return n
}
