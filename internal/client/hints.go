package client

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/snapshot"
)

var environmentFiles = [][2]string{
	{"environment.yml", "conda"}, {"requirements.txt", "requirements"}, {"pyproject.toml", "pyproject"}, {"renv.lock", "r"}, {"DESCRIPTION", "r"},
}

// hints points at what a project has and its job does not use.
func (c *Client) hints(checked *Checked) (notes []string) {
	if folders := checked.tree.IgnoredData(); folders != nil {
		var items []string
		for _, name := range folders {
			items = append(items, fmt.Sprintf("%s: ./%[1]s", name))
		}
		notes = append(notes, fmt.Sprintf("%s is ignored, and is not sent; if the job reads it, add `inputs: {%s}` to the job file", strings.Join(folders, ", "), strings.Join(items, ", ")))
	}
	_, err := os.Stat(c.hintMark(checked))
	if err == nil || slices.ContainsFunc(checked.Plan.Roles, func(r plan.Role) bool { return r.Image != nil || r.Environment != plan.Environment{} }) {
		return notes
	}
	for _, file := range environmentFiles {
		if slices.ContainsFunc(checked.tree.Files, func(f snapshot.File) bool { return f.Path == file[0] }) {
			checked.hinted = true
			return append(notes, fmt.Sprintf("%s is not installed for the job; `environment: {%s: %[1]s}` in the job file would do that, once", file[0], file[1]))
		}
	}
	return notes
}

// hintMark exists once a submit has told of a project's environment file.
func (c *Client) hintMark(checked *Checked) string {
	return filepath.Join(c.Home.Cache, "hinted-"+snapshot.Hash([]byte(checked.tree.Dir))[:16])
}

func (c *Client) markHinted(checked *Checked) {
	if checked.hinted {
		_ = safefile.Write(c.hintMark(checked), strings.NewReader(""), 0o600) // or it is said again
	}
}
