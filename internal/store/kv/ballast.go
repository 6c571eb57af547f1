package kv

import (
	"strconv"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// The ballast is enough to open the databases, each of which writes out what its log holds.
// It is given up a file at a time, since whatever filled the disk may take the rest of each.
const (
	ballastFiles     = 4
	ballastFileBytes = 4 << 20
)

// Ballast is a folder of files that only take up space, for when another program has used the reserve too.
type Ballast struct {
	FS  vfs.FS
	Dir string
}

func (b Ballast) file(i int) string { return b.FS.PathJoin(b.Dir, strconv.Itoa(i)) }

// Guard returns a file system that gives up some ballast, and tries again, when a write finds no space.
func (b Ballast) Guard() vfs.FS {
	return vfs.OnDiskFull(b.FS, func() {
		for i := range ballastFiles {
			if b.FS.Remove(b.file(i)) == nil {
				return
			}
		}
	})
}

// Allocate makes as much of the ballast as the disk can spare and set aside. All else works without.
func (b Ballast) Allocate() {
	_ = b.FS.MkdirAll(b.Dir, 0o750)
	for i := 0; i < ballastFiles && hasRoom(b.FS, b.Dir, reserve+ballastFiles*ballastFileBytes); i++ {
		if file, err := b.FS.OpenReadWrite(b.file(i), vfs.WriteCategoryUnspecified); err == nil {
			_, _ = file.Preallocate(0, ballastFileBytes), file.Close()
		}
	}
}
