//go:build e2e && linux

package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

// versus times sortie and its peer in turn, and reports their medians, the ratio, and the most that it should be, if anything.
func versus(b *testing.B, atMost float64, own, peer func() time.Duration) {
	var owns, peers []float64
	for b.Loop() {
		syscall.Sync() // or one side pays for what the other wrote
		owns = append(owns, own().Seconds())
		syscall.Sync()
		peers = append(peers, peer().Seconds())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(owns), "s")
	b.ReportMetric(median(peers), "s-peer")
	b.ReportMetric(median(owns)/median(peers), "x-peer")
	if atMost > 0 {
		b.ReportMetric(atMost, "x-wanted")
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (u *user) timed(args ...string) time.Duration {
	began := time.Now()
	u.ok(args...)
	return time.Since(began)
}

// byHand returns the ssh command of a user who shares a connection over the same link, and warms both sides'.
func (u *user) byHand() string {
	u.ok("check", "--", "true")
	ssh := text.Quote("ssh", "-F", u.rig.SSHConfig(), "-p", u.link.port, "-o", "ControlMaster=auto", "-o", "ControlPersist=1h", "-o", "ControlPath="+u.home+"/peer")
	// rsync cannot bear the rig's noisy login.
	u.admin("login", "truncate -s 0 /home/alice/.bashrc")
	testenv.Must(u.t, exec.Command("sh", "-c", ssh+" login true").Run())
	return ssh
}

// writeTree makes files of 10 kB on average, fifty to a folder. Half of their bytes are Go's own source, and half cannot be compressed.
func writeTree(b testing.TB, root string, files int) {
	var source []byte
	testenv.Must(b, filepath.WalkDir(strings.TrimSpace(mustTool(b, "", nil, "go", "env", "GOROOT"))+"/src/", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, ".go") {
			data, _ := os.ReadFile(name)
			source = append(source, data...)
		}
		return err
	}))
	at := 0
	writeFiles(b, root, files, func(i int, data []byte) {
		if i%2 == 0 {
			at = (at + copy(data, source[at:])) % len(source)
		}
	})
}

// writeTextTree is writeTree with random digits in every file, which compress to about half.
func writeTextTree(b testing.TB, root string, files int) {
	writeFiles(b, root, files, func(_ int, data []byte) {
		for i := range data {
			data[i] = "0123456789abcde\n"[data[i]%16]
		}
	})
}

// writeFiles makes files of noise, which rewrite may change.
func writeFiles(b testing.TB, root string, files int, rewrite func(i int, data []byte)) {
	noise := rand.NewChaCha8([32]byte{})
	random := rand.New(noise)
	for i := range files {
		data := make([]byte, 1+random.IntN(20_000))
		_, _ = noise.Read(data)
		rewrite(i, data)
		testenv.Write(b, root, map[string]string{fmt.Sprintf("pkg%d/module%d/file%d.py", i/1000, i/50, i): string(data)})
	}
	time.Sleep(2 * time.Second) // a file that has just changed is read at every submit
}

const treeFiles = 20_000

// forgetsSnapshots makes the next submit a first one, which reads and sends every file.
func (u *user) forgetsSnapshots() {
	mustTool(u.t, "", nil, "sh", "-c", `rm -rf "$0"/cache/hashes-* "$0"/cache/places-* "$1"/packs; sync`, u.home, u.hostPath(u.root))
}

func BenchmarkSubmitFar(b *testing.B) {
	u := newUserOf(b, ownRig(b), "slurm", "--sbatch-option=--hold")
	writeTree(b, u.dir, treeFiles)
	u.link.far.Store(true)
	ssh := u.byHand()
	own := func() time.Duration { return u.timed("run", "-d", "--", "true") }
	peer := func() time.Duration {
		return timed(b, "sh", "-ec", `rsync -az --no-inc-recursive -e "$0" "$1"/ login:peer/; $0 login sbatch --hold --wrap true`, ssh, u.dir)
	}
	first := func() time.Duration {
		u.admin("login", "rm -rf /home/alice/peer")
		u.forgetsSnapshots()
		return own()
	}
	b.Run("first", func(b *testing.B) { versus(b, 0.5, first, peer) })
	b.Run("edit", func(b *testing.B) {
		own()
		peer()
		versus(b, 0.5, func() time.Duration {
			u.write(map[string]string{"pkg7/module350/file17500.py": fmt.Sprint(time.Now())})
			return own()
		}, peer)
	})
	b.Run("text", func(b *testing.B) {
		writeTextTree(b, u.dir, treeFiles)
		versus(b, 0.5, first, peer)
	})
}

