package why

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// Settings returns what a user may have changed between two runs, by the job file's names for it.
func Settings(p *plan.Plan) map[string]string {
	all := runSettings(p)
	for i := range p.Roles {
		var prefix string
		if len(p.Roles) > 1 {
			prefix = p.Roles[i].Name + "."
		}
		for key, value := range roleSettings(&p.Roles[i]) {
			all[prefix+key] = value
		}
	}
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	return all
}

func runSettings(p *plan.Plan) map[string]string {
	all := map[string]string{
		"target":       p.Target.Name,
		"partition":    p.Target.Options.Text("partition"),
		"target setup": joinSteps(p.Target.Setup),
		"from":         p.From,
		"retries":      countOrEmpty(p.Retries),
	}
	if p.Time > 0 {
		all["time"] = units.Duration(p.Time)
	}
	if p.Resume != nil {
		all["resume"] = strings.TrimSpace(text.Count(p.Resume.MaxAttempts, "attempt") + " " + p.Resume.Signal)
	}
	if s := p.Sweep; s != nil {
		all["sweep.method"] = s.Method
		all["sweep.metric"] = s.Metric
		all["sweep.max_trials"] = strconv.Itoa(s.Trials)
		for _, param := range s.Params {
			span := fmt.Sprint(param.Min, " to ", param.Max)
			all["sweep.params."+param.Name] = cmp.Or(strings.Join(param.Values, ", "), span)
		}
	}
	return all
}

func roleSettings(r *plan.Role) map[string]string {
	all := map[string]string{
		"run":            r.Command.String(),
		"num_nodes":      countOrEmpty(r.Nodes),
		"procs_per_node": countOrEmpty(r.ProcsPerNode),
		"framework":      r.Framework,
		"display":        r.Display,
		"setup":          joinSteps(r.Setup),
		"download":       strings.Join(text.Convert[string](r.Download), "; "),
		"modules":        strings.Join(r.Setup.Modules, " "),
		"cpus":           countOrEmpty(r.Resources.CPUs),
		"instance_type":  r.Resources.InstanceType,
		"accelerators":   r.Resources.TPU,
		"environment":    strings.Join(r.Environment.Files(), " "),
		"python":         r.Environment.Python,
	}
	if r.Resources.Memory > 0 {
		all["memory"] = units.Size(r.Resources.Memory)
	}
	if r.Resources.GPUs > 0 {
		all["accelerators"] = strings.TrimPrefix(fmt.Sprint(r.Resources.GPUType, ":", r.Resources.GPUs), ":")
	}
	if r.Image != nil {
		all["image"] = strings.TrimSpace(fmt.Sprintf("%s %.19s", r.Image.Given, r.Image.Digest+r.Image.Data.Tree))
	}

	for _, env := range r.Setup.Envs {
		all["$"+env.Name] = string(env.Value)
	}
	for _, name := range r.Secrets {
		all["$"+name] = "***"
	}
	for _, mount := range r.Mounts {
		all["mount "+mount.Inside] = mount.Host
	}
	for _, in := range r.Inputs {
		all["input "+in.Name] = fmt.Sprintf("%s%s%.8s", in.There, in.URL, in.Tree)
		if in.Run != "" {
			all["input "+in.Name] = path.Join("run:"+in.Run, string(in.Path))
		}
	}
	return all
}

func joinSteps(setup plan.Setup) string {
	return strings.Join(text.Convert[string](setup.Steps), "; ")
}

// countOrEmpty returns "" for 0, which means that a setting is not given.
func countOrEmpty(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// Contents returns what identifies each of a snapshot's files, by path.
func Contents(entries []snapshot.Entry) map[string]string {
	all := map[string]string{}
	for _, e := range entries {
		all[string(e.Path)] = e.ContentID()
	}
	return all
}

// Differing lists the keys that have other values in one map than in the other.
func Differing(a, b map[string]string) []string {
	keys := slices.Collect(maps.Keys(a))
	keys = slices.AppendSeq(keys, maps.Keys(b))
	slices.Sort(keys)
	keys = slices.Compact(keys)
	return slices.DeleteFunc(keys, func(key string) bool { return a[key] == b[key] })
}
