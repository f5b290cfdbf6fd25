package container

import (
	"os"
	"strings"

	"github.com/sortie/sortie/internal/plan"
)

// execArgs returns the arguments for Apptainer or Singularity.
func (e Engine) execArgs(b Box, mounts []plan.Mount, argv []string) []string {
	args := []string{"--silent", "exec", "--contain", "--cleanenv", "--no-home", "--pwd", "/"}
	// --rocm puts the host's ROCm before the image's. Where the two do not fit, the engine's own variable turns it off.
	leavesROCmToHost := len(e.Env.Only("APPTAINER_ROCM", "SINGULARITY_ROCM")) > 0
	switch {
	case b.GPUs == NVIDIA:
		args = append(args, "--nv")
	case b.GPUs == AMD && !leavesROCmToHost:
		args = append(args, "--rocm")
	}
	if os.Getuid() == 0 { // The engine would ask for every capability, which root in an unprivileged container lacks.
		args = append(args, "--no-privs")
	}

	// The /dev that --contain makes has no fast network, and too little shared memory for a data loader.
	// The host's gives the job no more than it has outside, where the scheduler decides which devices it may open.
	args = append(args, bindFlag(plan.Mount{Inside: "/dev", Host: "/dev"})...)
	for _, m := range mounts {
		args = append(args, bindFlag(m)...)
	}

	args = append(args, b.Image)
	return append(args, argv...)
}

// bindFlag uses --bind, which is all that older Singularity has, unless a path needs quoting.
func bindFlag(m plan.Mount) []string {
	if strings.ContainsAny(m.Host+m.Inside, `,:\`) {
		return mountFlag(m)
	}
	bind := m.Host + ":" + m.Inside
	if m.ReadOnly {
		bind += ":ro"
	}
	return []string{"--bind", bind}
}
