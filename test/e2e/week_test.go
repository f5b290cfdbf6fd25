//go:build e2e && linux

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// dayOfTheWeek runs the commands under a heading of the guide, in one shell. ssh has a config of the test's own.
func (u *user) dayOfTheWeek(day string) *session {
	u.t.Helper()
	_, rest, _ := strings.Cut(readFile(u.t, "../../docs/guides/week.md"), "\n## "+day)
	section, _, _ := strings.Cut(rest, "\n## ")

	script := `ssh() { command ssh -F "$SSH_CONFIG" "$@"; }; sortie() { "$0" "$@"; }` + "\n"
	for _, block := range strings.Split(section, "```sh\n")[1:] {
		commands, _, _ := strings.Cut(block, "```")
		script += strings.ReplaceAll(commands, "~/.ssh/config", `"$SSH_CONFIG"`)
	}
	return u.commandOf("sh", "-ec", script, quickBinary()).run().exits(0)
}

func TestGuideToAWeekOfResearch(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.addTarget("cedar")
	u.copyExample("week")
	hook := u.newWebhook()
	laptop := testenv.Dir(t, map[string]string{"config": "Host other\n    User with-no-line-break"})
	u.env = append(u.env, "SSH_CONFIG="+laptop+"/config", "WEBHOOK="+hook.url)

	u.dayOfTheWeek("Monday").says("wrote 200 points", "trained for 2 epochs", "Python 3")

	// A real training would still be going when the next run is submitted.
	wait, finishTraining := u.gate("go")
	u.job(readFile(t, u.dir+"/sortie.yaml") + "setup: '" + wait + "'\n")
	ids := strings.Fields(u.dayOfTheWeek("Tuesday").out())
	finishTraining()
	u.awaitAgents(ids...)
	hook.wantMessages(t, map[string][]string{"score": {"succeeded on cedar", "also: train"}})

	u.dayOfTheWeek("Wednesday").says("worst error 0.0", "work/model.json")
	collectedInto := filepath.Join(u.dir, "sortie-runs", ids[0])
	collected, _ := filepath.Glob(collectedInto + "/*/*")
	equal(t, "what was collected", strings.Join(collected, " "), collectedInto+"/work/model.json")

	u.write(map[string]string{"evaluate.py": "print('today:', open('model.json').read())\n"})
	u.dayOfTheWeek("Thursday").says(`today: {"slope": `, "made from", ids[0])

	u.dayOfTheWeek("Friday").says("python3 evaluate.py", "cedar holds")
	u.try("status", "dev").exits(1).says(`there is no run "dev"`)
}
