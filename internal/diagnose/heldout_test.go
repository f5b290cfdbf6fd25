package diagnose

import (
	"slices"
	"testing"
)

// These logs were gathered by their errors. Rules are not tuned on them, so they show when a change does harm.
func TestAccuracyOnHeldOutLogs(t *testing.T) {
	var right, wrong, alarms int
	all := cases(t, "testdata/held-out")
	for _, c := range all {
		cause := diagnose(t, Untold, c["log"]).Cause
		switch {
		case cause == c["cause"]:
			right++
		case c["cause"] == None:
			alarms++
		case !slices.Contains([]string{None, Unknown, UserException}, cause):
			wrong++
		}
	}
	t.Logf("of %d logs: %d right, %d with a wrong specific cause, %d false alarms", len(all), right, wrong, alarms)
	if 100*right < 85*len(all) || 100*wrong >= 5*len(all) || alarms > 0 {
		t.Error("want at least 85% right, under 5% with a wrong specific cause, and no false alarms")
	}
}
