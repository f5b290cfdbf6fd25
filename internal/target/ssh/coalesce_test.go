package ssh

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/test/testenv"
)

type writeLog chan string

func (l writeLog) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestCloseWritesAreJoinedAndALoneOneIsNotHeldUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := make(writeLog, 10)
		c := newCoalescer(log)
		write := func(data string) {
			_, err := io.WriteString(c, data)
			testenv.Must(t, err)
		}
		sent := func() string {
			var writes []string
			for len(log) > 0 {
				writes = append(writes, <-log)
			}
			return strings.Join(writes, " ")
		}

		write("a")
		write("b")
		write("c")
		testenv.Equal(t, "at once", sent(), "a")
		time.Sleep(time.Second)
		testenv.Equal(t, "after the pause", sent(), "bc")
		write("d")
		testenv.Equal(t, "after a quiet time", sent(), "d")
		time.Sleep(time.Second)
	})
}
