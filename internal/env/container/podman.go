package container

import (
	"fmt"
	"os"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/plan"
)

// runArgs returns the arguments for Podman or Docker.
func (e Engine) runArgs(b Box, mounts []plan.Mount, argv []string) []string {
	args := []string{
		"run", "--rm", "--interactive", "--pull=never", "--log-driver=none", "--stop-timeout=150",
		// The host's network lets nodes reach each other, and its IPC gives shared memory its full size.
		"--network=host", "--uts=host", "--ipc=host",
		"--security-opt=label=disable", "--pids-limit=-1", "--workdir=/",
		"--entrypoint=" + argv[0],
	}
	args = append(args, e.userFlags()...)
	args = append(args, e.deviceFlags(b)...)
	for _, m := range mounts {
		args = append(args, mountFlag(m)...)
	}

	args = append(args, b.Image)
	return append(args, argv[1:]...)
}

// isRootless reports whether the engine runs containers with no more rights than its user has.
func (e Engine) isRootless() bool { return e.Name != Docker && os.Getuid() != 0 }

// userFlags keep the user's id, and the groups through which a lab shares its files and a host its devices.
func (e Engine) userFlags() []string {
	flags := []string{fmt.Sprintf("--user=%d:%d", os.Getuid(), os.Getgid())}
	if e.isRootless() {
		return append(flags, "--userns=keep-id", "--group-add=keep-groups")
	}
	groups, _ := os.Getgroups() // Without them, the user still has the first.
	for _, group := range groups {
		flags = append(flags, fmt.Sprint("--group-add=", group))
	}
	return flags
}

// nvidiaFlags show a container all of its host's GPUs.
var nvidiaFlags = map[string]string{Podman: "--device=nvidia.com/gpu=all", PodmanHPC: "--gpu", Docker: "--gpus=all"}

func (e Engine) deviceFlags(b Box) (flags []string) {
	if b.Privileged {
		flags = append(flags, "--privileged")
	}
	for _, device := range b.NetworkDevices {
		flags = append(flags, "--device="+device)
	}
	// Those devices work on memory that is locked. A rootless container has its user's limit, and cannot raise it.
	if b.Privileged || len(b.NetworkDevices) > 0 && !e.isRootless() {
		flags = append(flags, "--ulimit=memlock=-1")
	}

	switch b.GPUs {
	case NVIDIA:
		flags = append(flags, nvidiaFlags[e.Name])
		if b.Graphics {
			flags = append(flags, "--env=NVIDIA_DRIVER_CAPABILITIES=all")
		}
	case AMD:
		flags = append(flags, "--device="+gpu.AMDDevice, "--device=/dev/dri")
	}
	return flags
}
