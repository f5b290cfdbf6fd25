package importer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sortie/sortie/internal/lib/text"
)

var (
	// idleSrunOption matches the options that change nothing about which processes run, or what they print.
	idleSrunOption = text.Pattern(`^(-[uK]|--(unbuffered|kill-on-bad-exit|cpu[-_]bind=|wait=|export=ALL$|cpus-per-task=).*)$`)
	// bareScript matches a file that srun finds in the current folder, and a shell does not.
	bareScript = text.Pattern(`^[^/\s]+\.(sh|bash|py|x|exe|out)$`)
	usesMPI    = text.Pattern(`(?im)^[^#\n]*(mpirun|mpiexec|mpich|mpi4py|mpi\b)`)
	// repeatable commands may run in every process instead of once.
	repeatable  = append(strings.Fields("module ml source . conda mamba scontrol head tail expr"), harmless...)
	variesByRun = text.Pattern("(\\$\\(|`)\\s*(hostname|date)|\\$\\{?RANDOM")
)

// takeTasks has sortie start the script's tasks in place of srun, and reports whether it could.
// Only for one task is that sure to do the same, so several need a portable import.
func (b *batch) takeTasks(s *body, size shape) bool {
	sruns := s.sruns()
	if size.isOpen || s.needsSrun(sruns) {
		return false
	}
	mayTakeSeveral := b.portable && !usesMPI().MatchString(s.source)
	switch {
	case size.tasks() == 1, mayTakeSeveral && size.nodes == 1 && sruns == nil:
		b.setTaskVariables(sruns, size)
	case mayTakeSeveral && len(sruns) == 1 && !size.uneven && s.mayRepeat(sruns[0]):
		b.runEachTask(sruns[0], size)
	default:
		return false
	}

	for _, srun := range sruns {
		at, _ := s.programOf(srun)
		s.cut(srun.args[0].Pos(), srun.args[at].Pos())
		srun.args = srun.args[at:]
	}
	return true
}

func (s *body) sruns() (found []*call) {
	for i := range s.calls {
		if s.calls[i].name() == "srun" {
			found = append(found, &s.calls[i])
		}
	}
	return found
}

// needsSrun reports whether a script has a use for srun other than to start a program.
func (s *body) needsSrun(sruns []*call) bool {
	hasEffect := func(srun *call) bool {
		_, ok := s.programOf(srun)
		return !ok
	}
	return strings.Contains(s.source, "SLURM_STEP") || slices.ContainsFunc(sruns, hasEffect)
}

// setTaskVariables gives one process the variables that Slurm set for the script's options,
// since sortie asks for the same resources in other words.
func (b *batch) setTaskVariables(sruns []*call, size shape) {
	if sruns != nil || b.options.has("ntasks", "ntasks-per-node") {
		b.setEnv("SLURM_NTASKS", strconv.Itoa(size.tasks()))
		b.setEnv("SLURM_NPROCS", strconv.Itoa(size.tasks()))
		// Code that finds a count of tasks goes on to read these, also where there is no Slurm.
		for _, name := range []string{"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID"} {
			b.setEnv(name, "0")
		}
	}
	b.setOptionVariables()
}

// setOptionVariables sets the variables in which sbatch repeats an option, such as SLURM_GPUS_PER_NODE.
func (b *batch) setOptionVariables() {
	for _, name := range strings.Fields("ntasks-per-node cpus-per-task cpus-per-gpu gpus gpus-per-node gpus-per-task") {
		if option := b.options.get(name); option != nil {
			b.setEnv("SLURM_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_")), option.text())
		}
	}
}

// runEachTask has sortie start a process for each of srun's tasks, with the variables that srun would set.
func (b *batch) runEachTask(srun *call, size shape) {
	b.job.set("num_nodes", aboveOne(size.nodes))
	b.job.set("procs_per_node", aboveOne(size.tasksPerNode))
	b.exports = append(b.exports,
		"SLURM_PROCID=$SORTIE_INDEX",
		"SLURM_NTASKS=$SORTIE_COUNT",
		"SLURM_NPROCS=$SORTIE_COUNT",
		"SLURM_NODEID=$SORTIE_NODE_RANK",
		"SLURM_NNODES=$SORTIE_NUM_NODES",
		fmt.Sprintf("SLURM_LOCALID=$((SORTIE_INDEX %% %d))", size.tasksPerNode),
		fmt.Sprint("SLURM_NTASKS_PER_NODE=", size.tasksPerNode),
		fmt.Sprint("SLURM_CPUS_PER_TASK=", max(1, size.cpusPerTask)))
	b.lose(srun.line(), "srun: sortie starts the %d processes, without MPI, and each runs all of `run`", size.tasks())
}

// programOf returns the index of the first word after srun's options. It fails if an option matters or may be
// hidden in a variable, or if a shell would not find the program.
func (s *body) programOf(srun *call) (at int, ok bool) {
	at = 1
	for at < len(srun.args) && idleSrunOption().MatchString(s.sourceOf(srun.args[at])) {
		at++
	}
	program := strings.TrimSpace(s.words(srun.args)[at])
	return at, program != "" && program[0] != '-' && !bareScript().MatchString(program)
}

// mayRepeat reports whether every process can run the whole script without its srun.
// A script that picks a port, say, must run once.
func (s *body) mayRepeat(srun *call) bool {
	if srun.statement == nil {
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
