package client

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/store/secret"
)

// privateFiles returns the files that give this job a secret, and those that gave one to an earlier job and still seem to hold it.
// Without the latter, a second job of the project would send the first one's file as code.
func (c *Client) privateFiles(job *jobfile.Job) []string {
	list := filepath.Join(c.Home.Cache, "private-files")
	data, _ := os.ReadFile(list) // Most users have none.
	private := job.Private()
	for path := range strings.SplitSeq(string(data), "\x00") {
		content, _ := text.ReadFile(path, 1<<20)
		if secret.HasCredential(text.Decode(content)) {
			private = append(private, path)
		}
	}
	slices.Sort(private)
	private = slices.Compact(private)
	if now := strings.Join(private, "\x00"); now != string(data) {
		_ = safefile.Write(list, strings.NewReader(now), 0o600) // This job's own are left out either way.
	}
	return private
}
