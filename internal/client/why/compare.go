package why

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// Settings returns what a user may have changed between two runs, by the job file's names for it.
func Settings(p *plan.Plan) map[string]string {
	all := map[string]string{"target": p.Target.Name, "partition": p.Target.Options.Text("partition"), "target setup": strings.Join(text.Convert[string](p.Target.Setup.Steps), "; ")}
	if p.Time > 0 {
		all["time"] = units.Duration(p.Time)
	}
	if p.Retries > 0 {
		all["retries"] = fmt.Sprint(p.Retries)
	}
	if p.Resume != nil {
		all["resume"] = strings.TrimSpace(text.Count(p.Resume.MaxAttempts, "attempt") + " " + p.Resume.Signal)
	}
	if s := p.Sweep; s != nil {
		all["sweep.method"], all["sweep.metric"], all["sweep.max_trials"] = s.Method, s.Metric, fmt.Sprint(s.Trials)
		for _, param := range s.Params {
			all["sweep.params."+param.Name] = cmp.Or(strings.Join(param.Values, ", "), fmt.Sprint(param.Min, " to ", param.Max))
		}
	}
	for _, r := range p.Roles {
		own := map[string]any{
			"run": r.Command.String(), "num_nodes": r.Nodes, "procs_per_node": r.ProcsPerNode, "framework": r.Framework, "display": r.Display,
			"setup": strings.Join(text.Convert[string](r.Setup.Steps), "; "), "modules": strings.Join(r.Setup.Modules, " "),
			"cpus": r.Resources.CPUs, "instance_type": r.Resources.InstanceType, "accelerators": r.Resources.TPU,
			"environment": strings.Join(r.Environment.Files(), " "), "python": r.Environment.Python,
		}
		if r.Resources.Memory > 0 {
			own["memory"] = units.Size(r.Resources.Memory)
		}
		if r.Resources.GPUs > 0 {
			own["accelerators"] = strings.TrimPrefix(fmt.Sprint(r.Resources.GPUType, ":", r.Resources.GPUs), ":")
		}
		if r.Image != nil {
			own["image"] = strings.TrimSpace(fmt.Sprintf("%s %.19s", r.Image.Given, r.Image.Digest+r.Image.Data.Tree))
		}
		for _, env := range r.Setup.Envs {
			own["$"+env.Name] = string(env.Value)
		}
		for _, name := range r.Secrets {
			own["$"+name] = "***"
		}
		for _, mount := range r.Mounts {
			own["mount "+mount.Inside] = mount.Host
		}
		for _, in := range r.Inputs {
			own["input "+in.Name] = fmt.Sprintf("%s%s%.8s", in.There, in.URL, in.Tree)
		}
		for key, value := range own {
			if len(p.Roles) > 1 {
				key = r.Name + "." + key
			}
			if value != 0 {
				all[key] = fmt.Sprint(value)
			}
		}
	}
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	return all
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
	keys := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
	return slices.DeleteFunc(keys, func(key string) bool { return a[key] == b[key] })
}
