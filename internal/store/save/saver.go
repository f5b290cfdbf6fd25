package save

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/workspace"
)

// Config says whose files a Saver saves, and where to.
type Config struct {
	Series
	Attempt, Node int
	// Dir holds the job's folders, and Spool takes temporary copies.
	Dir, Spool string
	Limits     plan.Limits
	// Writing lists the files in Dir that the job has open for writing.
	Writing func() []text.Raw
}

// A Saver saves what one node changes in one attempt. It is not for concurrent use.
type Saver struct {
	Config
	// given is what Dir held at the start. saved and deleted say how the node's part differs from that.
	given, saved map[text.Raw]mirror.Entry
	deleted      map[text.Raw]bool
	// sent has the files that are uploaded, and wait for others before they join the part.
	sent map[text.Raw]mirror.Entry

	// part is the key of the newest part, and partNeeds the keys that it lists.
	part      string
	partNeeds map[text.Raw]bool
	// unpublished is set while that part is behind saved and deleted.
	unpublished bool
	// owned has the keys that this saver has stored, and not deleted.
	owned map[text.Raw]bool

	// active has the files that have lately been seen to change, and goneSince when each deletion was first seen.
	active    map[text.Raw]activity
	goneSince map[text.Raw]time.Time
	// failing has the files that the last save could not send.
	failing map[text.Raw]error
	// changes holds things back for files that are being written, and failures for those that cannot be sent.
	changes, failures holder
	lastSave          time.Time
}

// NewSaver takes what is in Dir now as given. known has the hashes of those files, and where any of them are stored.
func NewSaver(ctx context.Context, c Config, known map[text.Raw]mirror.Entry) (*Saver, error) {
	listing, err := workspace.Scan(c.Dir)
	if err != nil {
		return nil, err
	}

	given := listing.ByPath()
	for name, e := range given {
		was := known[name]
		e.Hash = was.Hash
		e.Content = was.Content
		e.Node = was.Node
		// A file that comes from a run on a cluster has never been hashed.
		if e.Key != "" && e.Hash == "" {
			e.Hash, err = hashFile(ctx, filepath.Join(c.Dir, string(name)), e.Size)
			if err != nil {
				return nil, err
			}
		}
		given[name] = e
	}

	return &Saver{
		Config:   c,
		given:    given,
		saved:    map[text.Raw]mirror.Entry{},
		deleted:  map[text.Raw]bool{},
		sent:     map[text.Raw]mirror.Entry{},
		owned:    map[text.Raw]bool{},
		changes:  holder{patience: c.Limits.MirrorInterval},
		failures: holder{patience: c.Limits.MirrorInterval},
	}, nil
}

// Changes counts the files that the node has saved.
func (s *Saver) Changes() int { return len(s.saved) }

// known returns a path as a restore would give it, or an empty entry.
func (s *Saver) known(name text.Raw) mirror.Entry {
	if e, ok := s.saved[name]; ok || s.deleted[name] {
		return e
	}
	return s.given[name]
}

// isKnown reports whether a restore would give a path.
func (s *Saver) isKnown(name text.Raw) bool { return s.known(name).Path != "" }

func (s *Saver) path(name text.Raw) string { return filepath.Join(s.Dir, string(name)) }

// keep makes files that were sent a part of the next save.
func (s *Saver) keep(entries []mirror.Entry) {
	for _, e := range entries {
		sent, ok := s.sent[e.Path]
		if !ok {
			continue
		}
		delete(s.sent, e.Path)

		// A given file that has not really changed stays out of the part.
		_, isOwn := s.saved[e.Path]
		given := s.given[e.Path]
		if !isOwn && !s.deleted[e.Path] && isAsGiven(given, sent) {
			sent.Node = given.Node
			s.given[e.Path] = sent
			continue
		}

		sent.Node = s.Node
		s.saved[e.Path] = sent
		delete(s.deleted, e.Path)
		s.unpublished = true
	}
}

// isAsGiven reports whether nothing but the inode of a file has changed, as when a link to it is made.
func isAsGiven(was, is mirror.Entry) bool {
	return was.Path != "" && isSameFile(was, is) && was.Mode == is.Mode && was.Modified.Equal(is.Modified)
}

// drop takes a path that the job has deleted out of the next save.
func (s *Saver) drop(name text.Raw) {
	delete(s.saved, name)
	if _, wasGiven := s.given[name]; wasGiven {
		s.deleted[name] = true
	}
	s.unpublished = true
}

func (s *Saver) currentPart(v view) part {
	return part{Listing: withFoldersOf(s.saved, v.all), Deleted: slices.Sorted(maps.Keys(s.deleted))}
}

// publish stores the node's part under a new key, if it has changed.
func (s *Saver) publish(ctx context.Context, v view) error {
	if !s.unpublished {
		return nil
	}
	key := s.newKey(s.Attempt)
	s.owned[text.Raw(key)] = true
	if err := store.PutJSON(ctx, s.Store, key, s.currentPart(v)); err != nil {
		return err
	}

	s.part = key
	s.unpublished = false
	s.partNeeds = map[text.Raw]bool{text.Raw(key): true}
	for _, e := range s.saved {
		s.partNeeds[e.Key] = true
	}
	return nil
}

// Committed deletes the content that only earlier saves needed.
// It may be called once the part that Save last returned is committed.
func (s *Saver) Committed(ctx context.Context) {
	unused := maps.Clone(s.owned)
	for key := range s.partNeeds {
		delete(unused, key)
	}
	for _, entries := range []map[text.Raw]mirror.Entry{s.saved, s.sent, s.given} {
		for _, e := range entries {
			delete(unused, e.Key)
		}
	}

	var group errgroup.Group
	group.SetLimit(parallelCalls)
	for key := range unused {
		delete(s.owned, key)
		group.Go(func() error { return s.Store.Delete(ctx, string(key)) })
	}
	_ = group.Wait() // What stays is freed when the attempt ends.
}

// describe names the files that were not saved, with one of the causes.
func describe(failed map[text.Raw]error) error {
	var names []string
	var cause error
	for _, name := range slices.Sorted(maps.Keys(failed)) {
		names = append(names, string(workspace.Shown(name)))
		cause = failed[name]
	}
	if cause == nil {
		return nil
	}
	return fmt.Errorf("could not save %s: %w", text.Some(names, 5), cause)
}
