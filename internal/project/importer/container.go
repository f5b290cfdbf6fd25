package importer

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// usualInContainer lists the options that ask for what sortie's containers have anyway.
var usualInContainer = strings.Fields("--nv -e --cleanenv -c --contain -C --containall --no-home")

// takeContainer turns a script's one `singularity exec` into the job's image and mounts, for a portable import.
// Otherwise the line stays, since only then has the container the home folder, /tmp and variables that it had before.
// So does one that cannot be turned whole.
func (b *batch) takeContainer(s *body) bool {
	var calls []call
	for _, c := range s.calls {
		if engine := path.Base(c.name()); engine == "singularity" || engine == "apptainer" {
			calls = append(calls, c)
		}
	}
	if len(calls) == 0 {
		return false
	}
	c := calls[0]
	engine := s.words(c.args)[0]
	found, whyNot := s.readContainer(calls)
	if !b.portable {
		if whyNot == "" {
			b.note("%s stays in the script, and sees what it saw before; `sortie import --portable` makes it the job's `image`", engine)
		}
		return false
	}
	if whyNot != "" {
		b.note("%s on line %d stays in the script and is not the job's `image`, since %s", engine, c.line(), whyNot)
		return false
	}

	b.job.set("image", found.image)
	if found.isRelative {
		b.note("the image %s is looked for beside the job file; write target:/PATH for one that is on the cluster", found.image)
	}
	for _, bind := range found.binds {
		b.addMount(bind)
	}
	for _, env := range found.envs {
		name, value, _ := strings.Cut(env, "=")
		b.setEnv(name, value)
	}
	s.cut(c.args[0].Pos(), c.args[found.commandAt].Pos())
	b.lose(c.line(), "what %s brings in by itself, such as your home, /tmp and the host's variables: "+
		"add what the job needs to `mounts` and `envs`, and note that $HOME is an empty folder", engine)
	return true
}

// addMount takes a bind of the form FROM[:TO[:OPTIONS]].
func (b *batch) addMount(bind string) {
	parts := append(strings.Split(bind, ":"), "", "")
	from, to, options := parts[0], parts[1], parts[2]
	to = cmp.Or(to, from)
	if options == "ro" {
		from += ":ro"
	}
	b.job.at("mounts").set(to, from)
}

// A container is what a `singularity exec` asks for.
type container struct {
	// image is as in a job file. isRelative is set if it is a relative path.
	image       string
	isRelative  bool
	binds, envs []string
	// commandAt is the index of the first word of the command that runs inside.
	commandAt int
}

// readContainer reads a script's calls of a container engine, or says why they cannot become the job's image.
func (s *body) readContainer(calls []call) (found container, whyNot string) {
	c := calls[0]
	words := s.words(c.args)
	if len(calls) > 1 || words[1] != "exec" || c.statement == nil {
		return found, "only a script's one plain `exec` can be"
	}
	for _, other := range s.calls {
		if other.args[0] != c.args[0] && s.needsHost(other) {
			return found, "`" + cmp.Or(other.name(), "a command") + "` runs outside the container"
		}
	}
	if !found.readVariables(s) {
		return found, "its variables are only known when the job runs"
	}
	imageAt, unknown := found.readOptions(words)
	if unknown != "" {
		return found, "sortie has nothing like " + unknown
	}
	found.commandAt = imageAt + 1
	if found.commandAt >= len(c.args) || words[imageAt] == "" || slices.Contains(found.binds, "") || slices.Contains(found.envs, "") {
		return found, "its image or an option is only known when the job runs"
	}
	if slices.ContainsFunc(found.binds, func(bind string) bool { return !isAbsolute(bind) }) {
		return found, "it binds a relative path"
	}

	image := words[imageAt]
	switch {
	case isAbsolute(image):
		found.image = "target:" + image
	case strings.HasPrefix(image, "docker://"):
		found.image = image
	case strings.HasSuffix(image, ".sif") && !strings.Contains(image, "://"):
		found.image = image
		found.isRelative = true
	default:
		return found, "its image is neither a .sif nor a docker:// one"
	}
	return found, ""
}

// needsHost reports whether a call that stays in the script could do something else inside a container.
func (s *body) needsHost(c call) bool {
	if s.isCut(c) {
		return false
	}
	start := c.args[0].Pos().Offset()
	end := c.args[len(c.args)-1].End().Offset()
	if strings.Contains(s.source[start:end], "SLURM_SUBMIT_DIR") {
		return false
	}
	return c.name() == "cd" || !slices.Contains(harmless, c.name())
}

// readVariables takes the binds and variables that a script gives the engine through its environment.
// It reports whether they are all known before the job runs.
func (c *container) readVariables(s *body) (allKnown bool) {
	bindVariables := 0
	for name, value := range s.known {
		engine, rest, _ := strings.Cut(name, "_")
		if engine == "SINGULARITYENV" || engine == "APPTAINERENV" {
			c.envs = append(c.envs, rest+"="+value)
		}
		if (engine == "SINGULARITY" || engine == "APPTAINER") && strings.HasPrefix(rest, "BIND") {
			c.binds = append(c.binds, strings.Split(value, ",")...)
			bindVariables++
		}
	}
	slices.Sort(c.binds)
	slices.Sort(c.envs)
	mentions := func(suffix string) int {
		return strings.Count(s.source, "SINGULARITY"+suffix) + strings.Count(s.source, "APPTAINER"+suffix)
	}
	return mentions("_BIND") <= bindVariables && mentions("ENV_") <= len(c.envs)
}

// readOptions takes the options after `exec`. It returns the index of the next word, or an option that it does not know.
func (c *container) readOptions(words []string) (next int, unknown string) {
	next = 2
	for next < len(words) && strings.HasPrefix(words[next], "-") {
		name, value, joined := strings.Cut(words[next], "=")
		next++
		if slices.Contains(usualInContainer, name) {
			continue
		}
		if !joined {
			value = words[next]
			next++
		}
		switch name {
		case "-B", "--bind":
			c.binds = append(c.binds, strings.Split(value, ",")...)
		case "--env":
			c.envs = append(c.envs, strings.Split(value, ",")...)
		default:
			return next, name
		}
	}
	return next, ""
}
