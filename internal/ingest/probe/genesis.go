package probe

import (
	"encoding/json"
	"fmt"
	"os"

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
