package importer

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// This file has what several kinds of source have in common.

var (
	machineName = text.Pattern(`^(n1|n2d?|e2)-(standard|highmem|highcpu)-(\d{1,3})$`)
	gpuAffixes  = strings.NewReplacer("NVIDIA-", "", "TESLA-", "", "H100-MEGA-80GB", "H100-MEGA", "H100-80GB", "H100", "-141GB", "")
)

// setSize gives the CPUs and memory of a Google machine type, which hold on every target.
func setSize(resources *mapping, machine string) {
	if m := machineName().FindStringSubmatch(machine); m != nil {
		each := map[string]int{"standard": 4096, "highmem": 8192, "highcpu": 1024}
		if m[1] == "n1" {
			each = map[string]int{"standard": 3840, "highmem": 6656, "highcpu": 921}
		}
		cpus, _ := strconv.Atoi(m[3])
		resources.set("cpus", cpus)
		resources.set("memory", megabytes(cpus*each[m[2]]))
	}
}

// setGoogleGPUs takes a model by any of Google's names. from is where the source has it.
func (c *conversion) setGoogleGPUs(resources *mapping, from *value, model string, count int) {
	if model == "" || count == 0 {
		return
	}
	model = gpuAffixes.Replace(strings.ToUpper(strings.ReplaceAll(path.Base(model), "_", "-")))
	if model == "K80" || model == "P4" || model == "P100" {
		successor := "T4"
		if count > 4 { // no machine has more of those
			successor = "V100"
		}
		from.drop(fmt.Sprintf("sortie's Google targets have no %s, so the job asks for %s", model, successor))
		model = successor
	}
	resources.set("accelerators", fmt.Sprint(model, ":", count))
}

func (c *conversion) slurmTarget() {
	c.target = []string{"cluster", "--kind", "slurm", "--host", "HOST"}
}

// googleTarget names a gce target if there is a zone, and else a vertex one.
func (c *conversion) googleTarget(project, region, zone string) {
	c.target = []string{"cloud", "--kind", "vertex", "--project", cmp.Or(project, "PROJECT"), "--region", cmp.Or(region, "REGION")}
	if zone != "" {
		c.target[2], c.target[5], c.target[6] = "gce", "--zone", zone
	}
}

// addInput makes an input of what another launcher copies to a path on each node.
func (c *conversion) addInput(mount *value, from string) {
	inputs := c.job.at("inputs")
	switch name := inputs.freeName(path.Base(mount.key), "data"); {
	case from == "" || strings.Contains(from, "://") && !strings.HasPrefix(from, "gs://"):
		mount.drop("an input is a path or a gs:// address; write results to $SORTIE_OUTPUT")
	case path.Clean(from) == ".":
		mount.drop("the project is sent anyway, and the job starts in it")
	default:
		inputs.set(name, from)
		c.lose(mount.line, "the path %s: the job finds %s, read-only, at $%s instead", mount.key, from, plan.InputVariable(name))
	}
}

var (
	// leavesFolderAlone matches the setup commands that make no files beside the code.
	leavesFolderAlone = text.Pattern(`^(sudo )?((uv |python3? -m )?pip3? (un)?install|(conda|mamba|micromamba) (install|activate)|apt(-get)?|export|source|set|echo|nvidia-smi)\b[^;&|>]*$`)
	fetchesFiles      = text.Pattern(`\b(git clone|wget|curl|unzip)\b`)
)

// keepNodesApart gives each node a folder of its own, as its machine's disk was, if they would make the same files.
// Otherwise they share one, in which every rank finds the checkpoints of the others.
func (c *conversion) keepNodesApart(setup []string, run string) {
	commands := text.CommandLines(strings.ReplaceAll(strings.Join(setup, "\n"), "\\\n", ""))
	makesFiles := slices.ContainsFunc(commands, func(command string) bool { return !leavesFolderAlone().MatchString(command) })
	if makesFiles || fetchesFiles().MatchString(run) {
		c.job.set("workspace", plan.PerNode)
	}
}

// setEnv sets a variable to a text that must not expand.
func (c *conversion) setEnv(name, value string) {
	c.job.at("envs").put(name, string(plan.Literal(name, value).Value))
}

// commandOr prefers the command that the user gave to the file's own script.
func (c *conversion) commandOr(own string) string {
	if c.command != "" && text.CommandLines(own) != nil {
		c.lose(0, "the file's own commands, since the one after -- takes their place")
	}
	return cmp.Or(c.command, own)
}

var (
	stopsAtFailure = text.Pattern(`^set\s+(-\w*e|-o errexit)`)
	errexitFlag    = text.Pattern(`\s-\w*e`)
)

// lenient lets a script go on after a command fails, as the launcher that it was written for did.
func lenient(script string) string {
	if commands := text.CommandLines(strings.ReplaceAll(script, "\\\n", "")); len(commands) < 2 || stopsAtFailure().MatchString(commands[0]) {
		return script
	}
	return "set +e # as before, a command that fails does not end the script\n" + script
}

// script joins lines. One of several lines ends as a file does.
func script(lines ...string) string {
	s := strings.TrimSpace(strings.Join(lines, "\n"))
	if strings.Contains(s, "\n") {
		s += "\n"
	}
	return s
}

func megabytes(n int) string {
	switch {
	case n == 0:
		return ""
	case n%1024 == 0:
		return fmt.Sprint(n/1024, "GB")
	}
	return fmt.Sprint(n, "MB")
}

// seconds writes a length of time exactly, which units.Duration does not.
func seconds(n int) (s string) {
	for i, size := range []int{86400, 3600, 60, 1} {
		if n >= size {
			s, n = fmt.Sprint(s, n/size, "dhms"[i:i+1]), n%size
		}
	}
	return s
}

// aboveOne gives 0, which is not written, for a count that is the default.
func aboveOne(n int) int {
	if n > 1 {
		return n
	}
	return 0
}
