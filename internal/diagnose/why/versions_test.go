package why

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// raisedBetween returns the diagnosis of an error that trl meets in peft.
func raisedBetween(t *testing.T, exception string) diagnose.Diagnosis {
	reading, err := diagnose.NewBook(nil).Read("main/0", strings.NewReader(`Traceback (most recent call last):
  File "/proj/train.py", line 9, in <module>
  File "/cache/venv/lib/python3.12/site-packages/trl/trainer.py", line 4, in train
  File "/cache/venv/lib/python3.12/site-packages/peft/model.py", line 7, in step
`+exception))
	testenv.Must(t, err)
	return diagnose.Judge(diagnose.Failed, reading)
}

func installed(versions map[string]string) map[string]run.Packages {
	return map[string]run.Packages{"main": {Versions: versions, Folders: []string{"/link/venv/lib/python3.12/site-packages"}}}
}

func TestAnErrorBetweenPackagesNamesTheirVersionsAndWhatWorked(t *testing.T) {
	now := installed(map[string]string{"trl": "0.9", "peft": "0.15", "attrs": "2", "new": "1"})
	then := installed(map[string]string{"trl": "0.9", "peft": "0.14", "attrs": "1"})
	var success *Success
	c := failedCase(nil)
	c.Plan.Roles[0].Environment.Requirements = "r.txt"
	c.Packages = func() map[string]run.Packages { return now }
	c.LastSuccess = func() *Success { return success }
	mismatch := raisedBetween(t, "AttributeError: 'Cache' object has no attribute 'size'")
	other := raisedBetween(t, "KeyError: 'q_proj'")

	expect(t, c.Explain(mismatch), "(trl 0.9, peft 0.15) | pin versions of peft and trl that belong together in r.txt")
	expect(t, c.Explain(other), "user-exception | peft raised KeyError: 'q_proj' (trl 0.9, peft 0.15) | it was raised in peft, called by trl")

	success = &Success{Packages: then}
	expect(t, c.Explain(mismatch), "| go back to what worked: pin peft==0.14")
	expect(t, c.Explain(other), "user-exception | ")
	success.IsSameJob = true
	expect(t, c.Explain(other), "python-version-conflict | peft raised")

	const want = "[peft was 0.14 and is 0.15 attrs was 1 and is 2 new 1 is new]"
	if got := fmt.Sprint(PackageChanges(then, now, other)); got != want {
		t.Errorf("the changes are %s", got)
	}
	if got := PackageChanges(nil, now, other); got != nil {
		t.Errorf("a run without a record differs in %s", got)
	}

	other.Calls.Folder = "/home/conda/envs/own/lib/python3.12/site-packages"
	expect(t, c.Explain(other), "user-exception | peft raised KeyError: 'q_proj' | ")
}

func TestAdviceFitsThePlaceOfTheFailure(t *testing.T) {
	offline := logged("no-network", "", "")
	c := failedCase(nil)
	c.Plan.Roles[0].Environment.Requirements = "r.txt"
	expect(t, c.Explain(offline), "the job's machine could not reach a server")

	c.Plan.Target.Traits.MayEvict = true
	expect(t, c.Explain(offline), "| as logged |")

	c.View.Cause = new(plan.Builder)
	expect(t, c.Explain(offline), "the build, on the login node, could not")
	expect(t, c.Explain(logged("host-oom", "", "")), "MAX_JOBS")
	expect(t, c.Explain(logged("gpu-not-visible", "", "")), "the login node has none")

	c.Plan.Target.BuildInJob = true
	expect(t, c.Explain(offline), "take `build: job` off the target")
}
