//go:build unix

package container

import (
	"fmt"
	"io"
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
	} {
		has := func(engine string) bool { return engine == Singularity || engine == Docker }
		got, err := Choose(c.target, &plan.Image{Format: c.format}, has)
		if got != c.want || problem.Has(err, problem.NoContainerEngine) != (c.want == "") {
			t.Errorf("%+v gives %q, %v", c, got, err)
		}
	}
}

func TestCommandLines(t *testing.T) {
	run := "run --rm --interactive --pull=never --log-driver=none --stop-timeout=150 --network=host --uts=host " +
		"--ipc=host --security-opt=label=disable --pids-limit=-1 --workdir=/ " +
		fmt.Sprintf("--user=%d:%d --entrypoint=sh ", os.Getuid(), os.Getgid())
	const quoted = `--mount type=bind,"source=/a,b",destination=/odd `
	const runEnd = " --env=NVIDIA_DRIVER_CAPABILITIES=all --mount type=bind,source=BOX/tmp,destination=/tmp " +
		"--mount type=bind,source=BOX/tmp,destination=/var/tmp --mount type=bind,source=BOX/home,destination=/.sortie/home " +
		"--mount type=bind,source=/data,destination=/in,readonly " + quoted + "image -s"

	var noPrivileges, keepID string
	if os.Getuid() == 0 {
		noPrivileges = "--no-privs "
	} else {
		keepID = "--userns=keep-id "
	}
	for name, want := range map[string]string{
		Docker: run + "--gpus=all" + runEnd,
		Podman: run + keepID + "--device=nvidia.com/gpu=all" + runEnd,
		Apptainer: "--silent exec --contain --cleanenv --no-home --pwd / --nv " + noPrivileges +
			"--bind BOX/tmp:/tmp --bind BOX/tmp:/var/tmp --bind BOX/home:/.sortie/home --bind /data:/in:ro " +
			quoted + "--bind /dev/shm:/dev/shm image sh -s",
	} {
		box := Box{Image: "image", Dir: t.TempDir(), GPUs: true, Graphics: true}
		box.Mounts = []plan.Mount{{Inside: "/in", Host: "/data", ReadOnly: true}, {Inside: "/odd", Host: "/a,b"}}
		cmd, err := Engine{Name: name, Path: "/bin/" + name}.Command(box, "sh", "-s")
		testenv.Must(t, err)
		if got := strings.ReplaceAll(strings.Join(cmd.Args[1:], " "), box.Dir, "BOX"); got != want {
			t.Errorf("%s gets\n%s, want\n%s", name, got, want)
		}
	}
}

func TestImportsCallTheEngine(t *testing.T) {
	const engine = "#!/bin/sh\necho \"$*$APPTAINER_BINDPATH\" >>\"$CALLS\"\necho Loaded: the-id\n"
	const inspect = "\nimage inspect --format={{.Id}} "
	far := plan.Image{Format: plan.Registry, Ref: "example.test/a@1"}
	near := plan.Image{Format: plan.Registry, Ref: "localhost:5000/a@1"}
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
	} {
		dir := testenv.Dir(t, map[string]string{c.engine: engine})
		env := shell.Environ{"PATH": dir, "CALLS": dir + "/calls", "APPTAINER_BINDPATH": " leaked"}
		found, err := Find(plan.Target{}, &c.image, env)
		testenv.Must(t, err)
		testenv.Must(t, found.Import(t.Context(), &c.image, "/source", dir, t.TempDir(), io.Discard))

		calls, _ := os.ReadFile(dir + "/calls")
		if got := strings.ReplaceAll(string(calls), dir, "DIR"); got != c.want+"\n" {
			t.Errorf("%s is called with %q, want %q", c.engine, got, c.want)
		}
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
	host := shell.Environ{"PATH": "/host", "HOME": "/host", "SLURM_JOB_ID": "7", "SLURM_JWT": "token"}
	want := []string{"HOME=/.sortie/home", "SLURM_JOB_ID=7", "TMPDIR=/tmp"}
	if got := Inherited(host).List(); !slices.Equal(got, want) {
		t.Errorf("it has %q", got)
	}
}
