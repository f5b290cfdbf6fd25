// Package diagnose finds the cause of a failure in logs. What it knows is data, in rules/*.yaml.
package diagnose

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// The causes that are not specific.
const (
	UserException = "user-exception"
	Unknown       = "unknown"
	None          = "none"
)

// The causes that the code treats apart from the others.
const (
	NativeCrash = "native-crash"
	timeLimit   = "time-limit"
)

// causes lists every cause. The list is closed, and public.
var causes = strings.Fields(`
	cuda-oom host-oom shm-too-small disk-full too-many-open-files
	time-limit stalled preempted node-failure slurm-request-invalid
	python-module-missing python-version-conflict r-package-missing shared-library-missing glibc-too-old package-build-failed conda-broken
	cuda-driver-mismatch gpu-not-visible gpu-arch-unsupported tpu-busy
	nccl-failure rendezvous-failed port-in-use no-network tls-certificates
	nan-loss cuda-assert native-crash worker-died
	no-display opengl-unavailable vulkan-unavailable
	bad-arguments command-not-found file-not-found permission-denied crlf-script exec-format image-pull-failed
	bucket-access-denied bucket-name-taken cloud-permission-denied cloud-quota cloud-capacity cloud-api-disabled
	user-exception none unknown`)

// A Kind says what a line that matches a rule means.
type Kind string

// The kinds of rule. A line takes the first of these that it matches, down to Progress.
const (
	// Harmless looks like an error and is none.
	Harmless Kind = "harmless"
	// Aside opens a report that ends nothing, so that the error in it is only a warning.
	Aside Kind = "aside"
	// Chain joins the exception before it to the one that follows.
	Chain Kind = "chain"
	// Root is a cause that brings other specific errors in its wake. It counts at any level, also as a warning.
	Root Kind = "root"
	// Specific is a cause. It is the default.
	Specific Kind = "cause"
	// Symptom is a cause only if nothing came before it, since a peer's death gives it too.
	Symptom Kind = "symptom"
	// Hint is never a failure by itself, but is the reason for the causes that it explains.
	Hint Kind = "hint"
	// FollowOn shows that the job failed, and not why. If it has a cause, that counts when nothing says more.
	FollowOn Kind = "follow-on"
	// Exception ends a traceback that no other rule explains.
	Exception Kind = "exception"
	// Failure is any other line that reports an error.
	Failure Kind = "error"
	// Frame is a traceback's line that names a place in the user's code.
	Frame Kind = "frame"
	// Finished shows that the job has got past all that came before.
	Finished Kind = "finished"
	// Progress shows that the job goes on.
	Progress Kind = "progress"
	// Warning marks a line as only a warning, whatever else it matches.
	Warning Kind = "warning"
	// Prefix is a rank, a time or the like, and is cut from the start of each line.
	Prefix Kind = "prefix"
	// Advice gives a better fix for a line that another rule has found. It never changes a cause.
	Advice Kind = "advice"
)

// kinds is in the order in which a line tries them.
var kinds = []Kind{
	Harmless, Aside, Chain, Root, Specific, Symptom, Hint, FollowOn, Exception, Failure, Frame, Finished, Progress,
	Warning, Prefix, Advice,
}

