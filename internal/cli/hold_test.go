//go:build unix

package cli

import (
	"strings"
	"testing"
)

func TestHoldAndItsGuestsRefuseWhatMakesNoSense(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	u.try("hold", "--", "python").exits(125).says("a hold runs no command of its own")
	u.try("hold", "--idle", "soon").exits(125).says(`--idle cannot be "soon"`)
	u.try("notebook", "--gpus", "1").exits(2).says("--gpus is for a new hold")

	u.submit("--name", "plain", "--", "true")
	u.try("run", "--in", "plain", "--", "true").exits(125).says("is not a hold")
	u.try("run", "--in", "nonesuch", "--", "true").exits(125).says(`there is no run "nonesuch"`)

	u.ok("hold").says("`sortie run --in dev`", "idle for 30m")
	u.try("run", "--in", "dev", "--on", "cedar", "--", "true").exits(125).says("is on there, and not on cedar")
	u.try("run", "--in", "dev", "--gpus", "1", "--", "true").exits(125).says("the hold dev has 0 GPUs")
	u.try("rerun", "dev").exits(125).says("is a hold, and has no command to run again")
}

func TestHoldTellsOfAnEarlierOneOfItsName(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	first := strings.TrimSpace(u.ok("hold").stdout)
	u.ok("hold").says("an earlier run called dev is still queued; `sortie cancel " + first + "` ends it")
}

func TestStatusSaysWhatARunWasMadeFromAndWhereItRuns(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	hold := strings.TrimSpace(u.ok("hold").stdout)
	u.ok("status", hold).says("sortie hold")
	u.submit("--in", "dev", "--", "true")
	u.ok("status").says("in the hold", hold)

	prep := u.submit("--name", "prep", "--", "true")
	u.ok("cancel", prep)
	u.submit("--from", "prep", "--", "true")
	u.ok("status").says("made from", "run "+prep+" (prep): copies of its files")
}
