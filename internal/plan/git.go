package plan

import "github.com/sortie/sortie/internal/lib/text"

// Git is what a job's git commands can learn of the project's repository besides Plan.GitCommit.
// It has no earlier commit, and no file's content.
type Git struct {
	// Commit is the commit's own object: its authors, its message, and the ids of its tree and parents.
	Commit text.Raw `json:"commit"`
	// Branch is empty if HEAD is detached.
	Branch text.Raw `json:"branch,omitempty"`
	// Abbreviation is the length of the commit's short id.
	Abbreviation int `json:"abbreviation,omitempty"`
	// Tags are those that `git describe` names, with and without --tags.
	Tags []GitTag `json:"tags,omitempty"`
	// Remotes holds addresses by name, without their credentials.
	Remotes map[string]string `json:"remotes,omitempty"`
	// Changed and Untracked list paths in the project, as `git status` does. A folder's ends in a slash,
	// and that of the project's own folder is empty.
	Changed   []text.Raw `json:"changed,omitempty"`
	Untracked []text.Raw `json:"untracked,omitempty"`
}

// A GitTag lies Distance commits behind the one that is checked out.
type GitTag struct {
	Name      text.Raw `json:"name"`
	Distance  int      `json:"distance,omitempty"`
	Annotated bool     `json:"annotated,omitempty"`
}
