package kubernetes

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/test/testenv"
)

func TestSuccessorStartsOnlyOnceItsPredecessorHasStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		s := seat{store: &mem.Store{}, folder: "1t6qtcwern5m", machine: 1}
		var stopped atomic.Int32

		began := time.Now()
		earlier, err := s.occupy(ctx, "first", time.Second, func() { stopped.Add(1) })
		testenv.Must(t, err)
		testenv.Equal(t, "the first pod's wait and predecessors", fmt.Sprint(time.Since(began), earlier), "0s 0")

		other := seat{store: s.store, folder: s.folder}
		_, err = other.occupy(ctx, "neighbour", time.Second, func() { t.Error("the neighbour was stopped") })
		testenv.Must(t, err)
		time.Sleep(time.Minute)
		testenv.Equal(t, "pods stopped so far", stopped.Load(), 0)

		earlier, err = s.occupy(ctx, "second", time.Second, func() { t.Error("the successor was stopped") })
		testenv.Must(t, err)
		testenv.Equal(t, "pods stopped by then", stopped.Load(), 1)
		testenv.Equal(t, "its predecessors", earlier, 1)
		time.Sleep(time.Minute)
	})
}

func TestPodFindsItsWorkerAndNode(t *testing.T) {
	p := &plan.Plan{Roles: []plan.Role{{Nodes: 1}, {Nodes: 3}}}
	for _, c := range [][3]string{
		{"0,1", "0", "0 0 true"},
		{"0,1", "2", "2 0 true"},
		{"1,3", "2", "0 3 true"},
		{"1,3", "4", "1 2 true"},
		{"2,3", "0", "0 0 false"},
		{"0,1", "", "0 0 false"},
	} {
		worker, number, err := findNode(p, c[0], c[1])
		testenv.Equal(t, "pod "+c[1]+" of "+c[0], fmt.Sprint(worker, number, err == nil), c[2])
	}
}

func TestLeaderLearnsOfEachKillForMemoryOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var ofFollower, ofLeader atomic.Int32
		shared := &mem.Store{}
		follower := &memoryKills{store: shared, key: "killed", count: func() int { return int(ofFollower.Load()) }}
		leader := &memoryKills{store: shared, key: "killed", count: func() int { return int(ofLeader.Load()) }}
		go follower.report(ctx)

		for _, counter := range []*atomic.Int32{&ofFollower, &ofLeader} {
			counter.Add(1)
			time.Sleep(time.Second)
			testenv.Equal(t, "two looks", fmt.Sprint(leader.haveHappened(ctx), leader.haveHappened(ctx)), "true false")
		}
	})
}

func TestQuantities(t *testing.T) {
	for quantity, want := range map[string]float64{
		"2": 2, "500m": 0.5, "1.5Gi": 3 << 29, "2k": 2000, "1G": 1e9, "1e3": 1000, "1E": 1e18, "": 0, "many": 0,
	} {
		testenv.Equal(t, quantity, parseQuantity(quantity), want)
	}
}
