package importer

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// A batch is an sbatch script that is being converted.
type batch struct {
	*conversion
	options *value
	// exports are the variables that the script must set for itself, since they differ between processes.
	exports []string
	// chdir is the command that stands for --chdir, or "".
	chdir string
}

func (c *conversion) fromSbatch(source string) *value {
	c.kind = "an sbatch script"
	c.slurmTarget()
	options, body := c.readDirectives(source)
	b := &batch{conversion: c, options: options}
	// The script sets up its own rendezvous, which a framework's variables would override.
	c.job.set("framework", plan.NoFramework)
	b.readName()
	b.readPlace()
	b.readTime()
	b.readChdir()
	b.readMailTypes()
	b.readSignal()
	options.dropAll("sortie keeps the output; see `sortie logs`", "output", "error", "open-mode")
	options.get("requeue").drop("add `resume`")
	options.dropAll("use `sortie run --after RUN`", "dependency")
	options.get("no-requeue").skip()
	b.readExport()
	b.readArray()
	b.readBody(c.commandOr(cmp.Or(options.get("wrap").literal(), body)))
	b.passOnUnknown()
	return options
}

// readName also sets the variable, since Slurm knows a run by another name. Without one, sbatch uses the file's.
func (b *batch) readName() {
	var name string
	if option := b.options.get("job-name"); variable().MatchString(option.literal()) {
		option.drop("it has an unexpanded variable")
	} else {
		name = option.text()
	}
	b.job.set("name", name)
	b.setEnv("SLURM_JOB_NAME", cmp.Or(name, filepath.Base(b.file)))
}

// readPlace takes the options that say where the job may run, and who pays.
func (b *batch) readPlace() {
	b.flag("--account", b.options.get("account").text())
	b.flag("--qos", b.options.get("qos").text())
	if clusters := b.options.get("clusters").text(); clusters != "" {
		b.flag("--sbatch-option", "--clusters="+clusters)
	}

	resources := b.job.at("resources")
	if partition := b.options.get("partition").text(); strings.Contains(partition, ",") { // A role has only one.
		b.passOn("partition")
	} else {
		resources.set("partition", partition)
	}
	for _, name := range []string{"constraint", "exclude", "reservation"} {
		resources.set(name, b.options.get(name).text())
	}
	b.passOn(siteOptions...)
}

// readMailTypes joins the types of all lines, since a job file's option is given once.
func (b *batch) readMailTypes() {
	var types []string
	for _, option := range b.options.children {
		if option.key == "mail-type" {
			types = append(types, option.text())
		}
	}
	if types != nil {
		b.addSbatchOption("--mail-type=" + strings.Join(types, ","))
	}
}

var signalRequest = text.Pattern(`^(?:[BR]{1,2}:)?(?:SIG)?([A-Z]+[12]?)(?:@(\d{1,5}))?$`)

// readSignal spells out the `resume` that sends the same signal. It is left to the user,
// since it also queues the job again, which the script may not have meant.
func (b *batch) readSignal() {
	option := b.options.get("signal")
	m := signalRequest().FindStringSubmatch(strings.ToUpper(option.literal()))
	if m == nil {
		option.drop("add `resume`, with a `signal` by its name")
		return
	}
	grace := seconds(cmp.Or(atoi(m[2]), minute))
	option.drop("add `resume: {signal: " + m[1] + ", grace: " + grace + "}`, which also queues the job again")
}

// passOnUnknown keeps the options that nothing has read. Sites add their own to sbatch, such as Shifter's --image.
func (b *batch) passOnUnknown() {
	for _, option := range b.options.children {
		isLong := len(option.key) > 1
		if !option.read && isLong && !unusableOption().MatchString(option.key) {
			b.passOn(option.key)
			b.note("sortie does not know %s, and gives it to sbatch as the script did", option.path)
		}
	}
}

// readExport takes the variables to which --export gives values.
func (b *batch) readExport() {
	export := b.options.get("export")
	for item := range strings.SplitSeq(export.text(), ",") {
		if name, value, ok := strings.Cut(item, "="); ok {
			b.setEnv(name, value)
		} else if item != "" && !slices.Contains([]string{"NONE", "NIL"}, strings.ToUpper(item)) {
			export.drop("your shell's variables do not reach the job; name them in `envs`")
		}
	}
}

// passOn has the job give these options to sbatch as the script did.
func (b *batch) passOn(names ...string) {
	for _, name := range names {
		if option := b.options.get(name); option != nil {
			b.addSbatchOption(strings.TrimSuffix("--"+name+"="+option.text(), "="))
		}
	}
}

func (b *batch) addSbatchOption(option string) {
	earlier, _ := b.job.find("sbatch_options").([]string)
	b.job.set("sbatch_options", append(earlier, option))
}

var slurmTime = text.Pattern(`^(?:(\d{1,4})-)?(\d{1,7})(?::(\d{1,4}))?(?::(\d{1,4}))?$`)

// readTime takes the time limit. No limit at all is something that only Slurm can be asked for.
func (b *batch) readTime() {
	total := parseSlurmTime(b.options.get("time").text())
	b.job.at("resources").set("time", seconds(total))
	if total == 0 {
		b.passOn("time")
	}
}

// parseSlurmTime returns the seconds of M, M:S, H:M:S, D-H, D-H:M or D-H:M:S, and 0 for anything else.
func parseSlurmTime(s string) int {
	m := slurmTime().FindStringSubmatch(s)
	if m == nil {
		return 0
	}
	if m[1] == "" && m[4] == "" {
		return atoi(m[2])*minute + atoi(m[3])
	}
	return atoi(m[1])*day + atoi(m[2])*hour + atoi(m[3])*minute + atoi(m[4])
}

func isInteger(s string) bool {
	_, err := strconv.Atoi(s)
	return err == nil
}

// atoi reads digits that a pattern has matched.
func atoi(s string) int {
	n, _ := strconv.Atoi(s)
	return n
}
