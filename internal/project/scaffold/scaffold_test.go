package scaffold

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/test/testenv"
)

type contents = map[string]string

const (
	guard  = "if __name__ == '__main__':\n    main()\n"
	works  = "print(1)\n"
	module = "import torch\n\ndef train(model):\n    model.fit()\n"
)

// create writes a job file in the current folder, and returns its role as the parser reads it.
func create(t *testing.T) (*File, plan.Role) {
	t.Helper()
	file, err := Create(t.Context(), nil)
	testenv.Must(t, err)
	job, problems := jobfile.Load("", jobfile.Flags{})
	if problems != nil {
		t.Fatalf("%v, in\n%s", problems, file.render())
	}
	return file, job.Plan.Roles[0]
}

func TestEntryScript(t *testing.T) {
	for _, c := range []struct {
		project contents
		want    string
	}{
		{contents{"train.py": works, "main.py": works, "train.sh": works}, "python3 train.py"},
		{contents{"train.py": works, "main.py": works, ".gitignore": "train.py"}, "python3 main.py"},
		{contents{"scripts/train.sh": works, "model.py": works}, "bash scripts/train.sh"},
		{contents{"train.R": works, "plots.R": works}, "Rscript train.R"},
		{contents{"src/train.py": works}, "python3 src/train.py"},
		{contents{"src/train.py": works, "src/__init__.py": ""}, "python3 -m src.train"},
		{contents{"net/train.py": works, "net/__init__.py": ""}, "python3 -m net.train"},
		{contents{"net/cli/train.py": works, "net/cli/__init__.py": ""}, "python3 -m net.cli.train"},
		{contents{"net/train.py": "import model\n" + works, "net/model.py": "", "net/__init__.py": ""}, "python3 net/train.py"},
		{contents{"tools/train.py": works, "tools/test.py": works, "demo.py": guard}, "python3 tools/train.py"},
		{contents{"net/__main__.py": works, "tests/__main__.py": works}, "python3 -m net"},
		{contents{"src/net/__main__.py": works, "pyproject.toml": ""}, "python3 -m net"},
		{contents{"src/net/__main__.py": works}, "PYTHONPATH=src python3 -m net"},
		{contents{"train_gpt.py": guard, "sample.py": guard}, "python3 train_gpt.py"},
		{contents{"fit.py": guard, "model.py": works, "setup.py": guard, "test_fit.py": guard}, "python3 fit.py"},
		{contents{"a.py": guard, "b.py": guard + "def main():\n  loss.backward()\n"}, "python3 b.py"},
		{contents{"analysis.R": works}, "Rscript analysis.R"},
		{contents{"-v.py": works}, "python3 ./-v.py"},
		{contents{"my fit.py": works}, "python3 'my fit.py'"},
		{contents{"it's #1 $é.py": works}, `python3 'it'\''s #1 $é.py'`},

		// A module that does nothing when it is run.
		{contents{"train.py": module, "main.py": guard}, "python3 main.py"},
		{contents{"net/train.py": module, "net/main.py": guard, "net/__init__.py": ""}, "python3 -m net.main"},
		{contents{"train.py": module}, unknownRun},
		{contents{"train.py": "", "train.sh": "# to do\n"}, unknownRun},

		// A script that plots.
		{contents{"plot.py": guard, "agent/main.py": guard, "agent/__init__.py": ""}, "python3 -m agent.main"},
		{contents{"plot_training.py": guard, "figures/main.py": guard}, unknownRun},
		{contents{"curves.py": "import matplotlib\n" + guard}, unknownRun},
		{contents{"mnist.py": "import matplotlib, torch\n" + guard}, "python3 mnist.py"},

		{contents{"train_a.py": guard, "train_b.py": guard, "net/main.py": guard}, unknownRun},
		{contents{"a.py": guard, "b.py": guard}, unknownRun},
		{nil, unknownRun},
	} {
		t.Chdir(testenv.Dir(t, c.project))
		file, role := create(t)
		got := string(role.Command.Script)
		if got != c.want || problem.Has(file.Warnings, problem.NoCommand) != (c.want == unknownRun) {
			t.Errorf("%v gives %q and %v, want %q", c.project, got, file.Warnings, c.want)
		}
	}
}

