package client

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// environmentFiles lists the files that name a project's packages, each with its key under `environment`.
var environmentFiles = []struct{ name, key string }{
	{"environment.yml", "conda"},
	{"requirements.txt", "requirements"},
	{"pyproject.toml", "pyproject"},
	{"renv.lock", "r"},
	{"DESCRIPTION", "r"},
}

// addHints points at what a project has and its job does not use.
func (c *checker) addHints() {
	c.hintAtIgnoredData()
	c.hintAtEnvironmentFile()
}

func (c *checker) hintAtIgnoredData() {
	folders := c.tree.IgnoredData()
	if folders == nil {
		return
	}
	var inputs []string
	for _, name := range folders {
		inputs = append(inputs, name+": ./"+name)
	}
	c.note("%s is ignored, and is not sent; if the job reads it, add `inputs: {%s}` to the job file",
		strings.Join(folders, ", "), strings.Join(inputs, ", "))
}

func (c *checker) hintAtEnvironmentFile() {
	if _, err := os.Stat(c.hintMark()); err == nil {
		return
	}
	for _, role := range c.Plan.Roles {
		if role.Image != nil || role.Environment != (plan.Environment{}) {
			return
		}
	}
	for _, file := range environmentFiles {
		if slices.ContainsFunc(c.tree.Files, func(f snapshot.File) bool { return f.Path == file.name }) {
			c.hasEnvironmentHint = true
			c.note("%s is not installed for the job; `environment: {%s: %[1]s}` in the job file would do that, once",
				file.name, file.key)
			return
		}
	}
}

// hintMark is a file that exists once a submit has told of the project's environment file.
func (c *Checked) hintMark() string {
	return filepath.Join(c.client.Home.Cache, "hinted-"+snapshot.Hash([]byte(c.tree.Dir))[:16])
}

func (c *Checked) markHintAsGiven() {
	if c.hasEnvironmentHint {
		_ = safefile.Write(c.hintMark(), strings.NewReader(""), 0o600) // If this fails, the hint is given again.
	}
}
