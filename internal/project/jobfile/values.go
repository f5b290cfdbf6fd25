package jobfile

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

// The parsers here read a value the same way in the job file and in a flag.

func badValue(fix, format string, args ...any) error {
	return problem.Errorf(problem.BadValue, format, args...).WithFix("%s", fix)
}

// wholeNumber returns a parser of numbers from least to most.
func wholeNumber(least, most int) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(s), ".0"))
		if err != nil || n < least || n > most {
			fix := "write a whole number from " + strconv.Itoa(least) + " to " + strconv.Itoa(most)
			return least, badValue(fix, "%q is not allowed here", s)
		}
		return n, nil
	}
}

var parseNodes = wholeNumber(1, 10_000)

// parseCPUs reads 8, or 8+ for at least 8, which is what any request means.
func parseCPUs(s string) (int, error) {
	return wholeNumber(1, 100_000)(strings.TrimSuffix(strings.TrimSpace(s), "+"))
}

func parseLimit(s string) (time.Duration, error) {
	d, err := units.ParseDuration(s)
	if err == nil && d < time.Second {
		return 0, badValue("write 1s or more", "%q is too short", s)
	}
	return d, err
}

// parseDisk reads a size, or a bare number of GB as SkyPilot has it.
func parseDisk(s string) (int64, error) {
	if _, err := strconv.Atoi(strings.TrimSpace(s)); err == nil {
		s += "GB"
	}
	return units.ParseSize(s)
}

// accelerators is a request for GPUs, or else for a TPU slice.
type accelerators struct {
	kind  string
	count int
	tpu   string
}

var tpuForm = text.Pattern(`^tpu-(v\d+[a-z]*-[1-9]\d{0,4})(?::1)?$`)

var acceleratorForm = text.Pattern(`^(?:(\d{1,4})\+?|([A-Za-z0-9][\w.-]*?)(?:\s*:\s*(\d{1,4})\+?)?)$`)

// parseAccelerators reads 4, A100, A100:4 or tpu-v2-8.
func parseAccelerators(s string) (accelerators, error) {
	malformed := badValue("write a count, a type or both: 4, A100 or A100:4", "%q is not a request for GPUs", s)
	match := acceleratorForm().FindStringSubmatch(strings.TrimSpace(s))
	if match == nil {
		return accelerators{}, malformed
	}
	kind := match[2]
	count := cmp.Or(match[1], match[3])
	if count == "" && !strings.ContainsFunc(kind, unicode.IsLetter) {
		return accelerators{}, malformed
	}
	if strings.HasPrefix(strings.ToLower(kind), "tpu") {
		return parseTPU(s)
	}

	asked := accelerators{kind: kind, count: 1}
	if count != "" {
		asked.count, _ = strconv.Atoi(count)
	}
	if asked.count == 0 || strings.EqualFold(kind, "gpu") { // Slurm's way to write 2 is gpu:2.
		asked.kind = ""
	}
	return asked, nil
}

func parseTPU(s string) (accelerators, error) {
	match := tpuForm().FindStringSubmatch(strings.ToLower(strings.ReplaceAll(s, " ", "")))
	if match == nil {
		const fix = "write one slice, as tpu-v2-8 or tpu-v5litepod-16; num_nodes counts the slices"
		return accelerators{}, badValue(fix, "%q is not a request for a TPU", s)
	}
	return accelerators{tpu: strings.Replace(match[1], "v5e-", "v5litepod-", 1)}, nil
}

func (a accelerators) applyTo(r *plan.Resources) {
	r.GPUs = a.count
	r.GPUType = a.kind
	r.TPU = a.tpu
}

var parseProcs = wholeNumber(1, 1024)

var frameworks = []string{plan.Torch, plan.Lightning, plan.TensorFlow, plan.JAX, plan.Ray, plan.NoFramework}

func parseFramework(s string) (string, error) {
	if name := strings.ToLower(s); slices.Contains(frameworks, name) {
		return name, nil
	}
	return "", badValue("pick one of "+strings.Join(frameworks, ", "), "%q is not a framework", s)
}

// Latest stands for the newest run wherever a run is named.
const Latest = "latest"

func parseName(s string) (string, error) {
	s = strings.TrimSpace(s)
	if s == "" || s == Latest || utf8.RuneCountInString(s) > 200 || text.Printable(s) != s {
		return "", badValue("use up to 200 printable characters, and not \""+Latest+"\"", "%q cannot be a run's name", s)
	}
	return s, nil
}

var ownVariables = []string{
	"SORTIE_RUN_ID", "SORTIE_ATTEMPT", "SORTIE_GIT_COMMIT", "SORTIE_OUTPUT", "SORTIE_ROLE", "SORTIE_INDEX",
	"SORTIE_COUNT", "SORTIE_NODE_RANK", "SORTIE_NUM_NODES", "SORTIE_NODE_IPS",
}

func checkEnvName(name string) error {
	if !text.IsIdentifier(name) {
		return badValue("use letters, digits and _, and do not start with a digit", "%q cannot be a variable's name", name)
	}
	if slices.Contains(ownVariables, name) {
		return badValue("use another name", "sortie sets %s itself", name)
	}
	return nil
}

var resumeSignals = []string{"USR1", "USR2", "INT", "TERM", "HUP", "QUIT", "ALRM", "URG", "XCPU", "WINCH"}

func parseSignal(s string) (string, error) {
	name := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(s)), "SIG")
	if !slices.Contains(resumeSignals, name) {
		fix := "name one of " + strings.Join(resumeSignals, ", ")
		return "", badValue(fix, "%q is not a signal that a program can be warned with", s)
	}
	return name, nil
}

// CommandOf makes a command of words. A single word that holds spaces is for the shell.
func CommandOf(words []string) plan.Command {
	if len(words) == 1 && strings.ContainsAny(words[0], " \t\n") {
		return plan.Command{Script: text.Raw(words[0])}
	}
	return plan.Command{Words: text.Convert[text.Raw](words)}
}

// setEnv returns envs with one variable set, in its old place if it has one.
func setEnv(envs []plan.Env, env plan.Env) []plan.Env {
	envs = slices.Clone(envs)
	if i := slices.IndexFunc(envs, func(e plan.Env) bool { return e.Name == env.Name }); i >= 0 {
		envs[i] = env
		return envs
	}
	return append(envs, env)
}
