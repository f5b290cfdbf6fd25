package jobfile

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/test/testenv"
)

func TestCredentialsLeaveThePlanAndComeBackForARerun(t *testing.T) {
	vars := filepath.Join(testenv.Dir(t, map[string]string{"vars": "WANDB_API_KEY=hidden-1\nPLAIN=hidden-2\nMAX_TOKENS=512\n"}), "vars")
	job, problems := load(t, `
run: train
secrets: [PLAIN]
envs: {LATER_TOKEN: "${OTHER}-and-more"}
roles:
  a: {envs: {DB_PASSWORD: hidden-3}}
  b: {envs: {DB_PASSWORD: hidden-4}}
`, Flags{EnvFiles: []string{vars}})
	testenv.Must(t, problems.Err())
	p := job.Plan
	p.Target.Setup.Envs = []plan.Env{plan.Literal("HF_TOKEN", "hidden-5"), plan.Literal("DB_PASSWORD", "hidden-6")}
	values, found, problems := TakeSecrets(p)
	testenv.Must(t, problems.Err())

	const want = "[DB_PASSWORD HF_TOKEN WANDB_API_KEY] map[DB_PASSWORD:hidden-3 HF_TOKEN:hidden-5 PLAIN:hidden-2 WANDB_API_KEY:hidden-1] hidden-4 2"
	if got := fmt.Sprintf("%v %v %v %d", found, values.Of(&p.Roles[0]), values.Of(&p.Roles[1])["DB_PASSWORD"], len(job.Private())); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
	if stored, _ := store.Encode(p); strings.Contains(string(stored), "hidden") || !strings.Contains(string(stored), "MAX_TOKENS") || !strings.Contains(string(stored), "LATER_TOKEN") {
		t.Errorf("the plan is %s", stored)
	}

	t.Setenv("HF_TOKEN", "not the target's")
	again, _ := Revise(p, Flags{Envs: []string{"PLAIN=new-one"}})
	again.Target.Setup.Envs = []plan.Env{plan.Literal("HF_TOKEN", "hidden-5")}
	values, _, problems = TakeSecrets(again)
	if got := values.Of(&again.Roles[0]); got["WANDB_API_KEY"] != "hidden-1" || got["DB_PASSWORD"] != "hidden-3" || got["PLAIN"] != "new-one" || got["HF_TOKEN"] != "hidden-5" || problems != nil {
		t.Errorf("a rerun gets %v, and %v", got, problems)
	}
}

func TestCredentialBesideAReferenceIsRefused(t *testing.T) {
	for value, isRefused := range map[string]bool{"postgres://me:hunter2@${HOST}/db": true, "postgres://me:${DB_PASSWORD}@host/db": false} {
		_, problems := load(t, "{run: train, envs: {URL: '"+value+"'}}", Flags{})
		if (problems.Err() != nil) != isRefused || strings.Contains(problems.Error(), "hunter2") {
			t.Errorf("%s gives %v", value, problems)
		}
	}
}