// BenchmarkFirstSubmitFar submits a small project to a host that lacks the runner, beside the release of format 1.
func BenchmarkFirstSubmitFar(b *testing.B) {
	rig := ownRig(b)
	round := func(program string) func() time.Duration {
		u := newUserOf(b, rig, "slurm", "--sbatch-option=--hold")
		writeTree(b, u.dir, 200)
		u.link.far.Store(true)
		submit := func() time.Duration {
			u.admin("login", "rm -rf "+u.root+"/{bin,packs} /home/alice/.cache/sortie")
			s := u.command("run", "-d", "--", "true")
			s.cmd.Path = program
			began := time.Now()
			s.start().wait().exits(0)
			return time.Since(began)
		}
		submit() // This compiles the runner, and logs in.
		return submit
	}
	versus(b, 0.4, round(quickBinary()), round(buildRelease(b, formatOne)))
}

// BenchmarkChangedInputFar changes 1 MB of a 2 GB input that the host has. Both sides end with the whole file there.
func BenchmarkChangedInputFar(b *testing.B) {
	u := newUserOf(b, ownRig(b), "slurm")
	ssh := u.byHand()
	file := filepath.Join(b.TempDir(), "tokens.bin")
	timed(b, "sh", "-c", `head -c 2G /dev/urandom >"$0"`, file)
	own := func() time.Duration { return u.timed("run", "-d", "--input", "data="+file, "--", "true") }
	peer := func() time.Duration { return timed(b, "rsync", "-a", "-e", ssh, file, "login:") }
	own()
	peer()
	u.ok("wait")
	u.link.far.Store(true)

	for name, change := range map[string]string{
		"overwritten": `dd if=/dev/urandom of="$0" bs=1M seek=700 count=1 conv=notrunc`,
		"inserted":    `{ head -c 700M; head -c 1000000 /dev/urandom; cat; } <"$0" >"$0.new"; mv "$0.new" "$0"`,
	} {
		b.Run(name, func(b *testing.B) {
			versus(b, 1, func() time.Duration {
				timed(b, "sh", "-ec", change+"; sync", file)
				took := own()
				u.ok("wait")
				return took
			}, peer)
		})
	}
}

// firstLine returns how long a command takes to print a line. If it prints "go" before that, the clock starts there.
func firstLine(b *testing.B, cmd *exec.Cmd, want string) (took time.Duration) {
	cmd.Stdout = nil
	stdout, err := cmd.StdoutPipe()
	testenv.Must(b, err)
	began := time.Now()
	testenv.Must(b, cmd.Start())
	var printed bytes.Buffer
	for lines := bufio.NewScanner(io.TeeReader(stdout, &printed)); lines.Scan(); {
		switch lines.Text() {
		case "go":
			began = time.Now()
		case want:
			took = time.Since(began)
		}
	}
	if err := cmd.Wait(); err != nil || took == 0 {
		b.Fatalf("%s did not print %s (%v), but:\n%s", cmd, want, err, &printed)
	}
	return took
}

// withRay starts a Ray cluster on a rig's login node, which has no route out, and returns a maker of commands for it.
func withRay(b *testing.B, u *user) func(command string) *exec.Cmd {
	env := "export PATH=" + testenv.Tools(b, "ray") + ":$PATH HOME=/home/alice PYTHONUNBUFFERED=1 GCE_METADATA_HOST=127.0.0.1:9 " +
		"RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 RAY_API_SERVER_ADDRESS=http://127.0.0.1:8265; "
	u.admin("login", env+"ray start --head --node-ip-address 127.0.0.1 --num-cpus 2 --object-store-memory 100000000 >/tmp/ray.log 2>&1")
	// It takes jobs some seconds after it has started.
	u.admin("login", env+"for i in $(seq 20); do ray job submit -- true && exit; sleep 2; done; cat /tmp/ray.log; exit 1")
	return func(command string) *exec.Cmd { return u.rig.Command("login", env+"exec 2>&1; echo go; "+command) }
}