// A Rule says what some lines of a log mean.
type Rule struct {
	ID    string `json:"id"    yaml:"id"`
	Kind  Kind   `json:"kind"  yaml:"kind"`
	Cause string `json:"cause" yaml:"cause"`
	// Match holds regular expressions, one of which the line must match and none of Unless.
	Match  []string `json:"match"  yaml:"match"`
	Unless []string `json:"unless" yaml:"unless"`
	// After, if set, must match this line or one of the few before it, and NotAfter must not.
	// JustAfter must match one of the three before it, which hold a traceback's innermost frame.
	After     []string `json:"after"      yaml:"after"`
	JustAfter []string `json:"just_after" yaml:"just_after"`
	NotAfter  []string `json:"not_after"  yaml:"not_after"`
	// Packages is how many installed packages, at least, the line's traceback must go through after the user's own code.
	Packages int `json:"packages" yaml:"packages"`
	// Weak marks words that many things print. A weak cause is tried last and gives way
	// to what follows it, weak progress counts for half, and a weak finish does not undo a crash.
	// A weak exception is one that may only pass on another error, and a weak frame is in a library.
	// Weak advice gives way to the fix of the rule that found the line.
	Weak bool `json:"weak" yaml:"weak"`
	// Explains lists the causes for which this line, even as a warning, is the reason.
	Explains []string `json:"explains" yaml:"explains"`
	// Summary and Fix may use the groups that Match names, as ${name}.
	Summary string `json:"summary" yaml:"summary"`
	Fix     string `json:"fix"     yaml:"fix"`
	// Examples are logs in which the rule decides, and Counterexamples logs in which it must not.
	Examples        []string `json:"-" yaml:"examples"`
	Counterexamples []string `json:"-" yaml:"counterexamples"`
}

func (r *Rule) namesCause() bool {
	return slices.Contains([]Kind{Root, Specific, Symptom, Hint}, r.Kind) || r.Kind == FollowOn && r.Cause != ""
}

// ParseRules reads a file of rules, and reports all that is wrong with it.
func ParseRules(name string, data []byte) ([]Rule, error) {
	bad := func(format string, args ...any) problem.Problem {
		return problem.Errorf(problem.BadRule, "%s: %s", name, fmt.Sprintf(format, args...)).
			WithFix("correct it; docs/why.md describes a rule")
	}
	rules, err := decodeRules(data)
	if err != nil {
		return nil, bad("%s", strings.Join(strings.Fields(err.Error()), " "))
	}
	var problems problem.List
	for i, r := range rules {
		if err := r.validate(); err != nil {
			problems.Add(bad("rule %d (%s): %v", i+1, r.ID, err))
		}
	}
	return rules, problems.Err()
}

func decodeRules(data []byte) (rules []Rule, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text.Decode(data)))
	decoder.KnownFields(true)
	if err := decoder.Decode(&rules); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	for i := range rules {
		rules[i].Kind = cmp.Or(rules[i].Kind, Specific)
	}
	return rules, nil
}

func (r *Rule) validate() error {
	switch {
	case r.ID == "" || len(r.Match) == 0:
		return errors.New("it needs an `id` and a `match`")
	case !slices.Contains(kinds, r.Kind):
		return fmt.Errorf("its kind must be one of %v", kinds)
	case r.namesCause() && (r.Summary == "" || r.Fix == ""):
		return errors.New("it needs a `summary` and a `fix`")
	case r.Kind == Advice && r.Fix == "":
		return errors.New("advice needs a `fix`")
	case r.Kind == Hint && r.Explains == nil:
		return errors.New("a hint needs `explains`")
	}
	for _, cause := range append(slices.Clone(r.Explains), r.Cause) {
		if (cause != "" || r.namesCause()) && !slices.Contains(causes, cause) {
			return fmt.Errorf("%q is not one of the causes %s", cause, strings.Join(causes, ", "))
		}
	}
	for _, pattern := range slices.Concat(r.Match, r.Unless, r.After, r.JustAfter, r.NotAfter) {
		if _, err := regexp.Compile(pattern); err != nil {
			return err
		}
	}
	return nil
}

//go:embed rules/*.yaml
var ruleFiles embed.FS

// builtIn returns sortie's own rules, in the order of their files' names. A test validates them.
var builtIn = sync.OnceValue(func() (all []Rule) {
	names, _ := fs.Glob(ruleFiles, "rules/*.yaml")
	for _, name := range names {
		data, _ := ruleFiles.ReadFile(name)
		rules, err := decodeRules(data)
		if err != nil {
			panic(err) // every test would show it
		}
		all = append(all, rules...)
	}
	return all
})
