package addressfile

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/ethereum/go-ethereum/common"
)

var longHex = regexp.MustCompile(`(?i)(0x)?[0-9a-f]{40,}`)

// notes gathers what is said about a file that is read without error.
type notes []note

type note struct {
	line int
	text string
	// The note is dropped if address is among this many of the file's first.
	// That is settled at the end, since a set of all that were read would triple the memory.
	unlessAmong int
	address     common.Address
}

func (n *notes) add(line int, text string) { *n = append(*n, note{line: line, text: text}) }

func (n *notes) addComment(line int, text string) { n.addPassedOver(line, text, 0) }

// addPassedOver notes each address in text, wherever in a word it stands, unless it is among the first of the file.
func (n *notes) addPassedOver(line int, text string, first int) {
	for _, hex := range longHex.FindAllString(text, -1) {
		if isAddress(hex) {
			said := fmt.Sprintf("line %d: %s is passed over, as it is in a comment or joined to other text", line, hex)
			*n = append(*n, note{line, said, first, common.HexToAddress(hex)})
		}
	}
}

// texts returns the notes in the order of their lines.
func (n notes) texts(addresses *pile) (texts []string) {
	firstAt := map[common.Address]int{}
	for _, note := range n {
		if note.unlessAmong > 0 {
			firstAt[note.address] = math.MaxInt
		}
	}
	for i, address := range addresses.all {
		if i < firstAt[address] {
			firstAt[address] = i
		}
	}
	slices.SortStableFunc(n, func(a, b note) int { return cmp.Compare(a.line, b.line) })
	for _, note := range n {
		if firstAt[note.address] >= note.unlessAmong {
			texts = append(texts, note.text)
		}
	}
	return texts
}

// countAddressRuns returns how many addresses addPassedOver would find in text, at a fraction of its cost.
func countAddressRuns(text string) (count int) {
	run := 0
	for i := range len(text) + 1 {
		if i < len(text) && classes[text[i]]&notHex == 0 {
			run++
			continue
		}
		if run == addressDigits {
			count++
		}
		run = 0
	}
	return count
}
