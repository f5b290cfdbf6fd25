//go:build unix

package preflight

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

// reviewJobFile writes a job file below dir, and reviews it for a target that has no srun.
func reviewJobFile(t *testing.T, dir, name, yaml string) problem.List {
	t.Helper()
	testenv.Write(t, dir, map[string]string{name: yaml})
	job, problems := jobfile.Load(filepath.Join(dir, name), jobfile.Flags{})
	testenv.Must(t, problems.Err())
	tree := files.Scan(t.Context(), files.Options{Dir: job.Workdir, MaxBytes: 1 << 20, MaxFiles: 100})
	var probed []target.Probed
	if strings.Contains(yaml, "# no Slurm") {
		probed = []target.Probed{{Paths: map[string]string{"srun": ""}}}
	}
	problems, _ = Review(job.Plan, tree, probed)
	return problems
}

func TestAJobFileInASubfolderGetsItsWorkdir(t *testing.T) {
	dir := testenv.Dir(t, map[string]string{"train.py": "", "requirements.txt": ""})
	for _, c := range []struct{ name, yaml, want string }{
		{name: "jobs/a.yaml", yaml: "run: python3 train.py", want: "`workdir: ..` in a job file that lies in jobs/"},
		{name: "jobs/a.yaml", yaml: "run: srun python3 train.py", want: "`workdir: ..` in"},
		{name: "jobs/a.yaml", yaml: "run: python3 ../train.py", want: "`workdir: ..` in a job file that lies in jobs/, and write the path as train.py"},
		{name: "jobs/a.yaml", yaml: "{environment: {requirements: requirements.txt}, run: 'true'}", want: "`workdir: ..` in"},
		{name: "jobs/gpu/a.yaml", yaml: "run: python3 train.py", want: "`workdir: ../..` in"},
	} {
		problems := reviewJobFile(t, dir, c.name, c.yaml)
		if len(problems) != 1 || !strings.Contains(problems[0].Fix, c.want) {
			t.Errorf("%s with %q gives %+v", c.name, c.yaml, problems)
		}
	}
	testenv.Equal(t, "the problems after the fix", len(reviewJobFile(t, dir, "jobs/a.yaml", "{workdir: .., run: python3 train.py}")), 0)
}

func TestWhatABatchScriptNeedsIsCheckedBeforeTheQueue(t *testing.T) {
	dir := testenv.Dir(t, map[string]string{".env": "A=1", "big.sif": "", "small.sif": "", ".gitignore": "big.sif"})
	for run, want := range map[string]string{
		"make; srun -N 2 apptainer exec --env-file .env small.sif a": "error: to send it, add a line `!.env` to .sortieignore",
		"singularity run --env-file=./.env small.sif":                "error: to send it, add a line `!.env` to .sortieignore",
		"apptainer exec big.sif a":                                   "error: add `inputs: {image: ./big.sif}` to the job file",
		"if true; then apptainer exec big.sif a; fi":                 "warning: add `inputs: {image: ./big.sif}` to the job file",
		"make; srun a; echo done # no Slurm":                         "error: pick a Slurm target with --on, or use `num_nodes` and `procs_per_node` in its place",
		"echo A=2 > .env; apptainer exec --env-file .env small.sif":  "",
		"apptainer build big.sif a.def":                              "",
		"echo apptainer exec big.sif":                                "",
		"srun --chdir=/there python3 missing.py":                     "",
		"srun -w python missing.py":                                  "",
	} {
		var got []string
		for _, p := range reviewJobFile(t, dir, "sortie.yaml", "run: |\n  "+run) {
			got = append(got, string(p.Severity)+": "+p.Fix)
		}
		testenv.Equal(t, run, strings.Join(got, "; "), want)
	}
}
