//go:build unix

package installed

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/test/testenv"
)

func TestTheCommandsOwnPythonAndRAreListed(t *testing.T) {
	const site = "venv/lib/python3.12/site-packages/"
	dir := testenv.Dir(t, map[string]string{
		"base/bin/python3.12": "",
		"base/lib/python3.12/site-packages/numpy-1.0.dist-info/METADATA": "",
		"base/lib/python3.12/site-packages/scipy-1.0.dist-info/METADATA": "",
		"base/lib/python3.11/site-packages/other-1.0.dist-info/METADATA": "",
		"image/pillow-9.0.dist-info/METADATA":                            "",
		"extra/ruamel.yaml-0.18-py3.12.egg-info":                         "",
		"r/brms/DESCRIPTION":                                             "Package: brms\r\nVersion: 2.21-0\r\n",
		"venv/pyvenv.cfg":                                                "include-system-site-packages = false\n",
		"venv/bin/activate":                                              "",
		site + "numpy-2.1.0.dist-info/METADATA":                          "",
		site + "Flash_Attn-2.7+cu12.dist-info/METADATA":                  "",
		site + "numpy/__init__.py":                                       "",
	})
	write := func(name, content string) {
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	testenv.Must(t, os.Symlink(dir+"/base/bin/python3.12", dir+"/venv/bin/python"))
	env := shell.Environ{"HOME": dir, "PYTHONPATH": "extra", "R_LIBS": dir + "/r"}
	want := map[string]string{"python": "3.12", "numpy": "2.1.0", "flash-attn": "2.7+cu12", "ruamel-yaml": "0.18", "R:brms": "2.21-0"}
	check := func(command string) {
		t.Helper()
		if got := List(command, env, dir).Versions; !maps.Equal(got, want) {
			t.Errorf("`%s` has %v, want %v", command, got, want)
		}
	}
	check("time venv/bin/python train.py")

	write("venv/pyvenv.cfg", "include-system-site-packages = true\n")
	write(site+"image.pth", "import site; site.addsitedir('"+dir+"/image')")
	want["scipy"] = "1.0"
	want["pillow"] = "9.0"
	check("venv/bin/python train.py")

	want = map[string]string{"R:brms": "2.21-0"}
	check("Rscript fit.R")
}

func TestTheListAgreesWithPythonsOwn(t *testing.T) {
	testenv.Program(t, "python3")
	dir := t.TempDir()
	testenv.Must(t, exec.Command("python3", "-m", "venv", "--without-pip", "--system-site-packages", dir).Run())
	env := shell.Environ{"PATH": dir + "/bin", "HOME": dir, "PYTHONPATH": testenv.Dir(t, map[string]string{
		"my_sim-1.2.dist-info/METADATA": "Name: my_sim\nVersion: 1.2\n",
	})}

	ask := exec.Command(dir+"/bin/python3", "-c", `import importlib.metadata as m, json, re
print(json.dumps({re.sub("[_.]", "-", d.name.lower()): d.version for d in reversed(list(m.distributions()))}))`)
	ask.Env = env.List()
	ask.Dir = dir
	answer, err := ask.Output()
	testenv.Must(t, err)
	var want map[string]string
	testenv.Must(t, json.Unmarshal(answer, &want))

	got := List("torchrun train.py", env, dir).Versions
	delete(got, "python")
	if got["my-sim"] != "1.2" {
		t.Errorf("the list is %v", got)
	}
	// Python also knows packages whose folders have no version in their names.
	for name, version := range got {
		if want[name] != version {
			t.Errorf("%s is %s, and Python says %q", name, version, want[name])
		}
	}
}