func BenchmarkFirstLine(b *testing.B) {
	own := func(u *user) func() time.Duration {
		return func() time.Duration { return firstLine(b, u.command("run", "--", "echo", "hello").cmd, "hello") }
	}
	remote := newUserOf(b, ownRig(b), "slurm")
	ssh := remote.byHand()
	// Slurm schedules once a second, so a round begins anywhere in that second.
	random := rand.New(rand.NewPCG(1, 2))
	anyMoment := func(round func() time.Duration) func() time.Duration {
		return func() time.Duration {
			time.Sleep(time.Duration(random.Int64N(int64(time.Second))))
			return round()
		}
	}
	tailing := func(flags string) func() time.Duration {
		return func() time.Duration {
			return firstLine(b, exec.Command("sh", "-ec", `id=$($0 login "sbatch --parsable --wrap 'echo hello'")
				$0 login "timeout 3 tail $1 slurm-$id.out" || true`, ssh, flags), "hello")
		}
	}
	own(remote)()
	b.Run("slurm", func(b *testing.B) { versus(b, 1, anyMoment(own(remote)), anyMoment(tailing("-F"))) })
	b.Run("slurm-eager-tail", func(b *testing.B) { versus(b, 1.5, anyMoment(own(remote)), anyMoment(tailing("-s 0.01 -F"))) })
	b.Run("local", func(b *testing.B) {
		ray := withRay(b, remote)
		versus(b, 0.05, own(newUser(b, "local")), func() time.Duration { return firstLine(b, ray("ray job submit -- echo hello"), "hello") })
	})
}

// BenchmarkFirstLineBesideFormatOne compares working in the run's folder with the release that worked on the node's own disk.
// With TEST_SLOW_DIR, this build's root is in that folder, which may be on a slow filesystem.
func BenchmarkFirstLineBesideFormatOne(b *testing.B) {
	old := buildRelease(b, formatOne)
	for _, size := range []int{200, treeFiles} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			u, before := newUser(b, "local"), newUser(b, "local")
			if slow := os.Getenv("TEST_SLOW_DIR"); slow != "" {
				u.root = filepath.Join(slow, fmt.Sprint("root-", size))
				u.addTarget("there")
			}
			writeTree(b, u.dir, size)
			before.dir = u.dir
			round := func(u *user, program string) func() time.Duration {
				return func() time.Duration {
					cmd := u.command("run", "--no-collect", "--", "echo", "hello").cmd
					cmd.Path = program
					return firstLine(b, cmd, "hello")
				}
			}
			own, peer := round(u, quickBinary()), round(before, old)
			own()
			peer()
			versus(b, 1.2, own, peer)
			b.ReportMetric(float64(entriesBelow(b, u.root+"/runs/"+u.status().ID)), "entries-left")
		})
	}
}

// entriesBelow counts the files and folders below a folder.
func entriesBelow(t testing.TB, folder string) (count int) {
	testenv.Must(t, filepath.WalkDir(folder, func(_ string, _ fs.DirEntry, err error) error {
		count++
		return err
	}))
	return count
}

// BenchmarkUnpack does what a node does with a snapshot, in this process.
func BenchmarkUnpack(b *testing.B) {
	u := newUser(b, "local")
	writeTree(b, u.dir, treeFiles)
	id, root := u.submit("--", "true"), dir.Store(u.root)
	u.ok("wait")
	p, err := run.ReadPlan(b.Context(), root, id)
	testenv.Must(b, err)
	timed(b, "tar", "--zstd", "-cf", u.there+"/tree.tar.zst", "-C", u.dir, ".")
	versus(b, 1, func() time.Duration {
		into, err := os.OpenRoot(b.TempDir())
		testenv.Must(b, err)
		defer into.Close()
		began := time.Now()
		entries, err := snapshot.Manifest(b.Context(), root, p.Snapshot)
		testenv.Must(b, err)
		testenv.Must(b, snapshot.Unpack(b.Context(), root, entries, into, began))
		return time.Since(began)
	}, func() time.Duration {
		return timed(b, "tar", "--zstd", "--no-same-owner", "-xf", u.there+"/tree.tar.zst", "-C", b.TempDir())
	})
}

const smallFiles = `python3 -c 'import os, sys
for i in range(%d):
    os.makedirs(f"{sys.argv[1]}/{i // 100}", exist_ok=True)
    open(f"{sys.argv[1]}/{i // 100}/{i}", "wb").write(os.urandom(1000))' $SORTIE_OUTPUT`

func BenchmarkCollectFar(b *testing.B) {
	u := newUserOf(b, ownRig(b), "slurm")
	u.link.far.Store(true)
	ssh := u.byHand()
	for name, job := range map[string]string{"1GB": "head -c 1G /dev/urandom > $SORTIE_OUTPUT/model", "10000-files": fmt.Sprintf(smallFiles, 10_000)} {
		b.Run(name, func(b *testing.B) {
			id := u.submit("--", job)
			u.ok("wait")
			ours, theirs := u.there+"/ours", u.there+"/theirs"
			versus(b, 1, func() time.Duration { return u.timed("collect", "--to", ours) }, func() time.Duration {
				defer timed(b, "sh", "-ec", `diff -r "$0"/outputs "$1"; rm -r "$0" "$1"`, ours, theirs)
				return timed(b, "rsync", "-a", "-e", ssh, "login:"+u.root+"/runs/"+id+"/outputs/", theirs)
			})
		})
	}
}

