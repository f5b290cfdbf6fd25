package jobfile

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

const slurmJob = `run: train
resources: {constraint: a100&ib, exclude: [g1, "g[5-7]"], reservation: course}
sbatch_options: [--exclusive, --account=lab]
`

func TestSlurmKeys(t *testing.T) {
	p := mustLoad(t, slurmJob, Flags{})
	want := plan.Resources{Constraint: "a100&ib", Exclude: "g1,g[5-7]", Reservation: "course"}
	testenv.Equal(t, "the resources", p.Roles[0].Resources, want)
	testenv.Equal(t, "the options", strings.Join(p.SbatchOptions, " "), "--exclusive --account=lab")
}

func TestSlurmFlagsBeatTheFileAndRerunKeepsTheRest(t *testing.T) {
	earlier := mustLoad(t, slurmJob, Flags{Slurm: SlurmFlags{Constraint: "h100"}})
	flags := SlurmFlags{Exclude: "g2", Account: "other", Options: []string{"--nice"}}
	p, problems := Revise(earlier, Flags{Slurm: flags})
	testenv.Must(t, problems.Err())

	want := plan.Resources{Constraint: "h100", Exclude: "g2", Reservation: "course"}
	testenv.Equal(t, "the resources", p.Roles[0].Resources, want)
	testenv.Equal(t, "the options", strings.Join(p.SbatchOptions, " "), "--exclusive --nice")
	testenv.Equal(t, "the account", p.Target.Options.Text("account"), "other")
	testenv.Equal(t, "the earlier options", strings.Join(earlier.SbatchOptions, " "), "--exclusive --account=lab")
}

func TestFlagAndSbatchOptionOfOneNameAreRefused(t *testing.T) {
	_, problems := load(t, "run: train", Flags{Slurm: SlurmFlags{Partition: "a", Options: []string{"-p b"}}})
	testenv.Equal(t, "the problem", problems.Error(), "--sbatch-option=-p b would replace --partition")
}
