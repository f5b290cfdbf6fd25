//go:build unix

package save

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// A moment is the bucket as some call left it, which is all that remains if every runner is killed there.
type moment struct {
	bucket *bucket
	call   string
	// committed is the last checkpoint that was known to be saved by then, and written the last that had been begun.
	committed, written int
}

// playTraining has some nodes write sharded checkpoints over three attempts, and returns the bucket after every write to it.
func playTraining(t *testing.T, random *rand.Rand, nodes int) (moments []moment) {
	b := newBucket()
	committed, written := 0, 0
	b.after = func(op, key string) error {
		if op != "Get" && op != "List" {
			moments = append(moments, moment{bucket: b.copyOf(), call: op + " " + key, committed: committed, written: written})
		}
		return nil
	}
	beginCheckpoint := func(a *attempt) {
		written++
		for _, m := range a.nodes {
			m.write(map[string]string{fmt.Sprint("ckpt/model.", m.Node): large(fmt.Sprint(written))})
		}
	}
	endCheckpoint := func(a *attempt) {
		step := fmt.Sprint(written)
		for _, m := range a.nodes {
			m.write(map[string]string{
				fmt.Sprint("ckpt/optim.", m.Node):                  step,
				fmt.Sprintf("ckpt/step-%s/shard.%d", step, m.Node): step,
			})
			m.remove(fmt.Sprint("ckpt/step-", written-1))
		}
	}
	for number := 1; number <= 3; number++ {
		a := mustBegin(t, b, number, nodes)
		for range 1 + random.IntN(2) {
			beginCheckpoint(a)
			if written > 1 {
				a.wait(random.IntN(20))
			}
			endCheckpoint(a)
			a.wait(4)
			committed = written
			a.idle(random.IntN(70))
		}
		// Each node's last save may be made or not, as when its machine is lost.
		beginCheckpoint(a)
		endCheckpoint(a)
		lost := 0
		for _, node := range random.Perm(nodes) {
			if random.IntN(4) == 0 {
				lost++
			} else {
				testenv.Must(t, a.nodes[node].last())
			}
		}
		if lost == 0 {
			committed = written
			testenv.Must(t, a.ledger.Close(t.Context()))
		}
	}
	return moments
}

// checkpointIn returns the one step that all of a checkpoint's files are of.
func checkpointIn(files map[string]string, nodes int) (step int, err error) {
	if len(files) == 0 {
		return 0, nil
	}
	first := strings.TrimSuffix(files["ckpt/model.0"], padding)
	for node := range nodes {
		for _, name := range []string{"ckpt/model.%d", "ckpt/optim.%d", "ckpt/step-" + first + "/shard.%d"} {
			if strings.TrimSuffix(files[fmt.Sprintf(name, node)], padding) != first {
				return 0, fmt.Errorf("it is a mix: %s", describeFiles(files))
			}
		}
	}
	_, err = fmt.Sscan(first, &step)
	return step, err
}

func TestKilledAtAnyCallLeavesOneWholeSave(t *testing.T) {
	for seed := range uint64(6) {
		nodes := 1 + int(seed%3)
		moments := playTraining(t, rand.New(rand.NewPCG(seed, 15)), nodes)
		newest := 0
		for _, m := range moments {
			files := restored(t, m.bucket)
			step, err := checkpointIn(files, nodes)
			if err != nil || step < max(newest, m.committed) || step > m.written {
				t.Fatalf("seed %d, killed after %s: got checkpoint %d, with %d saved and %d written (%v)",
					seed, m.call, step, max(newest, m.committed), m.written, err)
			}
			newest = step

			// The next attempt starts from that very save, and its own clearing up loses none of it.
			_, err = Series{Store: m.bucket, Root: "saves"}.Begin(t.Context(), 9)
			testenv.Must(t, err)
			if again := restored(t, m.bucket); !maps.Equal(again, files) {
				t.Fatalf("seed %d, killed after %s: %s became %s", seed, m.call, describeFiles(files), describeFiles(again))
			}
		}
		if len(moments) < 20 || newest < 3 {
			t.Fatalf("seed %d: %d calls and %d checkpoints show too little", seed, len(moments), newest)
		}
	}
}

// Here the runners live on, and each call in turn fails, or takes effect and loses its answer.
func TestAnyCallThatFailsIsMadeUpFor(t *testing.T) {
	for _, losesAnswer := range []bool{false, true} {
		for failing, calls := 1, 1; failing <= calls; failing++ {
			b := newBucket()
			a := mustBegin(t, b, 1, 1)
			calls = 0
			strike := func(op, key string) error {
				calls++
				if calls == failing {
					return fmt.Errorf("%s %s is refused", op, key)
				}
				return nil
			}
			if losesAnswer {
				b.after = strike
			} else {
				b.before = strike
			}
			for step := 1; step <= 3; step++ {
				a.nodes[0].write(map[string]string{
					"ckpt/model.0": large(fmt.Sprint(step)),
					"ckpt/optim.0": fmt.Sprint(step),
					fmt.Sprintf("ckpt/step-%d/shard.0", step): fmt.Sprint(step),
				})
				for range 5 {
					_ = a.tick() // The refusal is reported, which other tests show.
					if _, err := checkpointIn(restored(t, b.copyOf()), 1); err != nil {
						t.Fatalf("with call %d failing: %v", failing, err)
					}
				}
			}
			b = b.copyOf()
			a.nodes[0].Store = b
			testenv.Must(t, a.nodes[0].last())
			if step, err := checkpointIn(restored(t, b), 1); step != 3 {
				t.Fatalf("with call %d failing, the last save has checkpoint %d (%v)", failing, step, err)
			}
		}
	}
}
