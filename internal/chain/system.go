package chain

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"
)

// SystemContracts are those whose storage a system call may change.
var SystemContracts = []common.Address{
	params.BeaconRootsAddress, params.HistoryStorageAddress,
	params.WithdrawalQueueAddress, params.ConsolidationQueueAddress,
	params.BuilderDepositAddress, params.BuilderExitAddress,
}
