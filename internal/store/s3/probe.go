package s3

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/cloud/aws"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store"
)

// unsafeKey exists if the latest Probe has found the server's conditional write to be no lock.
// A race takes too long for every check, which would otherwise accept such a server.
const unsafeKey = "unsafe"

const lostRace = "did not let exactly one of several writers create a key"

// Check fails unless runs can be kept in the store: the bucket is there, the user may list, write, read
// and delete, and a key can be created only once. It takes a few round trips, and leaves nothing behind.
func (s *Store) Check(ctx context.Context) error {
	if err := s.checkOneWriter(ctx); err != nil {
		return err
	}
	isUnsafe, err := store.Exists(ctx, s, unsafeKey)
	if err == nil && isUnsafe {
		return s.unsafe(lostRace)
	}
	return err
}

func (s *Store) checkOneWriter(ctx context.Context) error {
	// The listing comes first, since some servers make a missing bucket when it is written to.
	if _, err := s.entriesIn(ctx, s.object(store.PartDir)+"/"); err != nil {
		return err
	}
	return s.withTrialKey(ctx, func(key string) error {
		if _, err := s.countWinners(ctx, key, 1); err != nil {
			return err
		}
		late, err := s.countWinners(ctx, key, 1)
		if err == nil && late > 0 {
			return s.unsafe("accepts If-None-Match and overwrites all the same")
		}
		return err
	})
}

// A probe has this many races at once. Each has few writers, since a server may keep every loser waiting for a second.
const (
	races          = 16
	writersPerRace = 3
)

// Probe also has writers race for keys. That finds a server which looks for the key, but holds no lock.
// Its verdict stands for every Check until the next Probe.
func (s *Store) Probe(ctx context.Context) error {
	if err := s.checkOneWriter(ctx); err != nil {
		return err
	}

	var isUnsafe atomic.Bool
	race := func(key string) error {
		winners, err := s.countWinners(ctx, key, writersPerRace)
		if err == nil && winners != 1 {
			isUnsafe.Store(true)
		}
		return err
	}
	var group errgroup.Group
	for range races {
		group.Go(func() error { return s.withTrialKey(ctx, race) })
	}
	err := group.Wait()

	switch {
	case isUnsafe.Load():
		return errors.Join(s.unsafe(lostRace), s.Put(ctx, unsafeKey, store.Bytes(nil)))
	case err != nil:
		return err
	}
	return s.bucket.Delete(ctx, s.object(unsafeKey))
}

// withTrialKey calls try with a key that is free, and then deletes it. If this process is killed, gc does.
func (s *Store) withTrialKey(ctx context.Context, try func(key string) error) error {
	key := path.Join(store.PartDir, rand.Text())
	err := try(key)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	deleteErr := s.bucket.Delete(ctx, s.object(key))
	if err != nil {
		return err
	}
	return deleteErr
}

// countWinners returns how many writers are told that they have created a key.
func (s *Store) countWinners(ctx context.Context, key string, writers int) (int, error) {
	var winners atomic.Int32
	var group errgroup.Group
	for range writers {
		group.Go(func() error {
			err := s.Create(ctx, key, []byte(rand.Text()))
			if errors.Is(err, fs.ErrExist) {
				return nil
			}
			if err == nil {
				winners.Add(1)
			}
			return err
		})
	}

	err := group.Wait()
	if aws.IsUnimplemented(err) {
		return 0, s.unsafe("does not take If-None-Match")
	}
	return int(winners.Load()), err
}

func (s *Store) unsafe(fault string) error {
	return problem.Errorf(problem.BadTarget, "%s cannot keep runs: its server, %s, %s, so a job could run twice",
		s.Address(), s.bucket.Server(), fault).
		WithFix("use a server that has conditional writes, or upgrade this one and add the target again; it can still hold inputs")
}
