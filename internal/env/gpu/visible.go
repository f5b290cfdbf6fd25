package gpu

import (
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/env/shell"
)

// Visible is the variable that limits which of NVIDIA's GPUs a process sees.
const Visible = "CUDA_VISIBLE_DEVICES"

// visibleAMD does that for AMD's. ROCm also reads the other Variables, as positions among the GPUs that this one leaves.
const visibleAMD = "ROCR_VISIBLE_DEVICES"

// Variables lists all that limit which GPUs a process sees.
var Variables = []string{Visible, visibleAMD, "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"}

// InSight returns the ids of the GPUs to which env limits a process, and whether it sets any limit.
func InSight(env shell.Environ) (ids []string, isLimited bool) {
	names := []string{Visible}
	if usesAMD(env) {
		names = []string{visibleAMD, "HIP_VISIBLE_DEVICES", Visible}
	}
	for _, name := range names {
		if value, isSet := env[name]; isSet {
			return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' }), true
		}
	}
	return nil, false
}

// usesAMD goes by the machine where the variables do not tell, since a scheduler may set those of every vendor.
func usesAMD(env shell.Environ) bool {
	_, limitsNVIDIA := env[Visible]
	_, limitsAMD := env[visibleAMD]
	return limitsAMD && !limitsNVIDIA || HasOnlyAMD()
}

// Limit returns env with only these GPUs in sight, which may be none. The ids are among those of InSight.
func Limit(env shell.Environ, ids []string) shell.Environ {
	if usesAMD(env) {
		return limitAMD(env, ids)
	}
	return env.With(shell.Environ{Visible: strings.Join(ids, ",")})
}

func limitAMD(env shell.Environ, ids []string) shell.Environ {
	limited := env.Without(Variables...).With(shell.Environ{visibleAMD: strings.Join(ids, ",")})
	if len(ids) == 0 { // Frameworks look at this one before they start the driver.
		limited[Visible] = ""
	}
	return limited
}

// LimitTo is Limit for GPUs that List has returned.
func LimitTo(env shell.Environ, gpus []GPU) shell.Environ {
	var indices []string
	for _, g := range gpus {
		indices = append(indices, g.Index)
	}
	if slices.ContainsFunc(gpus, func(g GPU) bool { return g.IsAMD }) {
		return limitAMD(env, indices)
	}
	// CUDA numbers devices by speed unless it is told to agree with nvidia-smi.
	return env.With(shell.Environ{Visible: strings.Join(indices, ","), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"})
}

// isInSight reports whether a process with env would see the GPU.
func (g GPU) isInSight(env shell.Environ) bool {
	ids, isLimited := InSight(env)
	return !isLimited || slices.ContainsFunc(ids, g.isNamedBy)
}

func (g GPU) isNamedBy(id string) bool {
	return id == g.Index || strings.HasPrefix(id, "GPU-") && strings.HasPrefix(g.UUID, id)
}
