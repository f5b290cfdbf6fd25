package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// Given is what sortie puts in a job's folders. Whatever differs from it is the job's.
type Given struct {
	// Modified is the time of every file that sortie writes.
	Modified time.Time `json:"modified"`
	// Folders are the working folders, each of which gets the snapshot.
	Folders []string `json:"folders"`
	Inputs  []Input  `json:"inputs,omitempty"`
}

// An Input is data, and the path at which the job finds it.
type Input struct {
	At     text.Raw `json:"at"`
	Source text.Raw `json:"source"`
	// IsLink is set for data that is not the cache's. The job gets a symbolic link to it.
	IsLink bool `json:"is_link,omitempty"`
	// IsOfRun is set for an earlier run's files, whose times say nothing of who has written them.
	IsOfRun bool `json:"is_of_run,omitempty"`
}

// Sources returns where the cache has each of a node's inputs, by name.
type Sources func(plan.Node) map[string]text.Raw

// Give returns what some nodes are given, on top of the files that are kept from earlier.
func Give(p *plan.Plan, nodes []plan.Node, sources Sources, kept mirror.Listing) Given {
	g := Given{Modified: timeBefore(kept)}
	var all []Input
	for _, node := range nodes {
		g.Folders = append(g.Folders, WorkingFolder(p, node.Number))
		cached := sources(node)
		paths := InputPaths(p, node, cached)
		for _, in := range node.Role.Inputs {
			if at, isPlaced := paths[in.Name]; isPlaced {
				placed := Input{At: text.Raw(at), Source: cached[in.Name], IsLink: in.There != "", IsOfRun: in.Run != ""}
				all = append(all, placed)
			}
		}
	}
	g.Folders = slices.Compact(g.Folders)

	// An input that lies inside another is already there.
	slices.SortFunc(all, outerFirst)
	for _, in := range all {
		if _, isInside := g.inputAt(in.At); !isInside {
			g.Inputs = append(g.Inputs, in)
		}
	}
	return g
}

// timeBefore returns the time that sortie gives its files. The code is then older than any
// checkpoint, and by enough that a write shows however coarse the filesystem's times are.
func timeBefore(kept mirror.Listing) time.Time {
	oldest := time.Now()
	for _, e := range kept.Entries {
		// Archives and build tools hand out times such as 1970, which say nothing.
		if e.Modified.Before(oldest) && e.Modified.Year() > 2000 {
			oldest = e.Modified
		}
	}
	return oldest.Add(-4 * time.Second).Truncate(2 * time.Second).UTC()
}

// outerFirst puts an input before any that lie inside it. The order is total, since a later attempt compares the lists.
func outerFirst(a, b Input) int {
	return cmp.Or(cmp.Compare(len(a.At), len(b.At)), cmp.Compare(a.At, b.At), cmp.Compare(a.Source, b.Source))
}

// InputPaths returns where a node finds each input in its own folders.
// One that was on the target is left out, unless it has been given a place in the project.
func InputPaths(p *plan.Plan, node plan.Node, sources map[string]text.Raw) map[string]string {
	paths := map[string]string{}
	for _, in := range node.Role.Inputs {
		if in.There != "" && in.At == "" {
			continue
		}
		paths[in.Name] = inputPath(p, node, in)
		// A file keeps its name, whose extension a program may go by.
		info, err := os.Stat(string(sources[in.Name]))
		isFile := err == nil && !info.IsDir()
		if isFile && in.At == "" {
			paths[in.Name] += "/" + info.Name()
		}
	}
	return paths
}

// inputAt returns the input that a path is in, if there is one.
func (g Given) inputAt(name text.Raw) (Input, bool) {
	for _, in := range g.Inputs {
		if isWithin(string(name), string(in.At)) {
			return in, true
		}
	}
	return Input{}, false
}

// Earlier is what a job's folders hold before sortie fills them.
type Earlier struct {
	// Kept lists the files from earlier attempts or runs, which beat the snapshot's.
	Kept mirror.Listing
	// Deleted lists the paths that those removed.
	Deleted []text.Raw
}

// Fill unpacks the code and places the inputs in dir, around what is there from earlier. It may be repeated.
func (g Given) Fill(ctx context.Context, s store.Store, code []snapshot.Entry, dir string, earlier Earlier) error {
	taken := earlier.Kept.ByPath()
	for _, name := range earlier.Deleted {
		taken[name] = mirror.Entry{Path: name}
	}

	if err := os.MkdirAll(filepath.Join(dir, Outputs), 0o777); err != nil {
		return err
	}
	for _, folder := range g.Folders {
		if err := g.unpack(ctx, s, withoutTaken(code, folder, taken), filepath.Join(dir, folder)); err != nil {
			return err
		}
	}
	for _, in := range g.Inputs {
		if err := g.place(ctx, in, dir, taken); err != nil {
			return fmt.Errorf("the input at %s: %w", Shown(in.At), err)
		}
	}

	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return mirror.Order(earlier.Kept, root)
}

// withoutTaken returns the code for a working folder, less the paths that are taken or lie below a file.
func withoutTaken(code []snapshot.Entry, folder string, taken map[text.Raw]mirror.Entry) []snapshot.Entry {
	if len(taken) == 0 {
		return code
	}
	return slices.DeleteFunc(slices.Clone(code), func(e snapshot.Entry) bool {
		name := text.Raw(folder) + "/" + e.Path
		_, listed := taken[name]
		return listed || mirror.IsBelowFile(name, taken)
	})
}

func (g Given) unpack(ctx context.Context, s store.Store, code []snapshot.Entry, folder string) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	return snapshot.Unpack(ctx, s, code, root, g.Modified)
}

// Code returns the entries that the snapshot gives the working folders, by path, with the folders that hold them.
func (g Given) Code(code []snapshot.Entry) map[text.Raw]mirror.Entry {
	entries := map[text.Raw]mirror.Entry{}
	for _, folder := range g.Folders {
		for _, e := range code {
			entry := mirror.Entry{Path: text.Raw(folder) + "/" + e.Path, Link: e.Link, IsDir: e.Kind == snapshot.Folder}
			if entry.IsFile() {
				entry.Size = e.Size()
				entry.Hash = e.ContentHash()
			}
			if e.Kind == snapshot.Executable {
				entry.Mode = 0o100
			}
			entries[entry.Path] = entry
			addParents(entries, entry.Path)
		}
	}
	for _, in := range g.Inputs {
		addParents(entries, in.At)
	}
	return entries
}

func addParents(entries map[text.Raw]mirror.Entry, name text.Raw) {
	for parent := range mirror.Parents(name) {
		if _, listed := entries[parent]; listed {
			return
		}
		entries[parent] = mirror.Entry{Path: parent, IsDir: true}
	}
}
