package trace

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestACallIsOneLineWithItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		Enable(&log, "process", "client")
		defer Disable()
		call := Begin(Scheduler, "squeue", "job", 7)
		time.Sleep(1500 * time.Millisecond)
		call.End(errors.New("no\nanswer"), "code", 1)

		_, got, _ := strings.Cut(log.String(), " level=")
		want := `DEBUG msg=scheduler process=client call=squeue job=7 code=1 took=1.5s error="no\nanswer"` + "\n"
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestNothingIsLoggedOnceDisabled(t *testing.T) {
	var log strings.Builder
	Enable(&log)
	Disable()
	Begin(Store, "Get").End(nil)
	if IsEnabled() || log.Len() > 0 {
		t.Errorf("the log has %q", log.String())
	}
}

func TestIsWanted(t *testing.T) {
	for value, want := range map[string]bool{"": false, "0": false, "1": true, "true": true, "false": false} {
		t.Setenv(Variable, value)
		if IsWanted() != want {
			t.Errorf("%s=%s gives %t", Variable, value, !want)
		}
	}
}
