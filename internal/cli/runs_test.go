//go:build unix

package cli

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/test/testenv"
)

func (u *user) names(flags ...string) string {
	u.t.Helper()
	var names []string
	for _, r := range u.list(flags...) {
		names = append(names, r.Name)
	}
	return strings.Join(names, " ")
}

// twoProjects plays three runs of the user's project, and then one of another. It leaves the user in the first.
func twoProjects(t *testing.T) (u *user, other string) {
	u, _ = newFakeUser(t, nil)
	u.finish(u.submit("--name", "train-a", "--", "true"), "", 0)
	u.finish(u.submit("--name", "train-b", "--", "false"), "", 1)
	u.submit("--name", "eval", "--", "true")

	other = filepath.Join(testenv.Dir(t, map[string]string{"other/a": ""}), "other")
	t.Chdir(other)
	u.finish(u.submit("--name", "foreign", "--", "false"), "", 1)
	t.Chdir(u.Project)
	return u, other
}

func TestLsPutsThisProjectFirstAndFilters(t *testing.T) {
	u, other := twoProjects(t)
	for flags, want := range map[string]string{
		"":                             "eval train-b train-a foreign",
		"--project .":                  "eval train-b train-a",
		"--project other":              "foreign",
		"--project " + other:           "foreign",
		"--name train-*":               "train-b train-a",
		"--name train":                 "",
		"--state failed":               "train-b foreign",
		"--since 1h --name eval":       "eval",
		"--until 1h":                   "",
		"--since 2100-01-01":           "",
		"--until 2100-01-01 --name e*": "eval",
	} {
		testenv.Equal(t, "ls "+flags, u.names(strings.Fields(flags)...), want)
	}
	u.ok("ls").says("PROJECT", "other")

	t.Chdir(t.TempDir())
	testenv.Equal(t, "outside any project", u.names(), "foreign eval train-b train-a")
}

func TestMoments(t *testing.T) {
	zone := time.FixedZone("", -5*60*60)
	now := time.Date(2026, 3, 31, 12, 0, 0, 0, zone)
	for given, want := range map[string]string{
		"36h":                  "2026-03-30T05:00:00Z",
		"2026-03-01":           "2026-03-01T05:00:00Z",
		"2026-03-01 14:30":     "2026-03-01T19:30:00Z",
		"2026-03-01T14:30:00Z": "2026-03-01T14:30:00Z",
	} {
		got, err := parseMoment("since", given, now)
		testenv.Must(t, err)
		testenv.Equal(t, given, got.UTC().Format(time.RFC3339), want)
	}
}

func TestRmPicksOnlyThisProjectsFinishedRuns(t *testing.T) {
	u, _ := twoProjects(t)
	u.ok("rm", "--older-than", "1h").says("no run matches")
	u.ok("rm", "--state", "failed", "--dry-run").says("train-b", "--all-projects would add 1 run")
	testenv.Equal(t, "after a dry run", u.names(), "eval train-b train-a foreign")

	u.ok("rm", "--state", "failed")
	testenv.Equal(t, "after --state", u.names(), "eval train-a foreign")
	u.ok("rm", "--older-than", "0s", "--all-projects", "--force")
	testenv.Equal(t, "after --older-than", u.names(), "eval")
}

func TestRmByFilterSparesWhatWasNeverCollected(t *testing.T) {
	u, fake := newFakeUser(t, nil)
	u.finish(u.submit("--name", "empty", "--", "true"), "", 0)
	id := u.submit("--name", "precious", "--", "true")
	clienttest.WriteOutputs(t, fake, id, map[string]string{"model": "weights"})
	u.finish(id, "", 0)

	u.try("rm", "--state", "succeeded").exits(1).says("was never collected")
	testenv.Equal(t, "what is left", u.names(), "precious")
}

func TestWrongPicks(t *testing.T) {
	u := newUser(t, nil)
	for args, want := range map[string]string{
		"ls --since yesterday":        "neither an age nor a date",
		"ls --show loss":              "--metric NAME",
		"rm --state running":          "succeeded",
		"rm --state= --older-than 1d": "--state is empty",
		"rm --older-than=":            "--older-than is empty",
		"rm --all-projects":           "needs to know which",
		"rm latest --state failed":    "does not go with naming",
		"cat results.json":            "sortie cat latest results.json",
		"collect --include=":          "is no pattern",
		"files --code --trials all":   "do not go together",
	} {
		u.try(strings.Fields(args)...).exits(2).prints("").says(want)
	}
}

func TestStatusAndLsSayWhatARunIsAndTakes(t *testing.T) {
	u := newUser(t, map[string]string{
		"train.sh": `head -c 3000000 /dev/zero >model; echo '{"step": 1, "loss": 0.25}' >>"$SORTIE_METRICS"`,
	})
	for _, args := range []string{"init", "-c user.name=a -c user.email=a@example.test commit --allow-empty -m a"} {
		testenv.Must(t, exec.Command(testenv.Program(t, "git"), strings.Fields(args)...).Run())
	}
	u.ok("run", "--no-collect", "--", "sh", "train.sh")

	status := decode[statusResult](u.ok("status", "--json"))
	folder := filepath.Join(u.Root("there"), "runs", status.ID)
	testenv.Equal(t, "the folders", status.Folder.Path+" "+status.Folder.Work, folder+" "+folder+"/job/files/work")
	u.ok("status").says(folder, "2.9 MB in ", ", with uncommitted changes")

	u.ok("ls", "--show", "command,size", "--metric", "loss").says("sh train.sh", "2.9 MB", "0.25")
	r := decode[[]listedRun](u.ok("ls", "--json", "--show", "command", "--metric", "loss", "--metric", "none"))[0]
	testenv.Equal(t, "the extras", fmt.Sprint(r.Command, " ", len(r.Metrics), *r.Metrics["loss"], r.Bytes), "sh train.sh 1 0.25 <nil>")

	u.ok("files").says("2.9 MB", "work/model")
	u.ok("gc", "--dry-run", "--on", "there").says("there holds 2.9 MB", "runs", status.ID)
}
