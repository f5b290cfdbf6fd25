package config

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/yamlfile"
)

// An Entry is a target as the file holds it.
type Entry struct {
	Kind    string            `yaml:"kind,omitempty"`
	Host    string            `yaml:"host,omitempty"`
	SSHArgs []string          `yaml:"ssh_args,omitempty,flow"`
	Root    string            `yaml:"root,omitempty"`
	Cache   string            `yaml:"cache,omitempty"`
	Engine  string            `yaml:"engine,omitempty"`
	Build   string            `yaml:"build,omitempty"`
	Modules []string          `yaml:"modules,omitempty,flow"`
	Envs    map[string]string `yaml:"envs,omitempty"`
	Setup   []string          `yaml:"setup,omitempty"`

	Installer   string `yaml:"installer,omitempty"`
	Interface   string `yaml:"interface,omitempty"`
	NodeScratch string `yaml:"node_scratch,omitempty"`
	BusyGPUs    string `yaml:"busy_gpus,omitempty"`

	Notify string            `yaml:"notify,omitempty"`
	Limits map[string]string `yaml:"limits,omitempty,flow"`
	// Own holds the values of the kinds' own keys, by name.
	Own map[string]any `yaml:"-"`
}

// node returns the entry as YAML, with the kinds' keys in the order of their tables.
func (e Entry) node() (*yaml.Node, error) {
	entry := &yaml.Node{}
	if err := entry.Encode(e); err != nil {
		return nil, err
	}
	for _, key := range kinds.Keys() {
		own, isGiven := e.Own[key.Name]
		if !isGiven {
			continue
		}
		value := &yaml.Node{}
		if err := value.Encode(own); err != nil {
			return nil, err
		}
		entry.Content = append(entry.Content, scalar(key.Name), value)
	}
	return entry, nil
}

// AddOptions say how a target is added.
type AddOptions struct {
	// Replace allows that a target of that name exists.
	Replace     bool
	MakeDefault bool
}

// AddTarget adds a target, unless the file is wrong or would then be.
func AddTarget(h Home, name string, e Entry, options AddOptions) error {
	value, err := e.node()
	if err != nil {
		return err
	}
	return edit(h, name, func(root *yaml.Node, faults error) error {
		if faults != nil {
			return faults
		}
		all := lookup(root, "targets")
		if all == nil || all.Kind != yaml.MappingNode || len(all.Content) == 0 {
			all = &yaml.Node{Kind: yaml.MappingNode}
			put(root, "targets", all)
		}
		if lookup(all, name) != nil && !options.Replace {
			return problem.Errorf(problem.TargetExists, "there is already a target %s", name).
				WithFix("pass --force to replace it, or edit %s", h.TargetsFile())
		}

		put(all, name, value)
		if options.MakeDefault {
			put(root, "default", scalar(name))
		}
		return nil
	})
}

// Remove removes a target, even from a file that has other faults.
func Remove(h Home, name string) error {
	return edit(h, name, func(root *yaml.Node, _ error) error {
		all := lookup(root, "targets")
		if all == nil || lookup(all, name) == nil {
			return problem.Errorf(problem.UnknownTarget, "%s has no target %q", h.TargetsFile(), name).
				WithFix("`sortie target ls` lists them; local is built in")
		}

		remove(root, all, name)
		if len(all.Content) == 0 { // A comment beside the key must follow the {}, or the YAML is broken.
			put(root, "targets", &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle})
		}
		if chosen := lookup(root, "default"); chosen != nil && chosen.Value == name {
			remove(root, root, "default")
		}
		return nil
	})
}

// edit changes one target in the file, and keeps the others and the comments. A valid file stays so.
// change is told the faults that the file already has.
func edit(h Home, name string, change func(root *yaml.Node, faults error) error) error {
	path := h.TargetsFile()
	if linked, err := filepath.EvalSymlinks(path); err == nil { // It may lead into a repository of dotfiles.
		path = linked
	}
	unlock, err := lock(path + ".lock")
	if err != nil {
		return err
	}
	defer unlock()

	file, err := open(h)
	if err != nil {
		return err
	}
	before, faults := read(h, file)
	if faults != nil && !file.Root().IsMapping() {
		return faults
	}
	if err := change(file.Document().Content[0], faults); err != nil {
		return err
	}
	data, err := file.Render()
	if err != nil {
		return err
	}

	// The new text is read back before it is written.
	edited, err := yamlfile.Parse("", data)
	if err != nil {
		return needsEditByHand(h, name)
	}
	after, newFaults := read(h, edited)
	if newFaults != nil && faults == nil {
		return withoutLines(newFaults)
	}
	if !reflect.DeepEqual(before.without(name), after.without(name)) {
		return needsEditByHand(h, name)
	}
	return safefile.Write(path, bytes.NewReader(data), 0o600)
}

func needsEditByHand(h Home, name string) error {
	return problem.Errorf(problem.BadYAML,
		"sortie cannot change %s without changing other targets, as when they share an anchor", name).
		WithFix("edit %s yourself", h.TargetsFile())
}

func (t Targets) without(name string) []backend.Config {
	return slices.DeleteFunc(slices.Clone(t.All), func(c backend.Config) bool { return c.Name == name })
}

var unwrittenLine = text.Pattern(`^:\d+: (targets\.)?`)

// withoutLines drops the line numbers from the faults of a file that is not going to be written.
func withoutLines(faults error) error {
	problems := problem.From(faults)
	for i := range problems {
		problems[i].Message = unwrittenLine().ReplaceAllString(problems[i].Message, "")
	}
	return problems
}

// lock keeps two edits from losing one of them. An edit takes milliseconds, so
// a lock that stays was left by one that was killed.
func lock(path string) (unlock func(), err error) {
	backoff.Until(context.Background(), 5*time.Second, func() bool {
		err = safefile.Create(path, bytes.NewReader(nil), 0o600)
		return !errors.Is(err, fs.ErrExist)
	})
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	return func() { _ = os.Remove(path) }, err
}

func scalar(s string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s}
}

// keyIndex returns the place of a key in a mapping's content, which its value follows, or -1.
func keyIndex(mapping *yaml.Node, key string) int {
	if mapping.Kind != yaml.MappingNode {
		return -1
	}
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func lookup(mapping *yaml.Node, key string) *yaml.Node {
	if i := keyIndex(mapping, key); i >= 0 {
		return mapping.Content[i+1]
	}
	return nil
}

func put(mapping *yaml.Node, key string, value *yaml.Node) {
	if i := keyIndex(mapping, key); i >= 0 {
		carryComments(mapping.Content[i], mapping.Content[i+1], value)
		mapping.Content[i+1] = value
	} else {
		mapping.Content = append(mapping.Content, scalar(key), value)
	}
}

// remove deletes a key that the mapping has.
func remove(root, mapping *yaml.Node, key string) {
	i := keyIndex(mapping, key)
	leaveComments(root, mapping, i)
	mapping.Content = slices.Delete(mapping.Content, i, i+2)
}
