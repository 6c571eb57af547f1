package transfers

import "github.com/ethereum/go-ethereum/common"

// WrappedNative returns a chain's well-known tokens that are built like WETH9. Arbitrum's
// is not among them: it logs a Transfer for wrapping.
func WrappedNative(chainID uint64) []common.Address {
	at := common.HexToAddress
	switch chainID {
	case 1:
		return []common.Address{at("0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2")}
	case 11155111: // Sepolia has two in common use
		return []common.Address{at("0xfFf9976782d46CC05630D1f6eBAb18b2324d6B14"), at("0x7b79995e5f793A07Bc00c21412e50Ecae098E7f9")}
	case 10, 8453, 130, 11155420, 84532: // OP Mainnet, Base, Unichain, and the first two's test networks
		return []common.Address{at("0x4200000000000000000000000000000000000006")}
	case 56: // BNB Smart Chain
		return []common.Address{at("0xbb4CdB9CBd36B01bD1cBaEBF2De08d9173bc095c")}
	case 100: // Gnosis
		return []common.Address{at("0xe91D153E0b41518A2Ce8Dd3D7944Fa863463a97d")}
	case 137: // Polygon
		return []common.Address{at("0x0d500B1d8E8eF31E21C99d1Db9A6444d3ADf1270")}
	case 43114: // Avalanche
		return []common.Address{at("0xB31f66AA3C1e785363F0875A1B74E27b85FD66c7")}
	}
	return nil
}
