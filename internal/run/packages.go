package run

import (
	"context"
	"errors"
	"io/fs"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
)

// Packages says what was installed for a role when its processes started.
type Packages struct {
	// Versions is keyed by a Python package's name in lower case with hyphens, or by "R:" and an R package's name.
	// Python's own is under "python".
	Versions map[string]string `json:"versions"`
	// Folders are those in which Python's packages were found.
	Folders []string `json:"folders,omitempty"`
}

// Packages holds a role's Packages, as its latest attempt found them. A sweep's trials share theirs.
func (f Folder) Packages(role string) string { return f.Top().Key("packages." + role + ".json") }

// ReadPackages returns the Packages of those of a run's roles that have a record.
func ReadPackages(ctx context.Context, s store.Store, p *plan.Plan) (map[string]Packages, error) {
	byRole := map[string]Packages{}
	for _, role := range p.Roles {
		var packages Packages
		err := store.GetJSON(ctx, s, Folder(p.ID).Packages(role.Name), &packages)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		byRole[role.Name] = packages
	}
	return byRole, nil
}
