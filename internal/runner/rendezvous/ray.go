package rendezvous

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/sortie/sortie/internal/env/shell"
)

// These index a node's FrameworkPorts. Ray's default ports are fixed, so two runs on one host would collide.
const (
	rayGCS = iota
	rayDashboard
	rayClient
	rayAgent
	rayDashboardMetrics
	rayAutoscalerMetrics
	rayPorts
)

// RayReady is what `ray start` prints once its node is part of the cluster.
const RayReady = "Ray runtime started"

// RayVariables lead Ray's daemons and drivers to the run's own cluster. Its
// ports listen on every interface, hence the token.
func (v View) RayVariables() shell.Environ {
	head := v.coordinator()
	own := v.Members[v.Node.Number].FrameworkPorts
	return shell.Environ{
		"RAY_ADDRESS":            address(head, head.FrameworkPorts[rayGCS]),
		"RAY_AUTH_MODE":          "token",
		"RAY_AUTH_TOKEN":         v.Token,
		"DASHBOARD_METRIC_PORT":  strconv.Itoa(own[rayDashboardMetrics]),
		"AUTOSCALER_METRIC_PORT": strconv.Itoa(own[rayAutoscalerMetrics]),
	}
}

// RayTempDir is short, since Ray adds up to 66 bytes to it and a socket's path holds 107.
func RayTempDir(runID string) string { return "/tmp/sortie-ray-" + runID }

// RayCommand starts this node's part of the cluster. cpus is what the node has if its role does not say.
func (v View) RayCommand(cpus int) []string {
	self := v.Members[v.Node.Number]
	resources := v.Node.Role.Resources
	argv := []string{
		"ray", "start", "--block",
		flag("node-ip-address", self.IP),
		flag("num-cpus", cmp.Or(resources.CPUs, cpus)),
		flag("num-gpus", v.GPUs),
		flag("dashboard-agent-listen-port", self.FrameworkPorts[rayAgent]),
		flag("min-worker-port", 0), // With 0, workers take any free ports.
		flag("max-worker-port", 0),
	}
	if resources.Memory > 0 { // Ray would size its store by the host's memory, not the job's.
		argv = append(argv, flag("object-store-memory", max(resources.Memory*3/10, 80<<20)))
	}
	if _, _, chips := resources.TPUShape(); chips > 0 && v.Plan.Target.Traits.HasTPUs {
		argv = append(argv, flag("resources", fmt.Sprintf(`{"TPU":%d}`, chips)))
	}
	if v.world().nodeRank > 0 {
		return append(argv, flag("address", v.RayVariables()["RAY_ADDRESS"]))
	}
	return append(argv,
		"--head",
		flag("port", self.FrameworkPorts[rayGCS]),
		flag("temp-dir", RayTempDir(v.Plan.ID)),
		flag("dashboard-host", "127.0.0.1"),
		flag("dashboard-port", self.FrameworkPorts[rayDashboard]),
		flag("ray-client-server-port", self.FrameworkPorts[rayClient]),
	)
}

func flag(name string, value any) string { return fmt.Sprintf("--%s=%v", name, value) }
