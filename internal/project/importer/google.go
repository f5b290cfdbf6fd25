package importer

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

var (
	machineName = text.Pattern(`^(n1|n2d?|e2)-(standard|highmem|highcpu)-(\d{1,3})$`)
	// These give the megabytes for each CPU of a class of machine.
	memoryOfN1     = map[string]int{"standard": 3840, "highmem": 6656, "highcpu": 921}
	memoryOfOthers = map[string]int{"standard": 4096, "highmem": 8192, "highcpu": 1024}

	gpuAffixes = strings.NewReplacer("NVIDIA-", "", "TESLA-", "", "H100-MEGA-80GB", "H100-MEGA", "H100-80GB", "H100", "-141GB", "")
)

// setSize gives the CPUs and memory of a Google machine type, which hold on every target.
func setSize(resources *mapping, machine string) {
	m := machineName().FindStringSubmatch(machine)
	if m == nil {
		return
	}
	family, class := m[1], m[2]
	cpus := atoi(m[3])
	each := memoryOfOthers[class]
	if family == "n1" {
		each = memoryOfN1[class]
	}
	resources.set("cpus", cpus)
	resources.set("memory", megabytes(cpus*each))
}

// setGoogleGPUs takes a model by any of Google's names. from is where the source has it.
func setGoogleGPUs(resources *mapping, from *value, model string, count int) {
	if model == "" || count == 0 {
		return
	}
	model = strings.ToUpper(strings.ReplaceAll(path.Base(model), "_", "-"))
	model = gpuAffixes.Replace(model)
	if model == "K80" || model == "P4" || model == "P100" {
		successor := "T4"
		if count > 4 { // no machine has more of those
			successor = "V100"
		}
		from.drop(fmt.Sprintf("sortie's Google targets have no %s, so the job asks for %s", model, successor))
		model = successor
	}
	resources.set("accelerators", fmt.Sprint(model, ":", count))
}

// vertexTarget makes the target a vertex one. What is empty becomes a word in capitals, for the user to replace.
func (c *conversion) vertexTarget(project, region string) {
	c.target = []string{"cloud", "--kind", "vertex", "--project", cmp.Or(project, "PROJECT"), "--region", cmp.Or(region, "REGION")}
}

// gceTarget is like vertexTarget, for a gce target.
func (c *conversion) gceTarget(project, zone string) {
	c.target = []string{"cloud", "--kind", "gce", "--project", cmp.Or(project, "PROJECT"), "--zone", cmp.Or(zone, "ZONE")}
}
