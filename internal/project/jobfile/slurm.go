package jobfile

import (
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
)

// SlurmFlags are the flags that only Slurm has a use for. They apply to the whole run.
type SlurmFlags struct {
	Partition, Account, QOS          string
	Constraint, Exclude, Reservation string
	// Options are for sbatch, and come after those of the job file.
	Options []string
	// SkipTest submits without asking sbatch first.
	SkipTest bool
}

func (f SlurmFlags) apply(p *plan.Plan, problems *problem.List) {
	// given parses a flag that sbatch has too, under a long and a short name.
	given := func(long, short, value string) (string, bool) {
		parsed, ok := parseGiven(problems, long, value, yamlfile.ParseWord)
		if ok {
			problems.Add(f.displaceOption(p, long, short)...)
		}
		return parsed, ok
	}
	// setOption beats the target's key of that name, if its kind has one.
	setOption := func(name string, value any) {
		p.Target.Options = p.Target.Options.With(map[string]any{name: value})
	}
	setResources := func(set func(*plan.Resources)) {
		for i := range p.Roles {
			set(&p.Roles[i].Resources)
		}
	}

	if account, ok := given("--account", "-A", f.Account); ok {
		setOption("account", account)
	}
	if qos, ok := given("--qos", "-q", f.QOS); ok {
		setOption("qos", qos)
	}
	if partition, ok := given("--partition", "-p", f.Partition); ok {
		setOption("partition", partition)
		setOption("gpu_partition", partition)
		setResources(func(r *plan.Resources) { r.Partition = "" })
	}
	if constraint, ok := given("--constraint", "-C", f.Constraint); ok {
		setResources(func(r *plan.Resources) { r.Constraint = constraint })
	}
	if nodes, ok := given("--exclude", "-x", f.Exclude); ok {
		setResources(func(r *plan.Resources) { r.Exclude = nodes })
	}
	if reservation, ok := given("--reservation", "--reservation", f.Reservation); ok {
		setResources(func(r *plan.Resources) { r.Reservation = reservation })
	}
	if f.SkipTest {
		setOption("skip_sbatch_test", true)
	}
	p.SbatchOptions = slices.Concat(p.SbatchOptions, f.Options)
}

// displaceOption takes the sbatch option of a flag's name out of the job file's, since flags beat the file.
// Nothing says which of two flags should win, so those are refused.
func (f SlurmFlags) displaceOption(p *plan.Plan, long, short string) problem.List {
	isSame := func(item string) bool {
		return strings.HasPrefix(item, long+"=") || strings.HasPrefix(item, long+" ") || strings.HasPrefix(item, short)
	}
	p.SbatchOptions = slices.DeleteFunc(slices.Clone(p.SbatchOptions), isSame)

	i := slices.IndexFunc(f.Options, isSame)
	if i < 0 {
		return nil
	}
	return problem.List{
		problem.Errorf(problem.BadValue, "--sbatch-option=%s would replace %s", f.Options[i], long).
			WithFix("give only %s", long),
	}
}

// readNodeList reads a list of nodes, or one value as sbatch takes it.
func readNodeList(n yamlfile.Node) string {
	if !n.IsList() {
		return yamlfile.As(n, yamlfile.ParseWord)
	}
	var names []string
	for _, item := range n.Items() {
		names = append(names, yamlfile.As(item, yamlfile.ParseWord))
	}
	return strings.Join(names, ",")
}
