package kubernetes

import (
	"maps"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

const (
	nvidiaResource = "nvidia.com/gpu"
	amdResource    = "amd.com/gpu"
	tpuResource    = "google.com/tpu"
)

// The labels by which clusters name a node's GPUs.
const (
	discoveryLabel = "nvidia.com/gpu.product"
	amdLabel       = "amd.com/gpu.product-name"
	gkeLabel       = "cloud.google.com/gke-accelerator"
	karpenterLabel = "karpenter.k8s.aws/instance-gpu-name"
	eksLabel       = "eks.amazonaws.com/instance-gpu-name"
	coreWeaveLabel = "gpu.nvidia.com/class"
	instanceLabel  = "node.kubernetes.io/instance-type"
)

// modelLabels are those whose values are models' names.
var modelLabels = []string{discoveryLabel, amdLabel, gkeLabel, karpenterLabel, eksLabel, coreWeaveLabel}

// A model is a GPU, with the values that stand for it in each of the labels.
// A user who may not list nodes needs them, and so does a pool that has no node until a pod asks for one.
type model struct {
	name                           string
	discovery, gke, aws, coreWeave string
	instances                      string
}

// models has several values of one label with spaces between them.
var models = []model{
	{name: "T4", discovery: "Tesla-T4", gke: "nvidia-tesla-t4", aws: "t4",
		instances: "g4dn.xlarge g4dn.2xlarge g4dn.4xlarge g4dn.8xlarge g4dn.12xlarge g4dn.16xlarge " +
			"Standard_NC4as_T4_v3 Standard_NC8as_T4_v3 Standard_NC16as_T4_v3 Standard_NC64as_T4_v3"},
	{name: "V100", discovery: "Tesla-V100-SXM2-16GB Tesla-V100-SXM2-32GB Tesla-V100-PCIE-16GB Tesla-V100-PCIE-32GB",
		gke: "nvidia-tesla-v100", aws: "v100", instances: "p3.2xlarge p3.8xlarge p3.16xlarge p3dn.24xlarge"},
	{name: "A10", discovery: "NVIDIA-A10", instances: "Standard_NV36ads_A10_v5 Standard_NV72ads_A10_v5"},
	{name: "A10G", discovery: "NVIDIA-A10G", aws: "a10g",
		instances: "g5.xlarge g5.2xlarge g5.4xlarge g5.8xlarge g5.12xlarge g5.16xlarge g5.24xlarge g5.48xlarge"},
	{name: "A40", discovery: "NVIDIA-A40", coreWeave: "A40"},
	{name: "RTX-A6000", discovery: "NVIDIA-RTX-A6000", coreWeave: "RTX_A6000"},
	{name: "A100-40GB", discovery: "NVIDIA-A100-SXM4-40GB NVIDIA-A100-PCIE-40GB", gke: "nvidia-tesla-a100",
		coreWeave: "A100_NVLINK A100_PCIE_40GB", instances: "p4d.24xlarge Standard_ND96asr_v4"},
	{name: "A100-80GB", discovery: "NVIDIA-A100-SXM4-80GB NVIDIA-A100-80GB-PCIe", gke: "nvidia-a100-80gb",
		coreWeave: "A100_NVLINK_80GB A100_PCIE_80GB",
		instances: "p4de.24xlarge Standard_NC24ads_A100_v4 Standard_NC48ads_A100_v4 Standard_NC96ads_A100_v4 " +
			"Standard_ND96amsr_A100_v4"},
	{name: "A100", aws: "a100"}, // That label does not tell the two apart.
	{name: "L4", discovery: "NVIDIA-L4", gke: "nvidia-l4", aws: "l4",
		instances: "g6.xlarge g6.2xlarge g6.4xlarge g6.8xlarge g6.12xlarge g6.16xlarge g6.24xlarge g6.48xlarge"},
	{name: "L40", discovery: "NVIDIA-L40", coreWeave: "L40"},
	{name: "L40S", discovery: "NVIDIA-L40S", aws: "l40s", coreWeave: "L40S",
		instances: "g6e.xlarge g6e.2xlarge g6e.4xlarge g6e.8xlarge g6e.12xlarge g6e.16xlarge g6e.24xlarge g6e.48xlarge"},
	{name: "H100-80GB", discovery: "NVIDIA-H100-80GB-HBM3 NVIDIA-H100-PCIe", gke: "nvidia-h100-80gb nvidia-h100-mega-80gb",
		aws: "h100", coreWeave: "H100_NVLINK_80GB H100_PCIE", instances: "p5.4xlarge p5.48xlarge Standard_ND96isr_H100_v5"},
	{name: "H100-NVL", discovery: "NVIDIA-H100-NVL", instances: "Standard_NC40ads_H100_v5 Standard_NC80adis_H100_v5"},
	{name: "H200-141GB", discovery: "NVIDIA-H200 NVIDIA-H200-NVL", gke: "nvidia-h200-141gb", aws: "h200", coreWeave: "H200",
		instances: "p5e.48xlarge p5en.48xlarge Standard_ND96isr_H200_v5"},
	{name: "B200", discovery: "NVIDIA-B200", gke: "nvidia-b200", aws: "b200", coreWeave: "B200",
		instances: "p6-b200.48xlarge"},
}

func (m model) labels() map[string]string {
	return map[string]string{
		discoveryLabel: m.discovery,
		gkeLabel:       m.gke,
		karpenterLabel: m.aws,
		eksLabel:       m.aws,
		coreWeaveLabel: m.coreWeave,
		instanceLabel:  m.instances,
	}
}

// An accelerator is how a pod asks for its GPUs, or for its host's TPU chips.
type accelerator struct {
	resource string
	count    int
	// anyOf has values by label. A node needs one of them, unless there are none.
	anyOf map[string][]string
	// allOf has labels that a node needs.
	allOf map[string]string
}

func (a *accelerator) accept(label string, values ...string) {
	for _, value := range values {
		if !slices.Contains(a.anyOf[label], value) {
			a.anyOf[label] = append(a.anyOf[label], value)
		}
	}
}

// alternatives returns anyOf as conditions on a node.
func (a *accelerator) alternatives() []object {
	var all []object
	for _, label := range slices.Sorted(maps.Keys(a.anyOf)) {
		all = append(all, labelIn(label, a.anyOf[label]...))
	}
	return all
}

// isOn reports whether a node has enough of the accelerator.
func (a *accelerator) isOn(n node) bool {
	if parseQuantity(n.Status.Allocatable[a.resource]) < float64(a.count) {
		return false
	}
	for label, value := range a.allOf {
		if n.Metadata.Labels[label] != value {
			return false
		}
	}
	for label, values := range a.anyOf {
		if slices.Contains(values, n.Metadata.Labels[label]) {
			return true
		}
	}
	return len(a.anyOf) == 0
}

var amdModel = text.Pattern(`(?i)^(amd|mi\d)`)

// acceleratorFor returns how to ask for a role's. Its count is 0 if the role has none.
func (s settings) acceleratorFor(r plan.Resources) (accelerator, error) {
	if r.TPU != "" {
		return tpuFor(r)
	}
	a := accelerator{resource: nvidiaResource, count: r.GPUs, anyOf: map[string][]string{}}
	if amdModel().MatchString(r.GPUType) {
		a.resource = amdResource
	}
	if r.GPUs == 0 || s.applyOffers(&a, r.GPUType) || r.GPUType == "" {
		return a, nil
	}

	for _, m := range models {
		if !gpu.IsType(m.name, r.GPUType) {
			continue
		}
		for label, values := range m.labels() {
			a.accept(label, strings.Fields(values)...)
		}
	}
	for _, product := range s.Products {
		if label, value, _ := strings.Cut(product, "="); gpu.IsType(value, r.GPUType) {
			a.accept(label, value)
		}
	}

	if len(a.anyOf) == 0 {
		const fix = "say so in the target, as in `accelerators: [%s=%s=VALUE]`, or ask for any GPU with a count alone"
		return a, problem.Errorf(problem.BadValue, "sortie does not know how this cluster labels a %s", r.GPUType).
			WithFix(fix, r.GPUType, discoveryLabel)
	}
	return a, nil
}

// anyModel stands for a request that names no model, in the target's accelerators.
const anyModel = "any"

// applyOffers uses what the target says of a model, and reports whether it says anything.
func (s settings) applyOffers(a *accelerator, wanted string) bool {
	if wanted == "" {
		wanted = anyModel
	}
	isOffered := false
	for _, offer := range s.Accelerators {
		name, way, _ := strings.Cut(offer, "=")
		if !strings.EqualFold(name, wanted) {
			continue
		}
		isOffered = true
		if label, value, isLabel := strings.Cut(way, "="); isLabel {
			a.accept(label, value)
		} else {
			a.resource = way
		}
	}
	return isOffered
}

// productsOf lists the models that some nodes have, each as LABEL=VALUE.
func productsOf(all []node) []string {
	var products []string
	for _, n := range all {
		for _, label := range modelLabels {
			if value := n.Metadata.Labels[label]; value != "" {
				products = append(products, label+"="+value)
			}
		}
	}
	slices.Sort(products)
	return slices.Compact(products)
}

// A slice's topology follows from its number of chips, in a plane or in a cube.
var (
	planes = map[int]string{1: "1x1", 4: "2x2", 8: "2x4", 16: "4x4", 32: "4x8", 64: "8x8", 128: "8x16", 256: "16x16"}
	cubes  = map[int]string{
		4: "2x2x1", 8: "2x2x2", 16: "2x2x4", 32: "2x4x4", 64: "4x4x4", 128: "4x4x8", 256: "4x8x8", 512: "8x8x8",
	}
)

// tpuGenerations has what GKE calls each.
var tpuGenerations = map[string]struct {
	name       string
	topologies map[int]string
}{
	"v4":        {"tpu-v4-podslice", cubes},
	"v5p":       {"tpu-v5p-slice", cubes},
	"v5litepod": {"tpu-v5-lite-podslice", planes},
	"v6e":       {"tpu-v6e-slice", planes},
}

func tpuFor(r plan.Resources) (accelerator, error) {
	generation, hosts, chips := r.TPUShape()
	known := tpuGenerations[generation]
	topology := known.topologies[hosts*chips]
	if topology == "" {
		return accelerator{}, problem.Errorf(problem.BadValue, "Kubernetes has no slice such as tpu-%s", r.TPU).
			WithFix("ask for one of v4, v5e, v5p or v6e whose size is a power of two, as in tpu-v5e-4")
	}
	labels := map[string]string{
		"cloud.google.com/gke-tpu-accelerator": known.name,
		"cloud.google.com/gke-tpu-topology":    topology,
	}
	return accelerator{resource: tpuResource, count: chips, allOf: labels}, nil
}
