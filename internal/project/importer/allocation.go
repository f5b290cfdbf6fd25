package importer

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/units"
)

// A shape is how many tasks a job has, and on how many nodes.
type shape struct {
	nodes, tasksPerNode, cpusPerTask int
	// uneven is set if some nodes have fewer tasks.
	uneven bool
	// isOpen is set if only Slurm can tell the numbers, as for a range of nodes.
	isOpen bool
}

func (s shape) tasks() int { return s.nodes * s.tasksPerNode }

func (b *batch) readShape() shape {
	count := func(name string) int { return b.options.get(name).count(0) }
	fewest, most, isRange := strings.Cut(b.options.get("nodes").text(), "-")
	givenNodes, err := strconv.ParseUint(cmp.Or(fewest, "0"), 10, 24)
	listsNodes := fewest == "" && strings.ContainsAny(b.options.get("nodelist").text(), ",[")
	countsOtherwise := b.options.has("ntasks-per-gpu", "ntasks-per-socket", "gpus-per-socket", "tres-per-task")

	tasks := count("ntasks")
	each := count("ntasks-per-node")
	nodes := max(1, cmp.Or(int(givenNodes), divideUp(tasks, cmp.Or(each, tasks, 1))))
	return shape{
		nodes:        nodes,
		tasksPerNode: cmp.Or(divideUp(tasks, nodes), each, 1),
		cpusPerTask:  count("cpus-per-task"),
		uneven:       tasks%nodes != 0,
		isOpen:       err != nil || isRange && most != fewest || listsNodes || countsOtherwise,
	}
}

// keepAllocation asks Slurm for what the script did in the script's own words. Nothing else gives its srun
// the same tasks, the same binding and the same variables.
func (b *batch) keepAllocation(size shape) {
	b.passOn(taskOptions...)
	b.readMemory("mem", 1)
	asksForGPUsOtherwise := b.options.has("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task", "tres-per-task")
	if asksForGPUsOtherwise || strings.Contains(b.options.get("gres").text(), ",") {
		b.passOn("gres")
	} else {
		b.setGPUs(b.readGPUs(size))
	}

	const note = "the script runs once, on the first node of the allocation that it had before, so the job needs Slurm"
	if b.portable {
		b.note(note + "; sortie can take the place only of one plain srun, in a script that every task may run")
	} else {
		b.note(note + "; for other targets, try `sortie import --portable`")
	}
}

func divideUp(a, b int) int { return (a + b - 1) / b }

// readResources turns what Slurm counts by the job, the task, the CPU or the GPU into each node's share.
func (b *batch) readResources(s shape) {
	gpus := b.readGPUs(s)
	b.setGPUs(gpus)
	cpusPerGPU := b.options.get("cpus-per-gpu").count(0)
	cpus := cmp.Or(gpus.count*cpusPerGPU, s.tasksPerNode*s.cpusPerTask, aboveOne(s.tasksPerNode))
	b.job.at("resources").set("cpus", cpus)
	b.readMemory("mem", 1)
	b.readMemory("mem-per-cpu", max(1, cpus))
	b.readMemory("mem-per-gpu", max(1, gpus.count))
}

func (b *batch) setGPUs(gpus nodeGPUs) {
	if gpus.count > 0 {
		b.job.at("resources").set("accelerators", strings.TrimPrefix(fmt.Sprint(gpus.model, ":", gpus.count), ":"))
	}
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
	var others []string
	for item := range strings.FieldsFuncSeq(gres.text(), func(r rune) bool { return r == ',' }) {
		request, isGPU := strings.CutPrefix(strings.TrimPrefix(item, "gres/")+":", "gpu:")
		if !isGPU {
			others = append(others, item)
			continue
		}
		gpus.add(gres, strings.TrimSuffix(request, ":"), perNode)
	}
	if others != nil {
		b.addSbatchOption("--gres=" + strings.Join(others, ","))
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
