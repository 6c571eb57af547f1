package statediff

import (
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"
)

// LoadGenesis reads a chain's rules from a geth genesis file.
func LoadGenesis(path string) (*params.ChainConfig, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the genesis file: %w", err)
	}
	var genesis struct{ Config *params.ChainConfig }
	if err := json.Unmarshal(text, &genesis); err != nil {
		return nil, fmt.Errorf("%s is not a geth genesis file: %w", path, err)
	}
	if genesis.Config == nil || genesis.Config.ChainID == nil {
		return nil, fmt.Errorf(`%s has no "config" with a "chainId": give the file that "geth init" takes`, path)
	}
	if err := genesis.Config.CheckConfigForkOrder(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return genesis.Config, nil
}

// network is a public chain whose rules go-ethereum bundles.
type network struct {
	name    string
	genesis common.Hash
	config  *params.ChainConfig
}

var networks = []network{
	{"mainnet", params.MainnetGenesisHash, params.MainnetChainConfig},
	{"Sepolia", params.SepoliaGenesisHash, params.SepoliaChainConfig},
	{"Hoodi", params.HoodiGenesisHash, params.HoodiChainConfig},
}

// developmentChains are the IDs that geth --dev, anvil and Hardhat use.
var developmentChains = []uint64{1337, 31337}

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

// fits reports whether header has just the fields of these rules. Receipts
// can't tell apart forks that differ in their system calls or in what
// SELFDESTRUCT does, but each of those forks added a field.
func (r *ruleSet) fits(header *types.Header) bool {
	number, time := header.Number, header.Time
	return r.config.IsAmsterdam(number, time) == (header.BlockAccessListHash != nil) &&
		r.config.IsPrague(number, time) == (header.RequestsHash != nil) &&
		r.config.IsCancun(number, time) == (header.ParentBeaconRoot != nil) &&
		r.config.IsShanghai(number, time) == (header.WithdrawalsHash != nil) &&
		r.config.IsLondon(number) == (header.BaseFee != nil)
}

// candidates returns the rule sets to try for a block, the likeliest first.
func (d *Differ) candidates(header *types.Header) []*ruleSet {
	if !d.report.guessed {
		return d.report.rules
	}
	var fitting []*ruleSet
	for _, rules := range d.report.rules {
		switch {
		case !rules.fits(header):
		case rules == d.lastFit.Load():
			fitting = slices.Insert(fitting, 0, rules)
		default:
			fitting = append(fitting, rules)
		}
	}
	return fitting
}
