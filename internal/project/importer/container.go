package importer

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// usualInContainer lists the options that ask for what sortie's containers have anyway.
var usualInContainer = strings.Fields("--nv -e --cleanenv -c --contain -C --containall --no-home")

// takeContainer turns a script's one `singularity exec` into the job's image and mounts.
// What it cannot turn whole it leaves, since on its own cluster the line still works.
func (b *batch) takeContainer(s *body) bool {
	calls := slices.DeleteFunc(slices.Clone(s.calls), func(c call) bool {
		return !slices.Contains([]string{"singularity", "apptainer"}, path.Base(c.args[0].Lit()))
	})
	if len(calls) == 0 {
		return false
	}
	c, words := calls[0], s.words(calls[0].args)
	line := int(c.args[0].Pos().Line())
	leave := func(why string) bool {
		b.note("%s on line %d stays in the script and is not the job's `image`, since %s", words[0], line, why)
		return false
	}
	if len(calls) > 1 || words[1] != "exec" || c.statement == nil {
		return leave("only a script's one plain `exec` can be")
	}
	for _, other := range s.calls {
		name := other.args[0].Lit()
		if _, moved := s.cuts[other.args[0].Pos().Offset()]; !moved && other.args[0] != c.args[0] && (name == "cd" || !slices.Contains(harmless, name)) &&
			!strings.Contains(s.source[other.args[0].Pos().Offset():other.args[len(other.args)-1].End().Offset()], "SLURM_SUBMIT_DIR") {
			return leave("`" + cmp.Or(name, "a command") + "` runs outside the container")
		}
	}
	var binds, envs []string
	unknownBinds := strings.Count(s.source, "SINGULARITY_BIND") + strings.Count(s.source, "APPTAINER_BIND")
	for name, value := range s.known {
		if engine, rest, _ := strings.Cut(name, "_"); engine == "SINGULARITYENV" || engine == "APPTAINERENV" {
			envs = append(envs, rest+"="+value)
		} else if (engine == "SINGULARITY" || engine == "APPTAINER") && strings.HasPrefix(rest, "BIND") {
			binds, unknownBinds = append(binds, strings.Split(value, ",")...), unknownBinds-1
		}
	}
	if unknownBinds > 0 || strings.Count(s.source, "SINGULARITYENV_")+strings.Count(s.source, "APPTAINERENV_") > len(envs) {
		return leave("its variables are only known when the job runs")
	}
	slices.Sort(binds)
	slices.Sort(envs)
	at := 2
	for ; at < len(c.args) && strings.HasPrefix(words[at], "-"); at++ {
		name, value, joined := strings.Cut(words[at], "=")
		into := map[string]*[]string{"-B": &binds, "--bind": &binds, "--env": &envs}[name]
		if slices.Contains(usualInContainer, name) {
			continue
		} else if into == nil {
			return leave("sortie has nothing like " + name)
		}
		if !joined {
			at++
			value = words[at]
		}
		*into = append(*into, strings.Split(value, ",")...)
	}
	if at+1 >= len(c.args) || words[at] == "" || slices.Contains(binds, "") || slices.Contains(envs, "") {
		return leave("its image or an option is only known when the job runs")
	}
	if slices.ContainsFunc(binds, func(bind string) bool { return strings.IndexAny(bind, "/~") != 0 }) {
		return leave("it binds a relative path")
	}
	switch image := words[at]; {
	case strings.IndexAny(image, "/~") == 0:
		b.job.set("image", "target:"+image)
	case strings.HasPrefix(image, "docker://"):
		b.job.set("image", image)
	case strings.HasSuffix(image, ".sif") && !strings.Contains(image, "://"):
		b.job.set("image", image)
		b.note("the image %s is looked for beside the job file; write target:/PATH for one that is on the cluster", image)
	default:
		return leave("its image is neither a .sif nor a docker:// one")
	}
	for _, bind := range binds {
		parts := append(strings.Split(bind, ":"), "", "")
		b.job.at("mounts").set(cmp.Or(parts[1], parts[0]), parts[0]+map[string]string{"ro": ":ro"}[parts[2]])
	}
	for _, env := range envs {
		name, value, _ := strings.Cut(env, "=")
		b.setEnv(name, value)
	}
	s.cut(c.args[0].Pos(), c.args[at+1].Pos())
	b.lose(line, "the folders that %s binds by itself, such as your home: add those that the job reads to `mounts`", words[0])
	return true
}
