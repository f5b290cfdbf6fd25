package jobfile_test

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/test/testenv"
)

func loadWithFlags(t *testing.T, yaml string, flags jobfile.Flags) (*jobfile.Job, problem.List) {
	dir := testenv.Dir(t, map[string]string{"sortie.yaml": "run: train\n" + yaml, "data/table": ""})
	return jobfile.Load(filepath.Join(dir, "sortie.yaml"), flags)
}

func TestTheFlagBeatsTheJobFileWhichBeatsTheTarget(t *testing.T) {
	t.Setenv("HOOK", "https://shell.example/s3cret")
	ofTarget := plan.Notify{URL: "https://target.example/s3cret"}
	for _, c := range []struct{ file, flag, wantWebhook, wantMail string }{
		{"", "", ofTarget.URL, ""},
		{"notify: https://file.example/s3cret", "", "https://file.example/s3cret", ""},
		{"notify: https://file.example/s3cret", "https://flag.example/s3cret", "https://flag.example/s3cret", ""},
		{"notify: ${HOOK}", "", "https://shell.example/s3cret", ""},
		{"notify: mailto:me@lab.example", "", "", "me@lab.example"},
		{"", "none", "", ""},
	} {
		job, problems := loadWithFlags(t, c.file, jobfile.Flags{Notify: c.flag})
		testenv.Must(t, problems.Err())
		job.Plan.Target.Traits.SendsMail = true
		webhook, problems := jobfile.TakeNotify(job.Plan, ofTarget)
		stored, err := json.Marshal(job.Plan)
		testenv.Must(t, err)
		if webhook != c.wantWebhook || job.Plan.Notify.Mail != c.wantMail || problems != nil || strings.Contains(string(stored), "s3cret") {
			t.Errorf("%q and %q give %q, %v and the plan %s", c.file, c.flag, webhook, problems, stored)
		}
		if isPrivate := len(job.Private()) > 0; isPrivate != strings.Contains(c.file, "s3cret") {
			t.Errorf("with %q, these files are not sent: %q", c.file, job.Private())
		}
	}
}

func TestARerunFindsTheWebhookInTheJobFile(t *testing.T) {
	job, _ := loadWithFlags(t, "notify: https://file.example/s3cret", jobfile.Flags{})
	first, _ := jobfile.TakeNotify(job.Plan, plan.Notify{})
	rerun, _ := jobfile.Revise(job.Plan, jobfile.Flags{})
	if again, problems := jobfile.TakeNotify(rerun, plan.Notify{}); again != first || problems != nil {
		t.Errorf("the rerun has %q and %v, want %q", again, problems, first)
	}
}

func TestBadValuesForChainsAndNoticesAreRefused(t *testing.T) {
	for want, flags := range map[string]jobfile.Flags{
		"no webhook and no mail address": {Notify: "ntfy.example/s3cret"},
		"does not start with a name":     {Inputs: []string{"run:prep/data"}},
		"names no run":                   {Inputs: []string{"data=run:/data"}},
		"leads out of":                   {Inputs: []string{"data=run:prep/../secrets"}},
		"--after is empty":               {After: []string{""}},
	} {
		_, problems := loadWithFlags(t, "", flags)
		if said := problems.Error(); !strings.Contains(said, want) || strings.Contains(said, "s3cret") {
			t.Errorf("want %q, got %q", want, said)
		}
	}
}

func TestAnInputFlagTakesThePlaceOfTheInputThatItReplaces(t *testing.T) {
	flags := jobfile.Flags{Inputs: []string{"data=run:prep/out/", "model=run:tune.best"}}
	job, problems := loadWithFlags(t, "inputs: {data: ./data}", flags)
	testenv.Must(t, problems.Err())
	want := []plan.Input{
		{Name: "data", Data: plan.Data{Run: "prep", Path: "out"}, At: "data"},
		{Name: "model", Data: plan.Data{Run: "tune.best"}},
	}
	if got := job.Plan.Roles[0].Inputs; !slices.Equal(got, want) {
		t.Errorf("the inputs are %+v, want %+v", got, want)
	}
}
