//go:build linux || darwin

package provision

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

func TestPipIsPreferredWhereOnlyItIsSetUp(t *testing.T) {
	home := testenv.Dir(t, map[string]string{
		"wheelhouse.conf":              "[install]\nfind-links = /wheels\n",
		"module/numpy-2.0.dist-info/x": "",
		"scripts/tool.py":              "",
	})
	b := roleBuilder{builder: &builder{plan: &plan.Plan{}}, role: &plan.Role{}}
	for given, want := range map[string]string{
		"":                                   "",
		"PIP_INDEX_URL=x":                    preferPip,
		"PIP_INDEX_URL=x UV_DEFAULT_INDEX=x": "",
		"PIP_CONFIG_FILE=~/wheelhouse.conf":  preferPip,
		"PYTHONPATH=~/scripts":               "",
		"PYTHONPATH=~/scripts:~/module":      preferPip,
	} {
		own := shell.Parse(strings.Fields(strings.ReplaceAll(given, "~", home)))
		vars := shell.Environ{"HOME": home, "PIP_CONFIG_FILE": "/dev/null"}.With(own)
		testenv.Equal(t, given, b.chooseInstaller(vars), want)
	}

	b.plan.Target.Installer = plan.UV
	testenv.Equal(t, "the target's choice", b.chooseInstaller(shell.Environ{"PIP_INDEX_URL": "x"}), plan.UV)
}
