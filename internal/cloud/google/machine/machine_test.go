package machine

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

func TestSmallestTypeThatFits(t *testing.T) {
	type r = plan.Resources
	for want, asked := range map[string]r{
		"e2-standard-4 (4 CPUs, 16 GB)":           {},
		"e2-highmem-2 ":                           {CPUs: 1, Memory: units.GB},
		"e2-highcpu-16 ":                          {CPUs: 12},
		"n2-highmem-32 ":                          {Memory: 200 * units.GB},
		"n1-highmem-4 (4 CPUs, 26 GB, 1 x T4)":    {GPUs: 1},
		"g2-standard-96 ":                         {GPUs: 8},
		"n1-standard-16 ":                         {GPUs: 2, GPUType: "nvidia-tesla-v100", CPUs: 9},
		"a2-highgpu-4g ":                          {GPUs: 4, GPUType: "a100"},
		"a2-ultragpu-1g ":                         {GPUs: 1, GPUType: "A100-80GB"},
		"g2-standard-8 (8 CPUs, 32 GB, 1 x L4)":   {InstanceType: "g2-standard-8"},
		"g2-standard-24 ":                         {InstanceType: "g2-standard-24", GPUs: 2},
		"n1-standard-8 (8 CPUs, 30 GB)":           {InstanceType: "n1-standard-8"},
		"c9-new-4":                                {InstanceType: "c9-new-4"},
		"no machine (1 x V100) has 9 CPUs":        {GPUs: 1, GPUType: "V100", CPUs: 9},
		"no machine has 3 x A100":                 {GPUs: 3, GPUType: "A100"},
		"Google offers no e2-standard-4 (1 x T4)": {InstanceType: "e2-standard-4", GPUs: 1},
		"sortie knows of no GPU K80":              {GPUs: 1, GPUType: "K80"},
		"t2a-standard-4 is an ARM machine":        {InstanceType: "t2a-standard-4"},
	} {
		found, err := Fit(asked, Vertex)
		got := found.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%+v gives %q, want %q", asked, got, want)
		}
	}
}