const chatter = "head -c %d <(yes 'epoch 3 step 1200/90000 loss=0.4182 lr=3.00e-04')"

// trainingLog has numbers that change, so it compresses no better than a real one.
const trainingLog = `head -c %d <(awk 'BEGIN { for (;;) printf "epoch 3 step %%d/90000 loss=%%.4f lr=%%.2e\n", ++i, rand(), rand() / 1e3 }')`

type tally int64

func (c *tally) Write(p []byte) (int, error) {
	*c += tally(len(p))
	return len(p), nil
}

// drained runs a command that must print so many bytes, and returns its time and its peak memory in MB.
func drained(b *testing.B, cmd *exec.Cmd, size int64) (time.Duration, float64) {
	var printed tally
	cmd.Stdout, cmd.Stderr = &printed, nil
	began, exited := time.Now(), make(chan struct{})
	testenv.Must(b, cmd.Start())
	var took time.Duration
	go func() {
		defer close(exited)
		_ = cmd.Wait() // what it printed tells
		took = time.Since(began)
	}()
	peak := peakMemory(exited, func() []int { return []int{cmd.Process.Pid} })
	equal(b, "what it printed", int64(printed), size)
	return took, peak
}

const logSize = 200 << 20

func BenchmarkFollow(b *testing.B) {
	u := newUserOf(b, ownRig(b), "slurm")
	ssh := u.byHand()
	id := u.submit("--", fmt.Sprintf(trainingLog, logSize))
	u.ok("wait")
	var memory float64
	versus(b, 1.1, func() time.Duration {
		took, peak := drained(b, u.command("logs", "-f").cmd, logSize)
		memory = max(memory, peak)
		return took
	}, func() time.Duration {
		took, _ := drained(b, exec.Command("sh", "-c", ssh+" login 'cat "+u.root+"/runs/"+id+"/attempts/1/logs/*'"), logSize)
		return took
	})
	b.ReportMetric(memory, "MB")
}

// hasHad fills a user's index with copies of one finished run.
func (u *user) hasHad(runs int) {
	u.ok("run", "--no-collect", "--", "true")
	x := index.Index(u.home + "/index")
	e, err := x.Find("latest", index.Scope{})
	testenv.Must(u.t, err)
	data, err := os.ReadFile(u.home + "/index/" + e.Run.ID + ".json")
	testenv.Must(u.t, err)
	for i := range runs - 1 {
		id := plan.NewID(time.Now().Add(-time.Duration(i+1) * time.Minute))
		testenv.Must(u.t, os.WriteFile(u.home+"/index/"+id+".json", bytes.ReplaceAll(data, []byte(e.Run.ID), []byte(id)), 0o600))
	}
	u.ok("ls").says(fmt.Sprint(runs-20, " older runs"))
}

func BenchmarkList(b *testing.B) {
	u, ray := newUser(b, "local"), withRay(b, newUserOf(b, ownRig(b), "slurm"))
	u.hasHad(10_000)
	versus(b, 0.03, func() time.Duration { return u.timed("ls") }, func() time.Duration { return firstLine(b, ray("ray job list && echo listed"), "listed") })
}

// busyJob logs some 4,000 lines a second. It says how long it took for each second of CPU that its sums took,
// since a shared machine's speed changes by ten times what is to be measured.
const busyJob = `from time import perf_counter, thread_time
began, summing = perf_counter(), 0
for step in range(20000):
    summing -= thread_time()
    loss = sum(i * i for i in range(5000))
    summing += thread_time()
    print("step", step, "loss", loss, flush=True)
print("took", (perf_counter() - began) / summing)
`

func BenchmarkBusyJob(b *testing.B) {
	u := newUser(b, "local")
	u.write(map[string]string{"busy.py": busyJob})
	took := func(output string) time.Duration {
		seconds, err := strconv.ParseFloat(regexp.MustCompile(`took (\S+)`).FindStringSubmatch(output)[1], 64)
		testenv.Must(b, err)
		return time.Duration(seconds * float64(time.Second))
	}
	versus(b, 1.01, func() time.Duration { return took(u.ok("run", "--no-collect", "--", "python3", "busy.py").out()) }, func() time.Duration {
		output, err := exec.Command("sh", "-ec", `cd "$0"; python3 busy.py >"$1"; tail -n 1 "$1"`, u.dir, u.there+"/log").Output()
		testenv.Must(b, err)
		return took(string(output))
	})
}
