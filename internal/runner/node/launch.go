package node

import (
	"os"
	"os/exec"
	"strconv"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
)

// A Launcher starts the nodes that share one machine, each as a process of its own.
type Launcher struct {
	Plan *plan.Plan
	// Args are the flags that every node of the attempt takes.
	Args []string
	// Env is what nodes start with. The GPUs that it makes visible are dealt out among them.
	Env shell.Environ
	// Hold lists files to keep open for as long as any node lives.
	Hold []*os.File
}

// Start starts the numbered nodes, and returns those that it did start.
func (l Launcher) Start(numbers []int) ([]*process.Child, error) {
	var children []*process.Child
	envs := l.dealGPUs(numbers)
	for i, number := range numbers {
		argv, err := process.Runner(append([]string{"node", "--node", strconv.Itoa(number)}, l.Args...)...)
		if err != nil {
			return children, err
		}
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Env = envs[i].List()
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		cmd.ExtraFiles = l.Hold
		child, err := process.Start(cmd)
		if err != nil {
			return children, err
		}
		children = append(children, child)
	}
	return children, nil
}

// dealGPUs gives each node its own GPUs, going round again if there are too few.
func (l Launcher) dealGPUs(numbers []int) []shell.Environ {
	pool, _ := gpu.InSight(l.Env)
	nodes := l.Plan.Nodes()

	envs := make([]shell.Environ, len(numbers))
	next := 0
	for i, number := range numbers {
		wanted := nodes[number].Role.Resources.GPUs
		switch {
		case l.Plan.Target.Traits.MachinePerNode: // The machine is the node's own.
			envs[i] = l.Env
		case wanted > 0 && len(pool) > 0:
			var own []string
			for range min(wanted, len(pool)) {
				own = append(own, pool[next%len(pool)])
				next++
			}
			envs[i] = gpu.Limit(l.Env, own)
		case wanted == 0 && l.Plan.WantsGPUs():
			envs[i] = gpu.Limit(l.Env, nil)
		default:
			envs[i] = l.Env
		}
	}
	return envs
}
