//go:build linux

package googletest

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

// refusal is an error that is not tried again.
const refusal = fakegoogle.Fault(http.StatusBadRequest)

// faults lists what can befall a call. Each says what becomes of the calls that follow it, starting with its own.
var faults = []struct {
	name  string
	first []fakegoogle.Fault
	rest  fakegoogle.Fault
}{
	{name: "error before", first: []fakegoogle.Fault{refusal}},
	{name: "lost reply", first: []fakegoogle.Fault{fakegoogle.LoseReply}},
	{name: "error after", first: []fakegoogle.Fault{fakegoogle.LoseReply, refusal}},
	// To Google, a client that has died is one whose requests no longer take effect.
	{name: "crash", rest: refusal},
}

// A Striker runs a step, one of whose calls by the user meets a fault, and returns the step's error.
type Striker func(x *Target, step func() error) error

// StrikeEveryCall plays a scene once with no fault, and then once for each fault at each call of its step.
// Each pass has a synctest bubble of its own.
func StrikeEveryCall(t *testing.T, scene func(t *testing.T, strike Striker)) {
	var calls []string
	synctest.Test(t, func(t *testing.T) {
		scene(t, func(x *Target, step func() error) error {
			testenv.Must(t, x.intercepted(step, func(id string) fakegoogle.Fault {
				calls = append(calls, id)
				return fakegoogle.NoFault
			}))
			return nil
		})
	})
	if len(calls) == 0 {
		t.Fatal("the step makes no call")
	}

	for struck, id := range calls {
		for _, fault := range faults {
			script := slices.Concat(make([]fakegoogle.Fault, struck), fault.first)
			next := func(string) fakegoogle.Fault {
				if len(script) == 0 {
					return fault.rest
				}
				now := script[0]
				script = script[1:]
				return now
			}
			strike := func(x *Target, step func() error) error { return x.intercepted(step, next) }
			t.Run(fmt.Sprint(fault.name, " ", struck, " ", id), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { scene(t, strike) })
			})
		}
	}
}

// intercepted runs a step, and asks what befalls each of the user's calls meanwhile.
func (x *Target) intercepted(step func() error, faultOf func(id string) fakegoogle.Fault) error {
	x.Cloud.Set(func(s *fakegoogle.Settings) {
		s.Intercept = func(id, caller string) fakegoogle.Fault {
			if caller != fakegoogle.User {
				return fakegoogle.NoFault
			}
			return faultOf(id)
		}
	})
	defer x.Cloud.Set(func(s *fakegoogle.Settings) { s.Intercept = nil })
	return step()
}
