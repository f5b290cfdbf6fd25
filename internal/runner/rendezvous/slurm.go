package rendezvous

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
)

// Much training code takes its rank from Slurm's variables if it finds them. Those that a node inherits describe
// the batch script, or the step that started sortie's runners, and not the job's processes. So a process either
// gets them as srun would set them for it, or does not get them at all.

// TaskVariables are those that tell a task of a Slurm step from its siblings, or count them.
var TaskVariables = []string{
	"SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS",
	"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NTASKS_PER_NODE",
	"SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE",
}

// Inherit returns the node's own variables, less those of Slurm's that would give its processes wrong ranks.
func (v View) Inherit(own shell.Environ) shell.Environ {
	if v.keepsBatchVariables() || v.hasRanks() {
		return own
	}
	return own.Without(TaskVariables...)
}

// slurmVariables returns what replaces the inherited ones for the node's local-th process.
func (v View) slurmVariables(local int) shell.Environ {
	isInSlurm := v.Slurm["SLURM_JOB_ID"] != ""
	switch {
	case !isInSlurm || v.keepsBatchVariables():
		return nil
	case v.hasRanks():
		return v.asTask(local)
	case v.Node.Role.Launch == plan.LaunchOwn:
		return v.asTask(local).Only("SLURM_NODEID", "SLURM_NNODES")
	}
	return nil
}

// hasRanks reports whether the processes that sortie starts for the role are the ranks of one program.
func (v View) hasRanks() bool {
	role := v.Node.Role
	switch {
	case role.Launch == plan.LaunchOwn, role.Framework == plan.NoFramework, role.Framework == plan.Ray:
		return false
	case role.Framework == "":
		return len(v.Plan.Roles) == 1
	}
	return true
}

// keepsBatchVariables reports whether the run is one process that stands where a batch script would.
// It may call srun, which reads the same variables.
func (v View) keepsBatchVariables() bool {
	role := v.Node.Role
	if len(v.Plan.Nodes()) > 1 || v.Node.Procs() > 1 || role.Framework == plan.Lightning {
		return false
	}
	for _, count := range v.Slurm.Only("SLURM_NTASKS", "SLURM_NNODES") {
		if count != "1" { // The allocation has room that only the job's own srun can fill.
			return true
		}
	}
	hasRendezvous := !slices.Contains([]string{"", plan.NoFramework, plan.Ray}, role.Framework)
	return !hasRendezvous && role.Launch != plan.LaunchOwn
}

// asTask returns what srun would set for the node's local-th process, if its world were a step.
func (v View) asTask(local int) shell.Environ {
	w := v.world()
	size := strconv.Itoa(w.size)
	nodes := strconv.Itoa(len(w.nodes))
	return shell.Environ{
		"SLURM_PROCID":          strconv.Itoa(w.firstRank + local),
		"SLURM_LOCALID":         strconv.Itoa(local),
		"SLURM_NODEID":          strconv.Itoa(w.nodeRank),
		"SLURM_GTIDS":           span(w.firstRank, v.Node.Procs()),
		"SLURM_NTASKS":          size,
		"SLURM_NPROCS":          size,
		"SLURM_NNODES":          nodes,
		"SLURM_NTASKS_PER_NODE": strconv.Itoa(v.Node.Procs()),
		"SLURM_TASKS_PER_NODE":  w.tasksPerNode(),

		"SLURM_STEP_NUM_TASKS":      size,
		"SLURM_STEP_NUM_NODES":      nodes,
		"SLURM_STEP_TASKS_PER_NODE": w.tasksPerNode(),
	}
}

// asTaskAnywhere is asTask for a framework that reads only Slurm's variables, and so gets them on every target.
func (v View) asTaskAnywhere(local int) shell.Environ {
	env := v.asTask(local)
	if !v.Plan.Target.Traits.HasLoginNode { // A batch job has a real one.
		env["SLURM_JOB_ID"] = "0"
	}
	return env
}

// tasksPerNode counts each node's processes in Slurm's notation, such as 1,4(x2).
func (w world) tasksPerNode() string {
	var list string
	for rest := w.nodes; len(rest) > 0; {
		procs := rest[0].Procs()
		alike := 1
		for alike < len(rest) && rest[alike].Procs() == procs {
			alike++
		}
		rest = rest[alike:]

		list += strconv.Itoa(procs)
		if alike > 1 {
			list += fmt.Sprintf("(x%d)", alike)
		}
		if len(rest) > 0 {
			list += ","
		}
	}
	return list
}
