package gpu

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// AMDDevice exists on a machine whose AMD GPUs can compute.
const AMDDevice = "/dev/kfd"

// systemRoot is where /dev and /sys lie. Tests give it another value.
var systemRoot = "/"

// integratedMemory is the most that the graphics of a processor usually has. Such a GPU is of no use to a job.
const integratedMemory = 2 << 30

// An amdGPU is a device, and the folder in which the kernel describes it.
type amdGPU struct {
	GPU
	folder string
}

// listAMD returns the AMD GPUs that a process is allowed to open, numbered as ROCm numbers them.
// It asks the kernel, since ROCm's tools are seldom on the PATH and change their output between versions.
func listAMD() []amdGPU {
	topology := filepath.Join(systemRoot, "sys/class/kfd/kfd/topology/nodes")
	nodes, _ := os.ReadDir(topology) // Most machines have none.

	var gpus []amdGPU
	index := 0
	for number := range nodes {
		// A processor is a node too. The kernel refuses to describe a GPU that is another job's.
		properties := readProperties(filepath.Join(topology, strconv.Itoa(number), "properties"))
		if count := properties["simd_count"]; count == "" || count == "0" {
			continue
		}

		render := "renderD" + properties["drm_render_minor"]
		g := amdGPU{folder: filepath.Join(systemRoot, "sys/class/drm", render, "device")}
		g.GPU = GPU{Index: strconv.Itoa(index), UUID: render, Name: g.name(), IsAMD: true}
		index++
		if total, isKnown := g.number("mem_info_vram_total"); !isKnown || total > integratedMemory {
			gpus = append(gpus, g)
		}
	}
	return gpus
}

// readProperties reads a file with a name and a value on each line.
func readProperties(path string) map[string]string {
	data, _ := os.ReadFile(path) // One that cannot be read has none.
	properties := map[string]string{}
	for line := range strings.Lines(string(data)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		properties[name] = value
	}
	return properties
}

// attribute returns the content of one of the device's files, or "" if it has no such file.
func (g amdGPU) attribute(name string) string {
	data, _ := os.ReadFile(filepath.Join(g.folder, name))
	return strings.TrimSpace(string(data))
}

func (g amdGPU) number(name string) (value int64, isKnown bool) {
	value, err := strconv.ParseInt(g.attribute(name), 10, 64)
	return value, err == nil
}

func (g amdGPU) name() string {
	if name := g.attribute("product_name"); name != "" {
		return name
	}
	return "AMD GPU" // Only the cards for servers say what they are.
}

func (g amdGPU) load() (load Load, isKnown bool) {
	busy, _ := g.number("gpu_busy_percent")
	used, _ := g.number("mem_info_vram_used")
	total, isKnown := g.number("mem_info_vram_total")
	return Load{UUID: g.UUID, Busy: int(busy), Used: used, Total: total}, isKnown
}

// HasOnlyAMD reports whether this machine has AMD's driver for computing, and not NVIDIA's.
func HasOnlyAMD() bool {
	exists := func(device string) bool {
		_, err := os.Stat(filepath.Join(systemRoot, device))
		return err == nil
	}
	return exists(AMDDevice) && !exists("/dev/nvidiactl")
}
