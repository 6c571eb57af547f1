package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// memoryBudget is the most that a server may have resident under any load, in MB.
const memoryBudget = 500

// loadRow is something that a client or a block can do to a server, and who might suffer by it.
type loadRow struct {
	name string
	// accounts turns account updates on.
	accounts bool
	// prepare makes what the load needs, before the server starts.
	prepare func(*trial)
	// probes run twice: without the load, and under it.
	probes []probe
	// start begins the load. What it returns checks that the load has lost nothing, and says what it found.
	start func(*trial) (verify func() string)
}

// delays are what a probe measured.
type delays struct{ usual, loaded []time.Duration }

func (d delays) budget() time.Duration { return 2*median(d.usual) + 100*time.Millisecond }

// load runs each row on a server of its own, at the default limits.
func (b *bench) load() {
	programs, ours := b.others, b.ethpush
	defer func() { b.ethpush = ours }()
	if len(programs) == 0 {
		programs = []string{ours}
	}
	for _, b.ethpush = range programs {
		title := "A bystander under load"
		if b.ethpush != ours {
			title += ", on " + b.ethpush
		}
		table(title, "Load", "The bystander waits for", "Usually", "Under load", "At worst", "Budget", "Peak memory", "The load got", "Verdict")
		for _, r := range loadRows {
			if b.rows.MatchString("Load " + r.name) {
				b.runLoad(r)
			}
		}
	}
}

func (b *bench) runLoad(r loadRow) {
	var (
		measured = make([]delays, len(r.probes))
		got      string
	)
	t := b.try(r, func(t *trial) {
		for i, p := range r.probes {
			t.enter("timing " + p.name + " without the load")
			p.run(t, &measured[i].usual)
		}
		t.enter("starting the load")
		t.settle()
		verify := r.start(t)
		server, saved := t.server, make(chan struct{})
		t.spawn(func() {
			defer close(saved)
			b.saveProfile(server, r.name, "cpu", "profile?seconds=5")
		})
		for i, p := range r.probes {
			t.enter("waiting for " + p.name)
			p.run(t, &measured[i].loaded)
		}
		<-saved
		b.saveProfile(t.server, r.name, "heap", "heap?gc=1")
		t.enter("checking what the load got")
		got = verify()
	})

	if t.peak > memoryBudget {
		t.fault("over %d MB", memoryBudget)
	}
	lines := make([][]string, len(r.probes))
	for i, d := range measured {
		lines[i] = []string{"", r.probes[i].name, "–", "–", "–", "–", "", "", ""}
		if d.usual != nil {
			lines[i][2], lines[i][5] = ms(median(d.usual)), ms(d.budget())
		}
		if d.loaded != nil {
			lines[i][3], lines[i][4] = ms(median(d.loaded)), ms(slices.Max(d.loaded))
			if slices.Max(d.loaded) > d.budget() {
				t.fault("%s is late", r.probes[i].name)
			}
		}
	}
	verdict := "passes"
	if t.faults != nil {
		verdict, b.failed = fmt.Sprintf("**fails**: %s", strings.Join(t.faults, "; ")), true
	}
	lines[0][0] = r.name
	copy(lines[0][6:], []string{mb(t.peak), cmp.Or(got, "–"), verdict})
	for _, cells := range lines {
		row(cells...)
	}
}
