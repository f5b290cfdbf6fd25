//go:build unix

package gpu

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/test/testenv"
)

var pool = []GPU{{"0", "GPU-aaa", "NVIDIA A10"}, {"1", "GPU-bbb", "NVIDIA A100-SXM4-80GB"}}

// hostThatSays returns the variables of a host whose nvidia-smi prints these lines.
func hostThatSays(t *testing.T, lines string) shell.Environ {
	return shell.Environ{"PATH": testenv.Dir(t, map[string]string{"nvidia-smi": "#!/bin/sh\necho '" + lines + "'\n"})}
}

func TestOnlyVisibleGPUsAreListed(t *testing.T) {
	env := hostThatSays(t, "a warning\n0, GPU-aaa, NVIDIA A10\n1, GPU-bbb, NVIDIA A100-SXM4-80GB")
	if got := List(t.Context(), env); !slices.Equal(got, pool) {
		t.Errorf("with no limit there are %v", got)
	}
	for visible, want := range map[string][]GPU{"": nil, "1": pool[1:], "GPU-a": pool[:1], "1, 0": pool} {
		env[Visible] = visible
		if got := List(t.Context(), env); !slices.Equal(got, want) {
			t.Errorf("%q gives %v", visible, got)
		}
	}
}

func TestLoadsLeaveOutWhatIsNotKnown(t *testing.T) {
	env := hostThatSays(t, "0, GPU-aaa, 75 %, 1 MiB, 4 MiB\n1, GPU-bbb, [N/A], [N/A], [N/A]")
	if got := fmt.Sprint(Loads(t.Context(), env)); got != "[{75 1048576 4194304}]" {
		t.Errorf("the loads are %s", got)
	}
}

func TestTypesMatchByWholeWords(t *testing.T) {
	for wanted, want := range map[string][]GPU{"a10": pool[:1], "A100-80GB": pool[1:], "nvidiaA10": pool[:1], "H100": pool} {
		if got := OfType(pool, wanted); !slices.Equal(got, want) {
			t.Errorf("%s gives %v", wanted, got)
		}
	}
}

func TestASmallRunCannotPassALargeOneThatWaits(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		first, err := Acquire(t.Context(), dir, pool, 1, func() { t.Error("the first run waits") })
		testenv.Must(t, err)

		notices := 0
		large := make(chan *Lease)
		go func() {
			lease, err := Acquire(t.Context(), dir, pool, 2, func() { notices++ })
			if err != nil {
				t.Error(err)
			}
			large <- lease
		}()
		synctest.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if _, err := Acquire(ctx, dir, pool, 1, func() {}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the small run ends with %v", err)
		}

		first.Release()
		lease := <-large
		defer lease.Release()
		if !slices.Equal(lease.GPUs, pool) || notices != 1 {
			t.Errorf("the large run has %v, after %d notices", lease.GPUs, notices)
		}
	})
}
