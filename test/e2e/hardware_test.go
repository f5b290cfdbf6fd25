//go:build e2e && prerelease && linux

package e2e

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// These tests change the nodes of a cluster of their own, to give them what a real site's have.

// addDevices gives a node a /dev of its own, with an InfiniBand card and AMD's driver. They are all /dev/null.
const addDevices = `
mkdir /tmp/dev
mount -t tmpfs -o mode=755 dev /tmp/dev
cd /tmp/dev
cp -a /dev/{null,zero,full,random,urandom,tty,ptmx,fuse,fd,stdin,stdout,stderr} .
mkdir shm pts mqueue dri infiniband
mount --bind /dev/shm shm
mount --bind /dev/pts pts
for device in infiniband/uverbs0 kfd dri/renderD128; do mknod -m 666 $device c 1 3; done
mount --rbind /tmp/dev /dev
`

// describeAMD has the kernel's files show two of AMD's cards, of which someone uses the first.
const describeAMD = `
mount -t tmpfs -o mode=755 class /sys/class
cd /sys/class
for n in 0 1; do
	mkdir -p kfd/kfd/topology/nodes/$n drm/renderD12$n/device
	printf 'simd_count 416\ndrm_render_minor 12%s\n' $n >kfd/kfd/topology/nodes/$n/properties
	echo AMD Instinct MI210 >drm/renderD12$n/device/product_name
	echo $((64 << 30)) >drm/renderD12$n/device/mem_info_vram_total
	echo $(((n ? 1 : 60) << 30)) >drm/renderD12$n/device/mem_info_vram_used
done
`

// fabricModule is how a site leads containers to its network.
const fabricModule = `
mkdir /opt/fabric
echo library >/opt/fabric/lib
cat >/opt/modulefiles/fabric.lua <<END
setenv("NCCL_SOCKET_IFNAME", "hsn")
setenv("FI_PROVIDER", "cxi")
setenv("SINGULARITY_BIND", "/opt/fabric")
setenv("SINGULARITYENV_FROM_SITE", "set")
END
echo 'export SINGULARITY_BIND=/etc/slurm SINGULARITYENV_FROM_PROFILE=leak' >>/home/alice/.profile
`

// rootlessPodman keeps Podman's storage in each node's own /tmp.
const rootlessPodman = `
echo alice:200000:65536 | tee /etc/subuid >/etc/subgid
mkdir -p /home/alice/.config/containers
cd /home/alice/.config/containers
printf '%s\n' '[storage]' 'driver = "vfs"' 'graphroot = "/tmp/graph"' 'runroot = "/tmp/run"' >storage.conf
printf '%s\n' '[engine]' 'runtime = "runc"' 'cgroup_manager = "cgroupfs"' 'events_logger = "none"' \
	'tmp_dir = "/tmp/libpod"' >containers.conf
chown -R alice: /home/alice/.config
echo 'export XDG_RUNTIME_DIR=/tmp/xdg; mkdir -p -m 700 $XDG_RUNTIME_DIR' >>/home/alice/.profile
`

// enrootStandIn takes the commands that sortie gives enroot, and has Apptainer do their work.
const enrootStandIn = `#!/bin/bash
set -e
PATH=/opt/apptainer/bin:$PATH
case $1 in
create) mkdir -p "$ENROOT_DATA_PATH" && unsquashfs -q -n -d "$ENROOT_DATA_PATH/$3" "$4" ;;
start)
	source "$3"
	root=$ENROOT_DATA_PATH/$5
	if [[ -f $5 ]]; then
		root=$ENROOT_RUNTIME_PATH
		unsquashfs -q -n -d "$root" "$5"
	fi
	mkdir -p "$root"/{dev,proc,sys,tmp,var/tmp}
	shift 5
	exec apptainer --silent exec --contain --cleanenv --no-home --pwd / --env-file "$root/etc/environment" \
		$(mounts | while read -r from to _; do echo --bind "$from:$to"; done) "$root" "$@" ;;
*) exit 2 ;;
esac
`

func TestPyxisNeedsEnrootOnlyOnTheComputeNodes(t *testing.T) {
	t.Parallel()
	testenv.Tools(t, "apptainer")
	u := newUser(t, "slurm")
	u.addTarget("there", "--engine", "pyxis", "--setup", "[ $(hostname) = login ] || PATH=$PATH:"+u.there+"/bin:/opt/apptainer/bin")
	testenv.Write(t, u.hostPath(u.there), map[string]string{"bin/enroot": enrootStandIn})
	u.saveImage("image.tar", busybox(t, "one", runtime.GOARCH))
	u.job("run: echo $IMAGE $SORTIE_INDEX")
	u.ok("run", "--image", "image.tar", "--num-nodes", "2").says("main/0 one 0\n", "main/1 one 1\n")

	built, _ := filepath.Glob(u.hostPath(u.root + "/images/*/1/image.sqsh"))
	u.ok("run", "--image", "target:"+strings.TrimPrefix(built[0], u.rig.Dir)).prints("one 0\n")
}

