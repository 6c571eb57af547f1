package main

// compare runs the fan-out rows on this tree's ethpush and on other builds.
func (b *bench) compare() {
	if len(b.others) == 0 {
		return
	}
	const thisTree = "this tree"
	programs, ours := append([]string{thisTree}, b.others...), b.ethpush
	defer func() { b.ethpush = ours }()
	for _, s := range []scenario{firehose(), wallets(b.sample())} {
		for _, name := range b.chosen(s.name, ethpushRow, tlsRow, nodesFormRow) {
			runs := b.inRounds(programs, func(program string) figures {
				if b.ethpush = program; program == thisTree {
					b.ethpush = ours
				}
				return b.runRow(s, name)
			})
			b.tableOfRuns(s.name+", "+name, "Program", programs, runs, cpuPerBlock, lastDelivery, ownMemory)
		}
	}
}
