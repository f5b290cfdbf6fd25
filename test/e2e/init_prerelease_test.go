//go:build e2e && prerelease && linux

package e2e

import "testing"

func TestInitInstallsWhatSetupPyRequires(t *testing.T) {
	t.Parallel()
	u := newPackager(t, "slurm", "uv")
	u.withSetuptools()
	u.write(map[string]string{
		"setup.py": "import setuptools\nsetuptools.setup(name='mine', py_modules=[], install_requires=['alpha==1.0'])",
		"train.py": "import alpha\nprint(alpha.VERSION)",
	})
	u.ok("init").says("found setup.py")
	u.ok("run").prints("1.0\n")
}