func TestEnvironment(t *testing.T) {
	const pyproject = "[project]\nname = 'x'\ndependencies = [\n  'numpy',\n]\n"
	const conda = "dependencies: [python=3.12]"
	const setup = "setup(install_requires=['numpy'])"
	for _, c := range []struct {
		project contents
		want    plan.Environment
		inImage bool
	}{
		{project: contents{"train.py": works, "requirements.txt": "", "pyproject.toml": pyproject, "Dockerfile": ""}, want: plan.Environment{Requirements: "requirements.txt"}},
		{project: contents{"train.py": works, "requirements.txt": "", "pyproject.toml": pyproject, "uv.lock": ""}, want: plan.Environment{Pyproject: "pyproject.toml"}},
		{project: contents{"train.py": works, "pyproject.toml": pyproject, "DESCRIPTION": ""}, want: plan.Environment{Pyproject: "pyproject.toml"}},
		{project: contents{"train.py": works, "pyproject.toml": "[project]\nname = 'x'\n[tool.hatch.envs.test]\ndependencies = []\n"}},
		{project: contents{"train.py": works, "environment.yaml": "", "requirements.txt": ""}, want: plan.Environment{Conda: "environment.yaml"}},
		{project: contents{"train.R": works, "renv.lock": "", "DESCRIPTION": "", "requirements.txt": ""}, want: plan.Environment{R: "renv.lock"}},
		{project: contents{"train.sh": works, "DESCRIPTION": "", "requirements.txt": ""}, want: plan.Environment{Requirements: "requirements.txt", R: "DESCRIPTION"}},
		{project: contents{"train.py": works, "Dockerfile": ""}, inImage: true},
		{
			project: contents{"conda_environment.yaml": conda, "conda_environment_real.yaml": conda, "setup.py": setup},
			want:    plan.Environment{Conda: "conda_environment.yaml"},
		},
		{project: contents{"env-gpu.yml": conda, "env-macos.yml": conda}, want: plan.Environment{Conda: "env-gpu.yml"}},
		{project: contents{"src/requirements.txt": ""}, want: plan.Environment{Requirements: "src/requirements.txt"}},
		{project: contents{"env.yaml": "task: cartpole"}},
		{
			project: contents{"requirements-training.txt": "", "requirements-dev.txt": "", "requirements-demo.txt": ""},
			want:    plan.Environment{Requirements: "requirements-training.txt"},
		},
		{
			project: contents{"requirements/gpu.txt": "", "requirements/docs.txt": ""},
			want:    plan.Environment{Requirements: "requirements/gpu.txt"},
		},
		{
			project: contents{"net/train.py": works, "net/requirements.txt": ""},
			want:    plan.Environment{Requirements: "net/requirements.txt"},
		},
		{project: contents{"setup.py": setup, "requirements-dev.txt": ""}, want: plan.Environment{Pyproject: "setup.py"}},
		{project: contents{"setup.py": "setup(name='x')"}},
	} {
		t.Chdir(testenv.Dir(t, c.project))
		if _, role := create(t); role.Environment != c.want || (role.Image != nil) != c.inImage {
			t.Errorf("%v gives %+v and the image %v", c.project, role.Environment, role.Image)
		}
	}
}

func TestListsThatAreEquallyLikelyAreOffered(t *testing.T) {
	t.Chdir(testenv.Dir(t, contents{"requirements-cpu.txt": "", "requirements-cuda.txt": ""}))
	file, role := create(t)
	const want = "# environment: {requirements: requirements-cpu.txt}\n" +
		"# environment: {requirements: requirements-cuda.txt}\n"
	if role.Environment.HasPython() || !strings.Contains(file.render(), want) {
		t.Errorf("got:\n%s", file.render())
	}
}

