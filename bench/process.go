package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// process is a child whose CPU time and memory can be read.
type process struct {
	cmd      *exec.Cmd
	commands io.WriteCloser
	answers  *bufio.Scanner
}

var running []*process

func start(program string, args ...string) *process {
	p := &process{cmd: exec.Command(program, args...)}
	p.cmd.Stderr = os.Stderr
	p.commands = must(p.cmd.StdinPipe())
	p.answers = bufio.NewScanner(must(p.cmd.StdoutPipe()))
	check(p.cmd.Start())
	running = append(running, p)
	return p
}

func (p *process) stop() {
	running = slices.DeleteFunc(running, func(other *process) bool { return other == p })
	p.kill()
	_ = p.cmd.Wait() // it was killed
}

func (p *process) kill() { _ = p.cmd.Process.Kill() } // it may have exited

func stopAll() {
	for len(running) > 0 {
		running[len(running)-1].stop()
	}
}

// cpu returns the time that all the process's threads have run, in the kernel too.
func (p *process) cpu() time.Duration {
	var t unix.Timespec
	const schedulerClock = 2
	check(unix.ClockGettime(int32(^p.cmd.Process.Pid<<3|schedulerClock), &t)) // as clock_getcpuclockid(3) names it
	return time.Duration(t.Nano())
}

// resident returns the process's resident memory, in MB.
func (p *process) resident() float64 { return p.memory("VmRSS") }

// mapped returns the part of that which is files in the page cache: mostly the program itself.
func (p *process) mapped() float64 { return p.memory("RssFile") }

// peak returns the most that it has ever had resident.
func (p *process) peak() float64 { return p.memory("VmHWM") }

// memory returns zero once the process has exited.
func (p *process) memory(field string) float64 {
	kB, alive := strings.CutSuffix(procField(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid), field), " kB")
	if !alive {
		return 0
	}
	return must(strconv.ParseFloat(kB, 64)) * 1024 / 1e6
}

func procField(path, name string) string {
	for line := range strings.Lines(string(must(os.ReadFile(path)))) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return "unknown"
}

// role is this program in another role. It says where it listens, and then
// answers each command with a line.
type role struct {
	*process
	url string
}

func startRole(args ...string) role {
	r := role{process: start(must(os.Executable()), args...)}
	r.url = r.answer()
	return r
}

func (r role) answer() string {
	if !r.answers.Scan() {
		panic(fmt.Sprintf("%s has ended", r.cmd.Args[1]))
	}
	return r.answers.Text()
}

// tell doesn't wait for the answer.
func (r role) tell(verb string, n int) { must(fmt.Fprintln(r.commands, verb, n)) }

func (r role) ask(verb string, n int) string {
	r.tell(verb, n)
	return r.answer()
}

// serveCommands is the role's side of that. It returns when the driver has gone.
func serveCommands(url string, do func(verb string, n int) (answer string)) {
	fmt.Println(url)
	for commands := bufio.NewScanner(os.Stdin); commands.Scan(); {
		verb, n, _ := strings.Cut(commands.Text(), " ")
		fmt.Println(do(verb, must(strconv.Atoi(n))))
	}
}

func saveJSON(path string, value any) { check(os.WriteFile(path, must(json.Marshal(value)), 0o600)) }

func loadJSON(path string, value any) { check(json.Unmarshal(must(os.ReadFile(path)), value)) }
