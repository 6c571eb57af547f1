package replay

import (
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/ingest/source"
)

// Rules are what a chain's blocks run under.
type Rules struct {
	// Name is for a person, and fits after "under".
	Name string
	// Public says that the chain is one of go-ethereum's networks: its rules are
	// beyond doubt, and its blocks too large to read without a tracer.
	Public bool

	sets []*ruleSet
	// guessed says that sets are candidates.
	guessed bool
	// remedy says what to do when the chain has a fork that they lack.
	remedy string
}

const upgrade = "upgrade ethpush"

// GivenRules returns the rules of a genesis file.
func GivenRules(config *params.ChainConfig) *Rules {
	return &Rules{
		Name: "the rules in --genesis", sets: []*ruleSet{{"--genesis", config}},
		remedy: "update --genesis, or " + upgrade + " if the fork is already there",
	}
}

// GuessedRules returns rules that are found anew for each block of a development node.
func GuessedRules(chainID uint64) *Rules {
	return &Rules{Name: "the development rules that reproduce each block", sets: likelyRules(chainID), guessed: true, remedy: upgrade}
}

// PublicRules returns the rules of a network that go-ethereum bundles, or nil.
// The zero hash stands for a genesis block that the node no longer has.
func PublicRules(chainID uint64, genesis common.Hash) *Rules {
	for _, known := range networks {
		if known.config.ChainID.Uint64() == chainID && (genesis == known.genesis || genesis == common.Hash{}) {
			return &Rules{Name: known.name + "'s rules", Public: true, sets: []*ruleSet{{known.name, known.config}}, remedy: upgrade}
		}
	}
	return nil
}

var networks = []struct {
	name    string
	genesis common.Hash
	config  *params.ChainConfig
}{
	{"mainnet", params.MainnetGenesisHash, params.MainnetChainConfig},
	{"Sepolia", params.SepoliaGenesisHash, params.SepoliaChainConfig},
	{"Hoodi", params.HoodiGenesisHash, params.HoodiChainConfig},
}

// ruleSet is rules that a block may have run under.
type ruleSet struct {
	name   string
	config *params.ChainConfig
}

// likelyRules returns the rule sets that development nodes run, the newest
// first. No RPC method names a node's rules.
func likelyRules(chainID uint64) []*ruleSet {
	config := *params.AllDevChainProtocolChanges
	config.ChainID = new(big.Int).SetUint64(chainID)
	var sets []*ruleSet
	// Each set is the one before it, less a fork.
	add := func(name string, edit func()) {
		edit()
		sets = append(sets, &ruleSet{name, new(config)})
	}
	add("Amsterdam with Bogota", func() { config.AmsterdamTime = new(uint64) })
	add("Amsterdam", func() { config.BogotaTime = nil })
	add("geth --dev", func() { config.AmsterdamTime, config.BogotaTime = nil, new(uint64) })
	add("Osaka", func() { config.BogotaTime = nil })
	add("Prague", func() { config.OsakaTime = nil })
	add("Cancun", func() { config.PragueTime = nil })
	add("Shanghai", func() { config.CancunTime = nil })
	add("London", func() { config.ShanghaiTime = nil })
	add("Berlin", func() { config.LondonBlock, config.ArrowGlacierBlock, config.GrayGlacierBlock = nil, nil, nil })
	add("Istanbul", func() { config.BerlinBlock = nil })
	add("Petersburg", func() { config.IstanbulBlock, config.MuirGlacierBlock = nil, nil })
	add("Byzantium", func() { config.ConstantinopleBlock, config.PetersburgBlock = nil, nil })
	return sets
}

// fields reports whether header lacks a field of these rules, and whether it has one
// beyond them. Receipts can't tell apart forks that differ in their system calls
// or in what SELFDESTRUCT does, but each of those forks added a field.
func (r *ruleSet) fields(header *types.Header) (lacking, beyond bool) {
	number, time := header.Number, header.Time
	for _, field := range []struct{ due, present bool }{
		{r.config.IsAmsterdam(number, time), header.BlockAccessListHash != nil},
		{r.config.IsPrague(number, time), header.RequestsHash != nil},
		{r.config.IsCancun(number, time), header.ParentBeaconRoot != nil},
		{r.config.IsShanghai(number, time), header.WithdrawalsHash != nil},
		{r.config.IsLondon(number), header.BaseFee != nil},
	} {
		lacking, beyond = lacking || field.due && !field.present, beyond || field.present && !field.due
	}
	return lacking, beyond
}

// checkFork finds a chain that has outrun its rules by the header, so that a block without transactions shows it too.
func (r *replay) checkFork() error {
	unknown := func(sign string) error { return fmt.Errorf("%w (%s): %s", source.ErrUnknownFork, sign, r.rules.remedy) }
	if r.rules.guessed {
		if len(r.candidates(r.header)) == 0 {
			return unknown("no known fork has the fields of its header")
		}
		return nil
	}
	if _, beyond := r.rules.sets[0].fields(r.header); beyond {
		return unknown("its header has the fields of a later fork")
	}
	if r.header.Hash() == r.request.Hash {
		r.hashed.Store(true)
	} else if r.rules.Public || r.hashed.Load() {
		return unknown("the known fields of its header do not give its hash")
	}
	return nil
}

// candidates returns the rule sets to try for a block, the likeliest first.
func (s *Source) candidates(header *types.Header) []*ruleSet {
	if !s.rules.guessed {
		return s.rules.sets
	}
	var fitting []*ruleSet
	for _, rules := range s.rules.sets {
		switch lacking, beyond := rules.fields(header); {
		case lacking || beyond:
		case rules == s.lastFit.Load():
			fitting = slices.Insert(fitting, 0, rules)
		default:
			fitting = append(fitting, rules)
		}
	}
	return fitting
}
