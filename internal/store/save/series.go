package save

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
)

const parallelCalls = 16

// A Series is the saves of one run.
type Series struct {
	Store store.Store
	// Root is the key below which they lie.
	Root string
}

// A commit is one save.
type commit struct {
	Attempt int `json:"attempt"`
	// Base is the key of a State, or "" for one with nothing in it.
	Base string `json:"base,omitempty"`
	// Parts has the keys of the nodes' parts, by number.
	Parts map[int]string `json:"parts,omitempty"`
	// Closed is set if Base already has all that the attempt saved.
	Closed bool `json:"closed,omitempty"`

	number int
}

// FormatVersion implements store.Versioned.
func (commit) FormatVersion() int { return 2 }

func (s Series) commits() string            { return s.Root + "/commits" }
func (s Series) commitKey(n int) string     { return s.commits() + "/" + strconv.Itoa(n) }
func (s Series) allContent() string         { return s.Root + "/content" }
func (s Series) content(attempt int) string { return s.allContent() + "/" + strconv.Itoa(attempt) }
func (s Series) lasts(attempt int) string   { return s.Root + "/last/" + strconv.Itoa(attempt) }

func (s Series) lastKey(attempt, node int) string { return s.lasts(attempt) + "/" + strconv.Itoa(node) }

// newKey returns a key for content that nobody has used, or will.
func (s Series) newKey(attempt int) string { return s.content(attempt) + "/" + rand.Text() }

// numbered returns the numbers that name what lies in a folder.
func (s Series) numbered(ctx context.Context, folder string) ([]int, error) {
	entries, err := store.Entries(ctx, s.Store, folder)
	var numbers []int
	for _, e := range entries {
		if n, err := strconv.Atoi(e.Name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

// newest returns the number of the last commit, or 0.
func (s Series) newest(ctx context.Context) (int, error) {
	numbers, err := s.numbered(ctx, s.commits())
	newest := 0
	for _, n := range numbers {
		newest = max(newest, n)
	}
	return newest, err
}

// Read returns the files as they were last saved.
func (s Series) Read(ctx context.Context) (State, error) {
	_, state, err := s.read(ctx)
	return state, err
}

// read returns the newest commit and its state. It starts again if a newer save has taken the place of the one
// that it was reading. A series with no commit reads as a closed one, since it has no parts to merge.
func (s Series) read(ctx context.Context) (commit, State, error) {
	none := commit{Closed: true}
	// tried is the last commit of which something was missing, and missing is the error that said so.
	var tried int
	var missing error
	for {
		number, err := s.newest(ctx)
		if err != nil || number == 0 {
			return none, State{}, err
		}
		if number == tried {
			return none, State{}, missing
		}
		head, state, err := s.readCommit(ctx, number)
		if !errors.Is(err, fs.ErrNotExist) {
			return head, state, err
		}
		tried = number
		missing = err
	}
}

// readCommit returns a commit and its state. The error is fs.ErrNotExist if a newer commit may have freed any of it.
func (s Series) readCommit(ctx context.Context, number int) (commit, State, error) {
	c := commit{number: number}
	if err := store.GetJSON(ctx, s.Store, s.commitKey(number), &c); err != nil {
		return c, State{}, err
	}
	state, err := s.stateOf(ctx, c)
	return c, state, err
}

func (s Series) stateOf(ctx context.Context, c commit) (State, error) {
	base, err := s.Base(ctx, c.Base)
	if err != nil || c.Closed {
		return base, err
	}
	committed, err := s.readParts(ctx, c.Parts)
	if err != nil {
		return State{}, err
	}
	last, err := s.readLastParts(ctx, c.Attempt)
	if err != nil {
		return State{}, err
	}

	// The last parts are deleted once a newer commit has them, and must not pass for none.
	newest, err := s.newest(ctx)
	if err != nil {
		return State{}, err
	}
	if newest != c.number {
		return State{}, fs.ErrNotExist
	}
	return merge(base, committed, last), nil
}

func (s Series) readLastParts(ctx context.Context, attempt int) (map[int]part, error) {
	nodes, err := s.numbered(ctx, s.lasts(attempt))
	if err != nil {
		return nil, err
	}
	keys := map[int]string{}
	for _, node := range nodes {
		keys[node] = s.lastKey(attempt, node)
	}
	return s.readParts(ctx, keys)
}

// Base returns the state that Ledger.Base names.
func (s Series) Base(ctx context.Context, key string) (State, error) {
	var base State
	if key == "" {
		return base, nil
	}
	err := store.GetJSON(ctx, s.Store, key, &base)
	return base, err
}

func (s Series) readParts(ctx context.Context, keys map[int]string) (map[int]part, error) {
	var mu sync.Mutex
	parts := map[int]part{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCalls)
	for node, key := range keys {
		group.Go(func() error {
			var p part
			err := store.GetJSON(ctx, s.Store, key, &p)
			mu.Lock()
			defer mu.Unlock()
			parts[node] = p
			return err
		})
	}
	return parts, group.Wait()
}

// Inherit makes copies of files from elsewhere in the store the first save, ahead of the first attempt.
// It may be repeated.
func (s Series) Inherit(ctx context.Context, files mirror.Listing) error {
	if newest, err := s.newest(ctx); err != nil || newest > 0 {
		return err
	}
	copied, err := mirror.Copy(ctx, s.Store, s.content(0), s.Store, files)
	if err != nil {
		return err
	}
	first := &Ledger{series: s}
	return first.rebase(ctx, State{Listing: copied}, commit{Closed: true})
}