func TestDataFolders(t *testing.T) {
	// A file with this content is made large.
	const large = "large"
	for _, c := range []struct {
		project contents
		want    string
	}{
		{contents{"data/a": ""}, ""},
		{contents{"data/a": "", "notes/a": "", ".gitignore": "data/\nnotes/"}, "data=data"},
		{contents{"data/raw/a": "", "data/README.md": "", ".gitignore": "data/raw"}, "data=data"},
		{contents{"data/.gitkeep": "", ".gitignore": "data/"}, ""},
		{contents{"data/load.py": "", "data/__pycache__/a": "", ".gitignore": "__pycache__"}, ""},
		{contents{"data/a": "", ".sortieignore": "data/"}, ""},
		{contents{"raw-data/a": "", "raw_data/a": "", ".gitignore": "raw*"}, "raw_data=raw-data|raw_data2=raw_data"},
		{contents{"2024 #1's/a": large, "my scans/a": large, "null/a": large}, "data=2024 #1's|my_scans=my scans|null=null"},
		{contents{"checkpoints/a": large, "net/weights": large, "net/model.py": ""}, ""},
	} {
		t.Chdir(testenv.Dir(t, c.project))
		for name, content := range c.project {
			if content == large {
				testenv.Must(t, os.Truncate(name, largeBytes))
			}
		}
		_, role := create(t)
		var got []string
		for _, in := range role.Inputs {
			got = append(got, fmt.Sprint(in.Name, "=", in.At))
		}
		if strings.Join(got, "|") != c.want {
			t.Errorf("%v gives %q, want %q", slices.Sorted(maps.Keys(c.project)), got, c.want)
		}
	}
}

func TestLinkedDataIsAnInput(t *testing.T) {
	t.Chdir(testenv.Dir(t, nil))
	testenv.Must(t, os.Symlink(testenv.Dir(t, contents{"a": ""}), "data"))
	if _, role := create(t); len(role.Inputs) != 1 || role.Inputs[0].At != "data" {
		t.Errorf("the inputs are %v", role.Inputs)
	}
}

func TestScriptIsFoundBeyondTooManyFiles(t *testing.T) {
	many := contents{"train.py": ""}
	for i := range largeFiles + 2 {
		many[fmt.Sprint("data/", i)] = ""
	}
	tree, data := scanApartFromData(t.Context(), files.Options{Dir: testenv.Dir(t, many), MaxBytes: largeBytes, MaxFiles: largeFiles / 2})
	if len(data) != 1 || !projectOf(tree).has("train.py") || tree.Problems != nil {
		t.Errorf("found %v and %d files, with %v", data, len(tree.Files), tree.Problems)
	}
}

func TestNeverReplacesAJobFile(t *testing.T) {
	for _, name := range []string{"sortie.yaml", "sortie.yml"} {
		t.Chdir(testenv.Dir(t, contents{name: "mine"}))
		_, err := Create(t.Context(), nil)
		// As if the file had appeared during the scan.
		lateErr := writeNew(name, "new")
		if !problem.Has(err, problem.JobFileExists) || !problem.Has(lateErr, problem.JobFileExists) {
			t.Errorf("%s gives %v and %v", name, err, lateErr)
		}
		content, _ := os.ReadFile(name)
		all, _ := filepath.Glob("*")
		if string(content) != "mine" || len(all) != 1 {
			t.Errorf("%s holds %q, and lies among %v", name, content, all)
		}
	}
}

func TestHomeFolderIsRefused(t *testing.T) {
	home := testenv.Dir(t, nil)
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	t.Chdir(home)
	if _, err := Create(t.Context(), nil); !problem.Has(err, problem.WorkdirTooWide) || jobfile.FindDefault() != "" {
		t.Errorf("the home folder gives %v", err)
	}
}
