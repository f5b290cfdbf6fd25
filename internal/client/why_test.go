//go:build unix

package client_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func TestWhySaysWhatHasChangedSinceTheLastSuccess(t *testing.T) {
	u, fake := newFakeUser(t, map[string]string{"train.py": "one", "same.py": ""})
	success := finishedRun(t, u, "{name: job, run: 'true', envs: {LR: 1}}", 0, nil)
	u.Status(success)
	u.Write(map[string]string{"train.py": "changed"})
	r := u.Submit("{name: job, run: 'true', envs: {LR: 2}, resources: {time: 5m}}")
	fake.Start(t, r.ID())
	fake.Print(t, r.ID(), "Traceback (most recent call last):\n  File \"train.py\", line 1\nKeyError: 'lr'\n")
	fake.Finish(t, r.ID(), 1)

	verdict, err := r.Why(t.Context(), u.Status(r))
	testenv.Must(t, err)

	clienttest.Equal(t, "the cause", verdict.Cause, "user-exception")
	clienttest.Equal(t, "the run that it is compared with", verdict.Changed.Since, success.ID())
	clienttest.Equal(t, "the changed files", verdict.Changed.Files, []string{"sortie.yaml", "train.py"})
	clienttest.Contains(t, strings.Join(verdict.Changed.Settings, "\n"), `LR was "1" and is "2"`, `time was unset and is "5m"`)
}

func TestWhyOfASweepWithoutValues(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	r := listedRun(t, u, run.Failed, 0)
	view := run.View{
		Summary: r.Entry.Run,
		Sweep:   &plan.Sweep{Metric: "loss"},
		Trials:  []run.TrialView{{Trial: 1, State: run.Succeeded}, {Trial: 2, State: run.Failed}},
	}
	view.Reason = run.ReasonExited

	verdict, err := r.Why(t.Context(), view)
	testenv.Must(t, err)

	clienttest.Equal(t, "the summary", verdict.Summary, "no trial gave a value of loss")
}

func TestOnlyYAMLFilesAreRules(t *testing.T) {
	u := clienttest.NewUser(t, nil)
	testenv.Write(t, u.Home.RulesDir(), map[string]string{"notes.txt": "[", ".hidden.yaml": "["})
	_, err := client.LoadRules(u.Home)
	testenv.Must(t, err)

	testenv.Write(t, u.Home.RulesDir(), map[string]string{"broken.yml": "["})
	_, err = client.LoadRules(u.Home)
	clienttest.Contains(t, fmt.Sprint(err), "broken.yml")
}
