package why

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// refiners add what the plan and the project know to a diagnosis, by its cause.
var refiners = map[string]func(Case, *diagnose.Diagnosis){
	"host-oom":              memory,
	"cuda-oom":              gpuMemory,
	"gpu-not-visible":       noGPU,
	"bad-arguments":         badArguments,
	"file-not-found":        missingFile,
	"python-module-missing": missingModule,
	"r-package-missing":     missingRPackage,
	"no-display":            graphics,
	"opengl-unavailable":    graphics,
	"permission-denied":     readOnlyInput,
}

// memory sets what the job used beside what it asked for.
func memory(c Case, d *diagnose.Diagnosis) {
	role, view := c.role(d)
	asked := role.Resources.Memory
	isEnforced := c.Plan.Target.Traits.MayEvict

	if view.Peak != nil && view.Peak.Memory > 0 {
		peak := "peak memory was " + units.Size(view.Peak.Memory)
		if asked > 0 && isEnforced {
			peak += " of " + units.Size(asked)
		}
		// Signal 9 is also how a person or a watchdog ends a process.
		restsOnSignal := c.View.Reason != run.ReasonOutOfMemory && (d.Rule == "killed" || d.Rule == "exit-137")
		usedLittle := view.Peak.Memory < cmp.Or(asked, units.GB)/2
		if restsOnSignal && usedLittle {
			d.Cause = diagnose.Unknown
			d.Summary = "the process was killed with signal 9; " + peak + ", so it was probably not for memory"
			d.Fix = "find out who or what on that host ends processes; `dmesg` there shows the kernel's own kills"
			return
		}
		d.Summary += "; " + peak
	}

	switch {
	case !isEnforced:
		d.Fix = fmt.Sprintf("hold less in memory, or pick a larger target with --on; "+
			"on %s, `resources.memory` reserves nothing", c.Plan.Target.Name)
	case asked > 0:
		double := strings.ReplaceAll(units.Size(2*asked), " ", "")
		d.Fix = fmt.Sprintf("ask for more, as in `--mem %s` or `resources: {memory: %[1]s}`, "+
			"or hold less; each data-loader worker has its own copy", double)
	default:
		d.Fix = "the job got the target's default; ask for more with `--mem` or `resources: {memory: ...}`"
	}
}

func gpuMemory(c Case, d *diagnose.Diagnosis) {
	_, view := c.role(d)
	if peak := view.Peak; peak != nil && peak.GPUCapacity > 0 {
		d.Summary += "; the fullest GPU was seen at " + units.Size(peak.GPUMemory) + " of " + units.Size(peak.GPUCapacity)
	}
}

func noGPU(c Case, d *diagnose.Diagnosis) {
	role, _ := c.role(d)
	// Where GPUs are not handed out, a job that asks for none sees all.
	areHandedOut := c.Plan.Target.Traits.MayEvict || c.Plan.WantsGPUs()
	if role.Resources.GPUs == 0 && areHandedOut {
		d.Summary = "the program wants a GPU, and " + c.subject(role) + " asked for none"
		d.Fix = "add `resources: {accelerators: 1}`, or pass `--gpus 1`"
	}
}

// subject names a role in a message.
func (c Case) subject(role *plan.Role) string {
	if len(c.Plan.Roles) > 1 {
		return "the role " + role.Name
	}
	return "the job"
}

func graphics(c Case, d *diagnose.Diagnosis) {
	if d.Rule == "gl-library-clash" {
		return
	}
	role, _ := c.role(d)
	switch {
	case role.Display == "":
		d.Summary += "; " + c.subject(role) + " has no `display:`"
	case role.Display == plan.EGLDisplay && d.Cause == "no-display":
		d.Summary = "the program wants an X display, and `display: egl` gives none"
		d.Fix = "set `display: virtual`"
	case role.Image != nil:
		d.Fix = "the job has a display, so install Mesa (libgl1-mesa-dri, libglx-mesa0, libegl1) in " + role.Image.Given
	}
}

func badArguments(c Case, d *diagnose.Diagnosis) {
	if c.Plan.IsTrial() {
		d.Fix = "check the names under `sweep.params`; `sweep.args` says whether values are written as --name=value " +
			"(flags) or name=value (hydra), and with none they are only in $SORTIE_PARAM_<NAME>"
	}
	emptyVariable(c, d)
}

// emptyVariable names the variable that has left a flag without its value.
func emptyVariable(c Case, d *diagnose.Diagnosis) {
	flag := strings.TrimLeft(d.Values["flag"], "-")
	if d.Rule != "empty-flag-value" || flag == "" {
		return
	}
	role, _ := c.role(d)
	flagWithVariable := regexp.MustCompile(`-` + regexp.QuoteMeta(flag) + `[= ]"?\$\{?([A-Za-z_]\w*)`)
	match := flagWithVariable.FindStringSubmatch(string(role.Command.Script))
	if match == nil {
		return
	}

	name := match[1]
	state := "is not set"
	envs := slices.Concat(c.Plan.Target.Setup.Envs, role.Setup.Envs)
	if slices.ContainsFunc(envs, func(e plan.Env) bool { return e.Name == name }) {
		state = "is empty"
	}
	d.Fix = fmt.Sprintf("$%s %s in this job; give it a value under `envs`, or pass --env %[1]s=VALUE", name, state)
}
