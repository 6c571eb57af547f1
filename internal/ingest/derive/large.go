package derive

import "context"

// largeBytes of receipts, or of KECCAK256 inputs, make a block large. Mainnet's usually have a megabyte or two, but
// its gas buys over 50 of either. So large blocks take turns, and all the workers' memory is little more than one's.
const largeBytes = 8 << 20

// largeTurn holds a value while a large block is worked on.
type largeTurn chan struct{}

// begin is for one try of a block. reserve waits for the turn once the block is large, or until ctx ends.
func (turn largeTurn) begin(ctx context.Context) (reserve func(bytes int), end func()) {
	taken := false
	reserve = func(bytes int) {
		if taken || bytes < largeBytes {
			return
		}
		select {
		case turn <- struct{}{}:
			taken = true
		case <-ctx.Done():
		}
	}
	return reserve, func() {
		if taken {
			<-turn
		}
	}
}
