package chain

import (
	"math/bits"
	"strings"
)

// Parts is a set of the parts of derived data. The values are stored in the journal.
type Parts uint16

// The parts.
const (
	// AccountChanges are those of the transactions and the withdrawals. Every other part builds on them.
	AccountChanges Parts = 1 << iota
	// Preimages says that slots were resolved, so that one without preimages has none.
	Preimages
	// SystemCalls are the changes that system calls make to the system contracts' storage.
	SystemCalls
	// MiningRewards are the changes that a mined block makes to balances: its rewards, and the DAO fork.
	// A block that was not mined has none to lack.
	MiningRewards
	// EtherTransfers say who paid whom the changes of balance.
	EtherTransfers

	AllParts Parts = 1<<iota - 1
	// SystemParts are the changes that neither a transaction nor a withdrawal makes.
	SystemParts = SystemCalls | MiningRewards
)

var partNames = []string{"account changes", "preimages", "system calls", "mining rewards", "ether transfers"}

// First returns the most basic part in p, or none.
func (p Parts) First() Parts { return p & -p }

// Name is what messages call the first part in p, which may not be empty.
func (p Parts) Name() string { return partNames[bits.TrailingZeros16(uint16(p))] }

// Overlaps reports whether the two sets have a part in common.
func (p Parts) Overlaps(other Parts) bool { return p&other != 0 }

// Derived is what a source works out about a block, beyond its receipts.
type Derived struct {
	// Lacks is what the source could not provide for this block.
	Lacks Parts
	// Changes are in the order of SortChanges.
	Changes []Change
	// Transfers are the ether's, in the order of their IDs. In each step they come to each balance's change.
	Transfers []Transfer
}

// Missing reports whether nothing could be had, as when the node has pruned the state.
func (d *Derived) Missing() bool { return d.Lacks.Overlaps(AccountChanges) }

// SourceInfo describes the source that a server has chosen. Its fields are stored in this order.
type SourceInfo struct {
	// Name is "replay", "trace" or "off"; empty until a source has been chosen.
	// While the newest block comes from a fallback, it is that one's.
	Name string
	// Reason says why it was chosen and, if something is lacking, what would provide it.
	// While it fails on the newest block, that comes first.
	Reason string
	// Preimages and SystemCalls are always the chosen source's.
	Preimages   bool
	SystemCalls bool
}

// SourceOff is the SourceInfo.Name of a server that derives nothing.
const SourceOff = "off"

// WithoutCallTracer ends the Reason of a source that has no ether transfers. A field
// for that would keep earlier releases from reading a cluster's entries.
const WithoutCallTracer = "; a node with callTracer would add ether transfers"

// Lacks returns the parts that the source never provides. Until one is chosen, nothing is known to be lacking.
func (s SourceInfo) Lacks() (lacks Parts) {
	switch s.Name {
	case "":
		return 0
	case SourceOff:
		return AllParts
	}
	if !s.Preimages {
		lacks |= Preimages
	}
	if !s.SystemCalls {
		lacks |= SystemParts
	}
	if strings.HasSuffix(s.Reason, WithoutCallTracer) {
		lacks |= EtherTransfers
	}
	return lacks
}

// Shortfall returns those of the parts that a block lacks which the source should have provided.
func (s SourceInfo) Shortfall(lacks Parts) Parts { return lacks &^ s.Lacks() }