func TestContainersGetTheHardwareOfTheirNodes(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "podman")
	singularity := testenv.Tools(t, "singularity")
	rig := ownRig(t)
	admin := newUserOf(t, rig, "slurm")
	admin.admin("login", "rm /opt/gpus/nvidia-smi"+fabricModule+rootlessPodman)
	for _, node := range []string{"login", "c1", "c2", "g1"} {
		admin.admin(node, addDevices)
	}

	for engine, flags := range map[string][]string{
		"apptainer":   {"--module", "apptainer"},
		"singularity": {"--setup", "PATH=" + singularity + ":$PATH"},
		"podman":      nil,
	} {
		t.Run(engine, func(t *testing.T) {
			u := newUserOf(t, rig, "slurm", append(flags, "--engine", engine, "--module", "fabric")...)
			u.saveImage("image.tar", busybox(t, "one", runtime.GOARCH))
			u.job(`
image: image.tar
run: |
  echo $IMAGE $NCCL_SOCKET_IFNAME $FI_PROVIDER /dev/infiniband/* ${FROM_PROFILE-}
  echo >/dev/infiniband/uverbs0
  test ! -e /etc/slurm/slurm.conf
  touch ~/own made$SORTIE_INDEX
`)
			const seen = "one hsn cxi /dev/infiniband/uverbs0\n"
			u.ok("run", "--num-nodes", "2", "--partition", "long").says("main/0 "+seen, "main/1 "+seen, "collected 2 files")
			u.leavesNoProcess(u.status().ID)

			const gpus = "echo ${#ROCR_VISIBLE_DEVICES} ${CUDA_VISIBLE_DEVICES-} /dev/kf? /dev/dri/*"
			u.ok("run", "--gpus", "1", "--", gpus).prints("1 /dev/kfd /dev/dri/renderD128\n")
			if engine != "podman" {
				u.ok("run", "--", "echo $FROM_SITE $(cat /opt/fabric/lib)").prints("set library\n")
			}
		})
	}

	t.Run("AMD's GPUs on an ssh host", func(t *testing.T) {
		u := newUserOf(t, rig, "ssh")
		u.admin("login", describeAMD)
		u.ok("run", "--gpus", "MI210", "--", "echo $ROCR_VISIBLE_DEVICES; sleep 3").prints("1\n")
		u.ok("status").says("1 GB of 64 GB")
	})
}

// twoNetworks gives c1 a name that the other nodes cannot reach, and both it and c2 a fast network.
const twoNetworks = `
sed 's/.* c1$/10.99.0.11 c1/' /etc/hosts >/tmp/hosts
ip link add ib0 netns c1 type veth peer name ib0 netns c2
for n in 1 2; do
	ip -n c$n addr add 10.88.0.$n/24 dev ib0
	ip -n c$n link set ib0 up
done
ip -n c1 addr add 10.99.0.11/32 dev lo
cat /tmp/hosts >/opt/hosts
`

func TestNodesUseTheNetworkAndTheDiskThatWork(t *testing.T) {
	t.Parallel()
	u := newUserOf(t, ownRig(t), "slurm", "--partition", "long", "--env", "https_proxy=http://127.0.0.1:9")
	u.admin("login", twoNetworks)
	u.admin("c1", "mount --bind /opt/hosts /etc/hosts")
	u.job(`
num_nodes: 2
framework: torch
run: echo $MASTER_ADDR $GLOO_SOCKET_IFNAME ${NCCL_SOCKET_IFNAME-any} ${no_proxy-}
`)
	const first = "10.77.0.11 eth0 any localhost,127.0.0.1,10.77.0.11,c1,10.77.0.12,c2\n"
	u.ok("run").says("main/0 "+first, "main/1 "+first)

	u.addTarget("there", "--partition", "long", "--interface", "ib")
	u.ok("run").says("main/0 10.88.0.1 ib0 ib\n", "main/1 10.88.0.1 ib0 ib\n")
	u.addTarget("there", "--partition", "long", "--interface", "hsn")
	u.try("run").exits(125).says("c1 has no address on the target's `interface`, hsn", "eth0")

	u.job("run: echo $SORTIE_SCRATCH")
	u.admin("g1", "mount -t tmpfs -o mode=1777 memory /tmp")
	u.addTarget("there")
	u.ok("run", "--gpus", "1").says("$SORTIE_SCRATCH is in memory here")
	u.addTarget("there", "--node-scratch", "$SCRATCH/nodes")
	moved := u.ok("run", "--gpus", "1")
	moved.prints("/home/alice/scratch/nodes/sortie-" + u.status().ID + "-0/scratch\n")
	if strings.Contains(moved.stderr.String(), "in memory") {
		t.Error(moved)
	}
	u.eventually("the folder is removed", func() bool { return u.admin("login", "ls /home/alice/scratch/nodes") == "" })
}

// movingProlog gives each start of a job a new temporary folder, as the Alliance's clusters do.
const movingProlog = `#!/bin/sh
folder=/tmp/$USER.${SLURM_RESTART_COUNT:-0}
mkdir -p "$folder"
echo "export SLURM_TMPDIR=$folder"
`

func TestTheWorkingFolderStaysWhereTheTemporaryOneMoves(t *testing.T) {
	t.Parallel()
	u := newUserOf(t, ownRig(t, "RIG_SLURM_CONF=TaskProlog=/opt/prolog"), "slurm")
	testenv.Write(t, u.hostPath("/opt"), map[string]string{"prolog": movingProlog})
	u.job(`
resume: true
run: |
  echo ${SORTIE_SCRATCH%/sortie-*} $(cat "$(cat best 2>/dev/null)" 2>/dev/null)
  [ ! -e best ] || exit 0
  echo weights >model; echo $PWD/model >best
  scontrol requeue $SLURM_JOB_ID; sleep 600
`)
	u.ok("run").says("/tmp/alice.0\n", "/tmp/alice.1 weights\n")
}
