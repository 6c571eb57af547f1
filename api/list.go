package api

import "github.com/ethereum/go-ethereum/common"

// ListPrefix and a list's name stand for the list's addresses in a filter.
const ListPrefix = "list:"

// ListNotFound starts the message of a CodeNotFound error that is about a list. Unlike
// a filter that has expired, that is not put right by subscribing again.
const ListNotFound = "list not found"

// MaxListEdit is the most addresses that one call may add to a list or remove from it.
const MaxListEdit = 100_000

// MaxListPage is the most addresses that ethpush_getList returns at a time.
const MaxListPage = 10_000

// ListEdit is the result of ethpush_addToList and ethpush_removeFromList.
type ListEdit struct {
	// Size is how many addresses the list has after the edit.
	Size int `json:"size"`
	// Changed is how many the edit added or removed.
	Changed int `json:"changed"`
}

// ListPage is the result of ethpush_getList.
type ListPage struct {
	// Size is that of the whole list.
	Size int `json:"size"`
	// Addresses are in ascending order.
	Addresses []common.Address `json:"addresses"`
}

// ListInfo is an element of the result of ethpush_getLists.
type ListInfo struct {
	Name string `json:"name"`
	Size int    `json:"size"`
}
