//go:build unix

package save

import (
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/test/testenv"
)

func (m *machine) lastAfterKill() error {
	return m.Last(m.t.Context(), Ending{KilledAt: *m.now, Patience: func(error) time.Duration { return 0 }})
}

func TestStopInTheMiddleOfACheckpointKeepsTheWholeOne(t *testing.T) {
	const whole = "ckpt/model=one ckpt/optim=one"
	for name, c := range map[string]struct {
		stop func(m *machine) error
		want string
	}{
		"while it wrote the second file under another name": {
			stop: func(m *machine) error {
				m.write(map[string]string{"ckpt/model": "two"})
				m.overwrite("ckpt/optim.tmp", "t")
				return m.last(inWork("ckpt/optim.tmp"))
			},
			want: whole + " unfinished/work/ckpt/model=two unfinished/work/ckpt/optim.tmp=t",
		},
		"between two files": {
			stop: func(m *machine) error {
				m.write(map[string]string{"ckpt/model": "two"})
				return m.lastAfterKill()
			},
			want: whole + " unfinished/work/ckpt/model=two",
		},
		"in another folder of the checkpoint": {
			stop: func(m *machine) error {
				m.write(map[string]string{"ckpt/more/rng": "two"})
				m.overwrite("ckpt/optim", "t")
				return m.last(inWork("ckpt/optim"))
			},
			want: whole + " unfinished/work/ckpt/more/rng=two unfinished/work/ckpt/optim=t",
		},
		"after it had deleted the old one": {
			stop: func(m *machine) error {
				m.remove("ckpt/model")
				m.overwrite("ckpt/model2", "t")
				return m.last(inWork("ckpt/model2"))
			},
			want: whole + " unfinished/work/ckpt/model2=t",
		},
		"not at all, since it chose to replace one file": {
			stop: func(m *machine) error {
				m.write(map[string]string{"ckpt/model": "two"})
				return m.last()
			},
			want: "ckpt/model=two ckpt/optim=one",
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, m, _ := alone(t)
			m.write(map[string]string{"ckpt/model": "one", "ckpt/optim": "one"})
			a.idle(200)
			testenv.Must(t, c.stop(m))
			a.restores(c.want)
		})
	}
}

func TestHalfOfANewCheckpointIsKeptApart(t *testing.T) {
	a, m, b := alone(t)
	m.write(map[string]string{"ckpt/1/model": "one"})
	a.idle(200)
	m.write(map[string]string{"ckpt/2/config": "two", "ckpt/2/model": strings.Repeat("x", leastCheckpoint), "log": "begun"})
	testenv.Must(t, m.last(inWork("ckpt/2/model"), inWork("log")))
	const want = "ckpt/1/model=one log=begun unfinished/work/ckpt/2/config=two unfinished/work/ckpt/2/model=x"
	if got := describeFiles(restored(t, b)); !strings.HasPrefix(got, want) {
		t.Errorf("a restore gives %.200s", got)
	}
}

func TestOneNodesTornShardKeepsAllTheOldOnes(t *testing.T) {
	for _, hasBegun := range []bool{true, false} {
		a := mustBegin(t, newBucket(), 1, 2)
		a.nodes[0].write(map[string]string{"ckpt/0": "one"})
		a.nodes[1].write(map[string]string{"ckpt/1": "one"})
		a.idle(200)
		a.nodes[0].overwrite("ckpt/0", "two")
		want := "ckpt/0=one ckpt/1=one unfinished/work/ckpt/0=two"
		if hasBegun {
			a.nodes[1].overwrite("ckpt/1", "t")
			testenv.Must(t, a.nodes[0].last())
			testenv.Must(t, a.nodes[1].last(inWork("ckpt/1")))
			want += " unfinished/work/ckpt/1=t"
		} else {
			testenv.Must(t, a.nodes[0].lastAfterKill())
			testenv.Must(t, a.nodes[1].lastAfterKill())
		}
		a.restores(want)
	}
}
