package index

import "path/filepath"

// Holds reports whether a run is known to belong to the project that the user is in.
func (s Scope) Holds(r Row) bool { return s.Dir != "" && s.nearness(r) > 0 }

// IsOfProject reports whether a run's project is the folder with this name, or at this absolute path.
func (r Row) IsOfProject(project string) bool {
	if filepath.IsAbs(project) {
		return r.Workdir == project || r.From == project
	}
	return r.Workdir != "" && filepath.Base(r.Workdir) == project
}
