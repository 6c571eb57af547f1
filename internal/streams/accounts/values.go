package accounts

import (
	"bytes"
	"slices"

	"github.com/ethereum/go-ethereum/common"
)

// valueSet is sorted values of preKeccak256StorageKey.
type valueSet [][]byte

// fewValues is how many it is quicker to look for in each input than to search for each part of it.
const fewValues = 32

// matches reports whether a value is one of inputs, or an aligned word of one, or any 20 bytes of one.
func (s valueSet) matches(inputs [][]byte) bool {
	if len(s) <= fewValues && !s.occursIn(inputs) {
		return false
	}
	return eachWord(inputs, s.has) || eachAddress(inputs, s.has)
}

func (s valueSet) occursIn(inputs [][]byte) bool {
	return slices.ContainsFunc(s, func(value []byte) bool {
		return slices.ContainsFunc(inputs, func(input []byte) bool { return bytes.Contains(input, value) })
	})
}

func (s valueSet) has(value []byte) bool {
	_, found := slices.BinarySearchFunc(s, value, bytes.Compare)
	return found
}

// eachWord visits each input and its aligned words, until visit returns true.
func eachWord(inputs [][]byte, visit func([]byte) bool) bool {
	return slices.ContainsFunc(inputs, visit) || eachPart(inputs, common.HashLength, common.HashLength, visit)
}

// eachAddress visits any 20 bytes of each input, until visit returns true.
func eachAddress(inputs [][]byte, visit func([]byte) bool) bool {
	return eachPart(inputs, common.AddressLength, 1, visit)
}

func eachPart(inputs [][]byte, size, step int, visit func([]byte) bool) bool {
	for _, input := range inputs {
		for i := 0; i+size <= len(input); i += step {
			if visit(input[i : i+size]) {
				return true
			}
		}
	}
	return false
}
