//go:build unix

package container

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

func TestWhichEngineIsChosen(t *testing.T) {
	local := plan.Target{Traits: plan.Traits{IsLocal: true}}
	for _, c := range []struct {
		target       plan.Target
		format, want string
	}{
		{plan.Target{}, plan.Registry, Singularity},
		{local, plan.Registry, Docker},
		{local, plan.SIF, Singularity},
		{plan.Target{Engine: Docker}, plan.Registry, Docker},
		{plan.Target{Engine: Docker}, plan.SIF, ""},
		{plan.Target{Engine: Podman}, plan.Registry, ""},
		{plan.Target{}, plan.SquashFS, Enroot},
	} {
		has := func(engine string) bool { return engine == Singularity || engine == Docker || engine == Enroot }
		got, err := Choose(c.target, &plan.Image{Format: c.format}, has)
		if got != c.want || problem.Has(err, problem.NoContainerEngine) != (c.want == "") {
			t.Errorf("%+v gives %q, %v", c, got, err)
		}
	}
}

// commandLine returns the arguments with which an engine runs a box.
func commandLine(t *testing.T, e Engine, box Box) string {
	box.Image = "image"
	box.Dir = t.TempDir()
	cmd, err := e.Command(box, "sh", "-s")
	testenv.Must(t, err)
	return strings.ReplaceAll(strings.Join(cmd.Args[1:], " "), box.Dir, "BOX")
}

func TestCommandLines(t *testing.T) {
	const run = "run --rm --interactive --pull=never --log-driver=none --stop-timeout=150 --network=host --uts=host " +
		"--ipc=host --security-opt=label=disable --pids-limit=-1 --workdir=/ --entrypoint=sh "
	const quoted = `--mount type=bind,"source=/a,b",destination=/in/odd `
	const runEnd = " --env=NVIDIA_DRIVER_CAPABILITIES=all --mount type=bind,source=BOX/tmp,destination=/tmp " +
		"--mount type=bind,source=BOX/tmp,destination=/var/tmp --mount type=bind,source=BOX/home,destination=/.sortie/home " +
		"--mount type=bind,source=/data,destination=/in,readonly " + quoted + "image -s"

	user := fmt.Sprintf("--user=%d:%d ", os.Getuid(), os.Getgid())
	withGroups := user
	groups, _ := os.Getgroups()
	for _, group := range groups {
		withGroups += fmt.Sprint("--group-add=", group, " ")
	}
	const network = "--device=/dev/cxi0 "
	docker := withGroups + network + "--ulimit=memlock=-1 "
	podman := user + "--userns=keep-id --group-add=keep-groups " + network
	var noPrivileges string
	if os.Getuid() == 0 {
		noPrivileges = "--no-privs "
		podman = docker
	}

	box := Box{GPUs: NVIDIA, Graphics: true, NetworkDevices: []string{"/dev/cxi0"}}
	box.Mounts = []plan.Mount{{Inside: "/in/odd", Host: "/a,b"}, {Inside: "/in", Host: "/data", ReadOnly: true}}
	for name, want := range map[string]string{
		Docker:    run + docker + "--gpus=all" + runEnd,
		Podman:    run + podman + "--device=nvidia.com/gpu=all" + runEnd,
		PodmanHPC: run + podman + "--gpu" + runEnd,
		Enroot:    "start --conf BOX/enroot-config -- image sh -s",
		Apptainer: "--silent exec --contain --cleanenv --no-home --pwd / --nv " + noPrivileges + "--bind /dev:/dev " +
			"--bind BOX/tmp:/tmp --bind BOX/tmp:/var/tmp --bind BOX/home:/.sortie/home --bind /data:/in:ro " +
			quoted + "image sh -s",
	} {
		testenv.Equal(t, name, commandLine(t, Engine{Name: name, Path: "/bin/" + name}, box), want)
	}
}

func TestAMDsGPUsGetIn(t *testing.T) {
	box := Box{GPUs: AMD}
	for name, want := range map[string]string{Singularity: " --rocm ", Podman: " --device=/dev/kfd --device=/dev/dri "} {
		if got := commandLine(t, Engine{Name: name}, box); !strings.Contains(got, want) {
			t.Errorf("%s gets %s", name, got)
		}
	}
	turnedOff := Engine{Name: Apptainer, Env: shell.Environ{"APPTAINER_ROCM": "0"}}
	if got := commandLine(t, turnedOff, box); strings.Contains(got, "--rocm") {
		t.Errorf("with APPTAINER_ROCM=0 it gets %s", got)
	}
}

// fakeEngine returns an engine that is a script, its folder, and a function that returns its calls so far.
func fakeEngine(t *testing.T, target plan.Target, script string) (e Engine, dir string, calls func() string) {
	dir = testenv.Dir(t, map[string]string{target.Engine: "#!/bin/sh\necho \"$*$APPTAINER_BINDPATH\" >>\"$CALLS\"\n" + script})
	env := shell.Environ{"PATH": dir, "CALLS": dir + "/calls", "APPTAINER_BINDPATH": " leaked"}
	e, err := Find(target, &plan.Image{}, env)
	testenv.Must(t, err)
	return e, dir, func() string {
		made, _ := os.ReadFile(dir + "/calls")
		return strings.TrimSpace(strings.ReplaceAll(string(made), dir, "DIR"))
	}
}

