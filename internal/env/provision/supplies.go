// Package provision gets ready what a run needs besides its code: inputs, images,
// environments and downloads. All are kept in the target's cache and shared between runs.
package provision

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/input"
)

// Supplies says where one role's needs are met, as paths of the host.
type Supplies struct {
	Engine string `json:"engine,omitempty"`
	Image  string `json:"image,omitempty"`
	// Archive, if set, is a copy of the image for a node whose engine does not have it.
	Archive string `json:"archive,omitempty"`
	// HostDisplay is set if the image has no X server, so that the host's must serve.
	HostDisplay bool                `json:"host_display,omitempty"`
	Environment string              `json:"environment,omitempty"`
	Inputs      map[string]text.Raw `json:"inputs,omitempty"`
	// Downloads has the paths that the role's download steps were given, by the variables that name them.
	Downloads map[string]text.Raw `json:"downloads,omitempty"`
}

// Inside returns a role's supplies as its container sees them, and the mounts that make it so.
func (s Supplies) Inside(role *plan.Role) (inside Supplies, mounts []plan.Mount) {
	inside = s
	inside.Inputs = map[string]text.Raw{}
	if s.Environment != "" {
		inside.Environment = environmentInside
		mounts = append(mounts, plan.Mount{Inside: environmentInside, Host: s.Environment, ReadOnly: true})
	}
	for _, in := range role.Inputs {
		// An input keeps its path if the job's folders may link to it.
		host := string(s.Inputs[in.Name])
		m := plan.Mount{Inside: host, Host: host, ReadOnly: true}
		if in.There != "" && in.At == "" {
			// It keeps its last name, whose extension a program may go by.
			m.Inside = "/.sortie/inputs/" + in.Name + "/" + filepath.Base(host)
		}
		inside.Inputs[in.Name] = text.Raw(m.Inside)
		if !slices.Contains(mounts, m) {
			mounts = append(mounts, m)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Downloads)) {
		folder := string(s.Downloads[name])
		if m := (plan.Mount{Inside: folder, Host: folder}); !slices.Contains(mounts, m) {
			mounts = append(mounts, m)
		}
	}
	return inside, mounts
}

// stored is the record of a run's supplies in its folder.
type stored struct {
	Roles map[string]Supplies `json:"roles"`
	// Folders lists the cache's folders that they are in.
	Folders []string `json:"folders"`
}

// InPlace reports whether Ensure has run, and all that it found is still whole.
func InPlace(ctx context.Context, s store.Store, p *plan.Plan) bool {
	if !p.NeedsSupplies() {
		return true
	}
	var all stored
	if store.GetJSON(ctx, s, run.Folder(p.ID).Supplies(0), &all) != nil {
		return false
	}
	for _, folder := range all.Folders {
		if !cache.IsWhole(folder) {
			return false
		}
	}
	return all.hasIntactInputs(ctx, p)
}

// LoadTime is how much longer a run's nodes may take to arrive, since each must first load or unpack an image.
func LoadTime(ctx context.Context, s store.Store, p *plan.Plan) time.Duration {
	var all stored
	if !p.NeedsSupplies() || p.Target.Traits.MachinePerNode {
		return 0
	}
	_ = store.GetJSON(ctx, s, run.Folder(p.ID).Supplies(0), &all) // The nodes will say what is wrong with it.
	for _, supplies := range all.Roles {
		if supplies.Archive != "" || supplies.Engine == container.Enroot {
			return 30 * time.Minute
		}
	}
	return 0
}

// CheckInputs reports whether the run's cached inputs are as they were sent.
// It drops the files that are not, so that the next submit sends them again.
func CheckInputs(ctx context.Context, s store.Store, p *plan.Plan) bool {
	var all stored
	if !p.NeedsSupplies() || store.GetJSON(ctx, s, run.Folder(p.ID).Supplies(0), &all) != nil {
		return true
	}
	return all.hasIntactInputs(ctx, p)
}

// hasIntactInputs checks every input, even after one has failed, since a check also drops damaged files.
func (all stored) hasIntactInputs(ctx context.Context, p *plan.Plan) bool {
	intact := true
	for _, role := range p.Roles {
		for _, in := range role.Inputs {
			folder := string(all.Roles[role.Name].Inputs[in.Name])
			if in.File != "" {
				folder = filepath.Dir(folder)
			}
			if in.Tree != "" && !input.IsIntact(ctx, dir.Store(p.Target.Cache), in.Tree, folder) {
				intact = false
			}
		}
	}
	return intact
}

// Read returns what Ensure or EnsureOn found for a node.
func Read(ctx context.Context, s store.Store, p *plan.Plan, node plan.Node) (Supplies, error) {
	var all stored
	if !p.NeedsSupplies() {
		return Supplies{}, nil
	}
	if !p.Target.Traits.MachinePerNode {
		node.Number = 0
	}
	err := store.GetJSON(ctx, s, run.Folder(p.ID).Supplies(node.Number), &all)
	return all.Roles[node.Role.Name], err
}
