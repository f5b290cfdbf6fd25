//go:build unix

package gpu

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/test/testenv"
)

var pool = []GPU{
	{Index: "0", UUID: "GPU-aaa", Name: "NVIDIA A10"},
	{Index: "1", UUID: "GPU-bbb", Name: "NVIDIA A100-SXM4-80GB"},
}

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

func TestTrafficIsThatOfTheGPUsInSight(t *testing.T) {
	env := hostThatSays(t, "0, GPU-aaa, 60 %\n1, GPU-bbb, 0 %\n2, GPU-ccc, [N/A]")
	for visible, want := range map[string]Traffic{"0,1,2": Moving, "1": AtRest, "1,2": UnknownTraffic, "": UnknownTraffic} {
		env[Visible] = visible
		testenv.Equal(t, "the traffic of "+visible, TrafficOf(t.Context(), env), want)
	}
}

func TestLoadsLeaveOutWhatIsNotKnown(t *testing.T) {
	env := hostThatSays(t, "0, GPU-aaa, 75 %, 1 MiB, 4 MiB\n1, GPU-bbb, [N/A], [N/A], [N/A]")
	if got := fmt.Sprint(Loads(t.Context(), env)); got != "[{GPU-aaa 75 1048576 4194304}]" {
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

// onMachine makes the package see these files in place of /dev and /sys.
func onMachine(t *testing.T, files map[string]string) {
	was := systemRoot
	systemRoot = testenv.Dir(t, files)
	t.Cleanup(func() { systemRoot = was })
}

// amdMachine has a processor, its integrated graphics, and two cards.
var amdMachine = map[string]string{
	"dev/kfd": "",
	"sys/class/kfd/kfd/topology/nodes/0/properties":       "cpu_cores_count 16\nsimd_count 0\n",
	"sys/class/kfd/kfd/topology/nodes/1/properties":       "simd_count 4\ndrm_render_minor 130\n",
	"sys/class/kfd/kfd/topology/nodes/2/properties":       "simd_count 416\ndrm_render_minor 129\n",
	"sys/class/kfd/kfd/topology/nodes/3/properties":       "simd_count 416\ndrm_render_minor 128\n",
	"sys/class/drm/renderD130/device/mem_info_vram_total": "536870912\n",
	"sys/class/drm/renderD129/device/product_name":        "AMD Instinct MI210\n",
	"sys/class/drm/renderD128/device/mem_info_vram_total": "68702699520\n",
	"sys/class/drm/renderD128/device/mem_info_vram_used":  "1000\n",
	"sys/class/drm/renderD128/device/gpu_busy_percent":    "97\n",
}

func TestAMDsGPUsAreListedAndMeasured(t *testing.T) {
	onMachine(t, amdMachine)
	all := List(t.Context(), nil)
	testenv.Equal(t, "all", fmt.Sprint(all), "[{1 renderD129 AMD Instinct MI210 true} {2 renderD128 AMD GPU true}]")

	env := LimitTo(shell.Environ{Visible: "1,2"}, all[1:])
	testenv.Equal(t, "the variables", fmt.Sprint(env.List()), "[ROCR_VISIBLE_DEVICES=2]")
	testenv.Equal(t, "those in sight", fmt.Sprint(List(t.Context(), env)), fmt.Sprint(all[1:]))
	testenv.Equal(t, "the loads", fmt.Sprint(Loads(t.Context(), env)), "[{renderD128 97 1000 68702699520}]")
}

func TestALimitUsesTheVariableOfTheMachinesVendor(t *testing.T) {
	both := shell.Environ{Visible: "2,3", visibleAMD: "2,3"}
	for _, c := range []struct {
		machine map[string]string
		env     shell.Environ
		ids     []string
		want    string
	}{
		{nil, both, []string{"3"}, "[CUDA_VISIBLE_DEVICES=3 ROCR_VISIBLE_DEVICES=2,3]"},
		{nil, shell.Environ{visibleAMD: "2,3"}, []string{"3"}, "[ROCR_VISIBLE_DEVICES=3]"},
		{amdMachine, both, []string{"3"}, "[ROCR_VISIBLE_DEVICES=3]"},
		{amdMachine, nil, nil, "[CUDA_VISIBLE_DEVICES= ROCR_VISIBLE_DEVICES=]"},
	} {
		onMachine(t, c.machine)
		limited := Limit(c.env, c.ids)
		testenv.Equal(t, fmt.Sprint(c.env), fmt.Sprint(limited.List()), c.want)
		testenv.Equal(t, "the count", Count(t.Context(), limited), len(c.ids))
	}
}

// request asks for some of the pool, on a host whose GPUs do what loads says.
func request(dir string, count int, loads *[]Load) Request {
	return Request{LockDir: dir, Pool: pool, Count: count, Loads: func() []Load { return *loads }, Waiting: func(string) {}}
}

// acquireLater makes a request in the background, and returns once it waits.
func acquireLater(t *testing.T, r Request) <-chan *Lease {
	result := make(chan *Lease)
	go func() {
		lease, err := r.Acquire(t.Context())
		if err != nil {
			t.Error(err)
		}
		result <- lease
	}()
	synctest.Wait()
	return result
}

func TestASmallRunCannotPassALargeOneThatWaits(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		var idle []Load
		first, err := request(dir, 1, &idle).Acquire(t.Context())
		testenv.Must(t, err)

		notices := 0
		both := request(dir, 2, &idle)
		both.Waiting = func(string) { notices++ }
		large := acquireLater(t, both)

		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if _, err := request(dir, 1, &idle).Acquire(ctx); !errors.Is(err, context.DeadlineExceeded) {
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

func TestARunWaitsForAGPUThatAnotherProgramUses(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		loads := []Load{{UUID: "GPU-aaa", Used: 20 << 30, Total: 24 << 30}}
		var why string
		both := request(dir, 2, &loads)
		both.Waiting = func(reason string) { why = reason }
		otherEnds := time.Now().Add(time.Minute)
		both.Loads = func() []Load {
			if time.Now().Before(otherEnds) {
				return loads
			}
			return nil
		}
		large := acquireLater(t, both)
		if !strings.HasPrefix(why, "it needs 2 GPUs, and other programs are using 1 of the 2;") {
			t.Errorf("the large run waits since %q", why)
		}

		small, err := request(dir, 1, &loads).Acquire(t.Context())
		testenv.Must(t, err)
		testenv.Equal(t, "the small run's GPU", small.GPUs[0], pool[1])
		small.Release()

		lease := <-large
		defer lease.Release()
		testenv.Equal(t, "it has waited for the other program", time.Now().Before(otherEnds), false)
		testenv.Equal(t, "the large run's GPUs", len(lease.GPUs), 2)
	})
}

func TestTheLeastUsedGPUIsTaken(t *testing.T) {
	for name, c := range map[string]struct {
		first, second Load
		mayShare      bool
		want          GPU
	}{
		"both idle":           {first: Load{Used: 9 << 20}, second: Load{Used: 4 << 20}, want: pool[0]},
		"a desktop":           {first: Load{Used: 900 << 20}, want: pool[1]},
		"a small job":         {first: Load{Busy: 90, Used: 400 << 20}, second: Load{Used: 900 << 20}, want: pool[1]},
		"sharing the emptier": {first: Load{Used: 20 << 30}, second: Load{Used: 10 << 30}, mayShare: true, want: pool[1]},
	} {
		c.first.UUID = pool[0].UUID
		c.second.UUID = pool[1].UUID
		r := request(t.TempDir(), 1, &[]Load{c.first, c.second})
		r.MayShare = c.mayShare
		lease, err := r.Acquire(t.Context())
		testenv.Must(t, err)
		testenv.Equal(t, name, fmt.Sprint(lease.GPUs), fmt.Sprint([]GPU{c.want}))
		lease.Release()
	}
}