func importInto(t *testing.T, e Engine, image plan.Image, source, dir string) {
	r := ImportRequest{Image: &image, Source: source, Dir: dir, Scratch: t.TempDir(), Log: t.Output()}
	testenv.Must(t, e.Import(t.Context(), r))
}

func TestImportsCallTheEngine(t *testing.T) {
	const inspect = "\nimage inspect --format={{.Id}} "
	far := plan.Image{Format: plan.Registry, Ref: "example.test/a@1"}
	near := plan.Image{Format: plan.Registry, Ref: "localhost:5000/a@1"}
	hub := plan.Image{Format: plan.Registry, Ref: "index.docker.io/library/a@sha256:1"}
	for _, c := range []struct {
		engine string
		image  plan.Image
		want   string
	}{
		{Apptainer, far, "build DIR/image.sif docker://example.test/a@1"},
		{Apptainer, near, "build --no-https DIR/image.sif docker://localhost:5000/a@1"},
		{Podman, near, "pull --tls-verify=false docker://localhost:5000/a@1" + inspect + "the-id"},
		{Podman, plan.Image{Format: plan.OCIFolder}, "pull --tls-verify=true oci:image" + inspect + "the-id"},
		{Docker, far, "pull example.test/a@1" + inspect + "example.test/a@1"},
		{Docker, plan.Image{Format: plan.DockerArchive}, "load --input /source" + inspect + "the-id"},
		{PodmanHPC, far, "image pull --tls-verify=true docker://example.test/a@1" + inspect + "the-id"},
		{Enroot, far, "import --output DIR/image.sqsh docker://example.test#a:1"},
		{Enroot, hub, "import --output DIR/image.sqsh docker://registry-1.docker.io#library/a:sha256:1"},
	} {
		e, dir, calls := fakeEngine(t, plan.Target{Engine: c.engine}, "echo the-id")
		importInto(t, e, c.image, "/source", dir)
		testenv.Equal(t, c.engine, calls(), c.want)
	}
}

func TestANodeThatLacksAnImageLoadsItsArchive(t *testing.T) {
	cluster := plan.Target{Engine: Podman, Traits: plan.Traits{HasLoginNode: true}}
	login, dir, calls := fakeEngine(t, cluster, `[ $1 != save ] || : >"$3"; echo the-id`)
	importInto(t, login, plan.Image{Format: plan.OCIFolder}, "/source", dir)
	if !strings.HasSuffix(calls(), "\nsave --output DIR/image.tar the-id") || !login.IsUsable(t.Context(), dir) {
		t.Fatalf("the login node has run %q", calls())
	}

	node, _, _ := fakeEngine(t, cluster, `[ "$1 $2" = "load --input" ] && [ -f "$3" ] && echo Loaded image: sha256:loaded`)
	image, archive := login.Imported(dir)
	for want, e := range map[string]Engine{"the-id": login, "sha256:loaded": node} {
		got, err := e.Load(t.Context(), image, archive, t.TempDir())
		testenv.Must(t, err)
		testenv.Equal(t, "the image", got, want)
	}
}

func TestTheHostsFolderForUnpackingIsKept(t *testing.T) {
	own := t.TempDir() + "/new"
	scratch := t.TempDir()
	for given, want := range map[string]string{"": scratch, own: own, "/dev/null/none": scratch} {
		e := Engine{Env: shell.Environ{"APPTAINER_TMPDIR": given}}.withScratch(scratch)
		testenv.Equal(t, given, e.Env["APPTAINER_TMPDIR"], want)
	}
}

func TestASIFMustBeForTheTarget(t *testing.T) {
	dir := testenv.Dir(t, map[string]string{
		"arm.sif":  strings.Repeat(" ", 32) + "SIF_MAGIC\x0001\x0004\x00",
		"text.sif": "no image",
	})
	testenv.Must(t, CheckSIF(dir+"/arm.sif", "arm64"))
	for name, want := range map[string]string{"arm.sif": problem.ExecFormat, "text.sif": problem.ImagePullFailed} {
		if err := CheckSIF(dir+"/"+name, "amd64"); !problem.Has(err, want) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}

func TestAContainerInheritsLittle(t *testing.T) {
	host := shell.Parse(strings.Fields("PATH=/host HOME=/host SLURM_JOB_ID=7 SLURM_JWT=token ROCR_VISIBLE_DEVICES=1 " +
		"NCCL_SOCKET_IFNAME=hsn NCCL_VERSION=2.1 FI_PROVIDER=tcp APPTAINERENV_FI_PROVIDER=cxi"))
	e := Engine{Name: Apptainer, siteSettings: host.Only("APPTAINERENV_*")}
	want := strings.Fields("HOME=/.sortie/home NCCL_SOCKET_IFNAME=hsn ROCR_VISIBLE_DEVICES=1 SLURM_JOB_ID=7 TMPDIR=/tmp")
	if got := e.Inherited(host).List(); !slices.Equal(got, want) {
		t.Errorf("it has %q", got)
	}
}
