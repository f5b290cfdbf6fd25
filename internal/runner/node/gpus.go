package node

import (
	"context"
	"fmt"

	"github.com/sortie/sortie/internal/cloud/google/machine"
	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// checkGPUs fails if a cloud machine does not show the GPUs that it is billed for. Most jobs would quietly train on the CPU.
func checkGPUs(ctx context.Context, p *plan.Plan, self plan.Node) error {
	t, _ := machine.Fit(self.Role.Resources, p.Target.Kind) // the submit has checked it
	if !t.HasGPUs() {
		return nil
	}
	wanted := max(t.GPUs, 1) // of a type that sortie does not know, it knows only that there are some
	found := len(gpu.List(ctx, shell.Current().Without(gpu.Visible)))
	if found >= wanted {
		return nil
	}
	fix := "the boot_image must have an NVIDIA driver for that model"
	if p.Target.Kind == plan.Vertex {
		fix = "the image must be able to run /usr/local/nvidia/bin/nvidia-smi, which needs glibc"
	}
	return fmt.Errorf("%s should have %s, and nvidia-smi shows %d, so the job was not started; %s", self, text.Count(wanted, "GPU"), found, fix)
}
