// Command bench measures ethpush beside geth and beside bare socket writes,
// each in a process of its own on loopback, and prints Markdown tables. It
// reads processes' memory from /proc, so it needs Linux.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

// bench is one run: its settings, and what its workloads share.
type bench struct {
	blocks  int
	sustain time.Duration
	chart   string
	profile string
	rows    *regexp.Regexp
	rounds  int
	// historyBlocks is how many blocks are searched.
	historyBlocks int
	// others are programs to compare with this tree's.
	others []string
	// A row of the load workload is ended at these caps. With exempt, all its clients are plain loopback.
	memoryCap float64
	timeCap   time.Duration
	exempt    bool

	dir     string
	ethpush string
	chain   *sampleChain
	failed  bool
}

var workloads = []struct {
	name string
	run  func(*bench)
}{
	{"fanout", (*bench).fanOut},
	{"compare", (*bench).compare},
	{"markers", (*bench).markers},
	{"nats", (*bench).nats},
	{"accounts", (*bench).accounts},
	{"million", (*bench).million},
	{"lists", (*bench).lists},
	{"imports", (*bench).imports},
	{"filters", (*bench).filters},
	{"webhooks", (*bench).webhooks},
	{"journal", (*bench).journal},
	{"history", (*bench).history},
	{"sustained", (*bench).sustained},
	{"load", (*bench).load},
}

// roles are the other processes, which are this program again.
var roles = map[string]func(args []string){
	"geth": gethRole, "bare": bareRole, "nats": natsRole, "load": loadRole, "relay": relayRole, "poster": posterRole,
	"day": dayRole, "logs": logsRole, "server": serverRole,
}

func main() {
	log.SetFlags(log.Ltime)
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		roles[os.Args[1]](os.Args[2:])
		return
	}
	var (
		b     bench
		names []string
	)
	for _, w := range workloads {
		names = append(names, w.name)
	}
	only := flag.String("only", strings.Join(names, ","), "the workloads to run")
	flag.IntVar(&b.blocks, "blocks", 50, "measured blocks in each series")
	flag.IntVar(&b.historyBlocks, "history", 7200, "blocks in the history workload's journal")
	flag.DurationVar(&b.sustain, "sustain", 5*time.Minute, "how long the sustained workload lasts")
	flag.StringVar(&b.chart, "chart", "", "draw the fan-out figures in this SVG `file`")
	flag.StringVar(&b.profile, "profile", "", "save ethpush's CPU and heap profiles in this `folder`")
	rows := flag.String("rows", "", "run only the rows that match this `regexp`, such as 'Wallets ethpush$'")
	flag.Func("against", "another ethpush `program`, to compare with, or to put under load in place of this tree's; may be repeated", func(path string) error {
		b.others = append(b.others, path)
		return nil
	})
	flag.IntVar(&b.rounds, "rounds", 5, "runs of each row in the fanout, compare, markers, accounts, lists, webhooks and history workloads")
	flag.Float64Var(&b.memoryCap, "memory-cap", 1500, "kill a server under load once it has this many `MB` resident")
	flag.DurationVar(&b.timeCap, "time-cap", 3*time.Minute, "kill a server under load once its row has taken this long")
	flag.BoolVar(&b.exempt, "exempt", false, "send the load from plain loopback, which the per-client limits don't apply to")
	flag.Parse()
	b.rows = regexp.MustCompile(*rows)
	chosen := strings.Split(*only, ",")
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			log.Fatalf("no workload %q; there are %s", name, strings.Join(names, ", "))
		}
	}
	if b.run(chosen); b.failed {
		log.Fatal("a row has failed")
	}
}

func (b *bench) run(chosen []string) {
	b.dir = must(os.MkdirTemp("", "ethpush-bench"))
	defer os.RemoveAll(b.dir)
	defer stopAll()
	b.ethpush = filepath.Join(b.dir, "ethpush")
	build := exec.Command("go", "build", "-o", b.ethpush, "github.com/ethpush/ethpush/cmd/ethpush")
	build.Stderr = os.Stderr
	check(build.Run())
	fmt.Printf("%s, %d cores, %s\n", procField("/proc/cpuinfo", "model name"), runtime.NumCPU(), runtime.Version())
	for _, w := range workloads {
		if slices.Contains(chosen, w.name) {
			log.Print(w.name)
			w.run(b)
			stopAll()
		}
	}
}

// A measurement that went wrong is worth nothing, so every error ends the run, or a
// row of the load. A panic, unlike an exit, lets run stop the other processes.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// timeout bounds every wait.
const timeout = 5 * time.Minute

func await(what string, done func() bool) {
	for deadline := time.Now().Add(timeout); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			panic("gave up waiting for " + what)
		}
	}
}
