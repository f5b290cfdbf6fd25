package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sortie/sortie/internal/lib/text"
)

var (
	// idleSrunOption matches the options that change nothing about which processes run.
	idleSrunOption = text.Pattern(`^(-[ulK]|--(unbuffered|label|kill-on-bad-exit|cpu[-_]bind=|wait=|export=ALL$|cpus-per-task=).*)$`)
	// repeatable commands may run in every process instead of once.
	repeatable  = append(strings.Fields("module ml source . conda mamba scontrol head tail expr"), harmless...)
	variesByRun = text.Pattern("(\\$\\(|`)\\s*(hostname|date)|\\$\\{?RANDOM")
)

// readTasks lets sortie start the tasks of a script's one srun. A script that
// uses its allocation in any other way keeps it, and runs once as under sbatch.
func (b *batch) readTasks(s *body, size shape) {
	var sruns []*call
	for i := range s.calls {
		if s.calls[i].name() == "srun" {
			sruns = append(sruns, &s.calls[i])
		}
	}
	isMPI := usesMPI().MatchString(s.source)
	switch {
	case size.tasks() == 1, size.nodes == 1 && sruns == nil && !isMPI:
		b.runAsOneTask(s, size)
	case len(sruns) == 1 && !isMPI && !size.uneven && s.mayReplace(sruns[0]):
		b.runEachTask(sruns[0], size)
	default:
		b.keepAllocation(size)
		return
	}
	for _, srun := range sruns {
		at, ok := s.programOf(srun)
		if !ok {
			b.note("srun stays in the script for its options, so the job runs only on Slurm")
			continue
		}
		s.cut(srun.args[0].Pos(), srun.args[at].Pos())
		srun.args = srun.args[at:]
	}
}

// runAsOneTask gives a script the counts that it reads, since sortie asks for one task with all the CPUs.
func (b *batch) runAsOneTask(s *body, size shape) {
	if strings.Contains(s.source, "SLURM_NTASKS") {
		b.exports = append(b.exports, fmt.Sprint("SLURM_NTASKS=", size.tasks()))
	}
	if strings.Contains(s.source, "SLURM_CPUS_PER_TASK") {
		b.exports = append(b.exports, fmt.Sprint("SLURM_CPUS_PER_TASK=", max(1, size.cpusPerTask)))
	}
}

// runEachTask has sortie start a process for each of srun's tasks, with the variables that srun would set.
func (b *batch) runEachTask(srun *call, size shape) {
	b.job.set("num_nodes", aboveOne(size.nodes))
	b.job.set("procs_per_node", aboveOne(size.tasksPerNode))
	b.exports = append(b.exports,
		"SLURM_PROCID=$SORTIE_INDEX",
		"SLURM_NTASKS=$SORTIE_COUNT",
		"SLURM_NODEID=$SORTIE_NODE_RANK",
		fmt.Sprintf("SLURM_LOCALID=$((SORTIE_INDEX %% %d))", size.tasksPerNode),
		fmt.Sprint("SLURM_NTASKS_PER_NODE=", size.tasksPerNode),
		fmt.Sprint("SLURM_CPUS_PER_TASK=", max(1, size.cpusPerTask)))
	b.lose(srun.line(), "srun: sortie starts the %d processes, without MPI, and each runs all of `run`", size.tasks())
}

// keepAllocation has the target ask for the nodes and tasks that the script did.
func (b *batch) keepAllocation(size shape) {
	b.passOn("nodes", "ntasks", "ntasks-per-node")
	b.flag("--sbatch-option", fmt.Sprint("--cpus-per-task=", cmp.Or(size.cpusPerTask, 1)))
	b.note("the script starts its own tasks, so it needs this target, whose options give it the same allocation as before")
}

// programOf returns the index of the first word after srun's options. It fails if an option matters.
func (s *body) programOf(srun *call) (at int, ok bool) {
	for at = 1; at < len(srun.args); at++ {
		word := s.sourceOf(srun.args[at])
		if !idleSrunOption().MatchString(word) {
			return at, !strings.HasPrefix(word, "-")
		}
	}
	return 0, false
}

// mayReplace reports whether every process can run the whole script without its srun.
// A script that picks a port, say, must run once.
func (s *body) mayReplace(srun *call) bool {
	if _, ok := s.programOf(srun); !ok || srun.statement == nil {
		return false
	}
	for i := range s.calls {
		c := &s.calls[i]
		if c != srun && !slices.Contains(repeatable, c.name()) {
			return false
		}
		if c.statement != nil && slices.ContainsFunc(c.statement.Redirs, writesFile) {
			return false
		}
	}
	for line := range strings.SplitSeq(s.source, "\n") {
		if variesByRun().MatchString(line) && !strings.HasPrefix(strings.TrimSpace(line), "echo ") {
			return false
		}
	}
	return true
}

func writesFile(r *syntax.Redirect) bool {
	writes := []syntax.RedirOperator{syntax.RdrOut, syntax.AppOut, syntax.RdrAll, syntax.AppAll}
	return slices.Contains(writes, r.Op) && r.Word.Lit() != "/dev/null"
}
