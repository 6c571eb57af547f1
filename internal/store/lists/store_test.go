package lists

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/store/kv"
	"github.com/ethpush/ethpush/internal/testkit"
)

const retain = time.Hour

var me = Owners{"me"}

type fixture struct {
	t *testing.T
	*Lists
}

func open(t *testing.T, fs vfs.FS) fixture {
	t.Helper()
	s, err := Open("lists", retain, kv.Options{FS: fs})
	testkit.OK(t, err)
	t.Cleanup(func() { _ = s.Close() }) // some tests damage it
	return fixture{t, New(s, Alone(s))}
}

func (f fixture) try(op Op, name string, addresses ...common.Address) error {
	_, _, err := f.Edit(f.t.Context(), Edit{op, me, name, sorted(addresses), func(_, _, _ Usage) error { return nil }})
	return err
}

func (f fixture) edit(op Op, name string, addresses ...common.Address) {
	f.t.Helper()
	testkit.OK(f.t, f.try(op, name, addresses...))
}

func always(int) bool { return true }

var universe = sorted(testkit.Addresses(0, 12))

// picture has a letter for each address of the universe, by list: m for a member, r for one lately removed, and else a dot.
type picture map[string]string

func pictureOf(s *State) picture {
	p := picture{}
	for _, l := range s.all() {
		for _, a := range universe {
			p[l.name] += map[[2]bool]string{{true, true}: "m", {false, true}: "r", {false, false}: "."}[[2]bool{l.Has(a, false), l.Has(a, true)}]
		}
	}
	return p
}

func (f fixture) shows(want picture) {
	f.t.Helper()
	if got := pictureOf(f.store.state); !maps.Equal(got, want) {
		f.t.Fatalf("the lists are %v; want %v", got, want)
	}
}

// randomEdit returns an edit, and the picture after it.
func randomEdit(random *rand.Rand, before picture) (op Op, name string, addresses []common.Address, after picture) {
	op, name, after = []Op{Add, Add, Remove, Remove, Delete}[random.IntN(5)], fmt.Sprint(random.IntN(3)), maps.Clone(before)
	letters := []byte(before[name])
	if len(letters) == 0 {
		op, letters = Add, slices.Repeat([]byte("."), len(universe))
	}
	for _, i := range random.Perm(len(universe))[:random.IntN(6)] {
		if addresses = append(addresses, universe[i]); op == Add {
			letters[i] = 'm'
		} else if letters[i] == 'm' {
			letters[i] = 'r'
		}
	}
	if after[name] = string(letters); op == Delete {
		delete(after, name)
	}
	return op, name, addresses, after
}

// The power fails before each write and each sync in turn, of edits and of snapshots, and some of what wasn't synced is lost.
func TestAfterAPowerCutEveryAcknowledgedEditIsThereAndNoneByHalf(t *testing.T) {
	t.Parallel()
	type cut struct {
		fs            *vfs.MemFS
		before, after picture
	}
	var (
		mu            sync.Mutex
		cuts          []cut
		before, after = picture{}, picture{}
		disk, luck    = vfs.NewCrashableMem(), rand.New(rand.NewPCG(2, 2))
	)
	f := open(t, errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && len(after) > 0 {
			cuts = append(cuts, cut{disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * luck.IntN(3), RNG: luck}), before, after})
		}
		return nil
	})))
	expect := func(acknowledged, sent picture) {
		mu.Lock()
		defer mu.Unlock()
		before, after = acknowledged, sent
	}
	random, now := rand.New(rand.NewPCG(1, 1)), picture{}
	for i := range 70 {
		op, name, addresses, next := randomEdit(random, now)
		expect(now, next)
		f.edit(op, name, addresses...)
		now = next
		if expect(now, now); i%10 == 5 {
			testkit.OK(t, f.store.compact(t.Context(), always))
		}
	}
	expect(nil, nil)
	if len(cuts) < 100 {
		t.Fatalf("there were only %d cuts", len(cuts))
	}
	for i, c := range cuts {
		s, err := Open("lists", retain, kv.Options{FS: c.fs})
		testkit.OK(t, err)
		if i%10 == 0 { // over the pieces of one that was cut short
			testkit.OK(t, errors.Join(s.compact(t.Context(), always), s.Close()))
			s = testkit.Must(Open("lists", retain, kv.Options{FS: c.fs}))
		}
		if got := pictureOf(s.state); !maps.Equal(got, c.before) && !maps.Equal(got, c.after) {
			t.Fatalf("after cut %d the lists are %v; want %v or %v", i, got, c.before, c.after)
		}
		testkit.OK(t, s.Close())
	}
}

func TestAnExportIsRightThoughEditsGoOn(t *testing.T) {
	t.Parallel()
	f, random, now := open(t, vfs.NewMem()), rand.New(rand.NewPCG(3, 3)), picture{}
	for range 40 {
		copied, moments := f.store.NewState(), []picture{now}
		testkit.OK(t, f.store.Export(func(raw []byte) error {
			copied.Apply(testkit.Must(Decode(raw)))
			op, name, addresses, next := randomEdit(random, now)
			now, moments = next, append(moments, next)
			return f.try(op, name, addresses...)
		}))
		if got := pictureOf(copied); !slices.ContainsFunc(moments, func(p picture) bool { return maps.Equal(p, got) }) {
			t.Fatalf("the copy is %v, which the lists never were: %v", got, moments)
		}
	}
}

func TestARemovedAddressIsKeptForAsLongAsBlocksAre(t *testing.T) {
	t.Parallel()
	f := open(t, vfs.NewMem())
	f.edit(Add, "a", universe[:3]...)
	removed := time.Now()
	f.edit(Remove, "a", universe[0])
	f.store.state.forget(removed.Add(retain - time.Second))
	f.shows(picture{"a": "rmm........."})
	testkit.Equal(t, "the usage", []Usage{f.store.Total(), f.Usages()["me"]}, Usage{1, 2, 1}, Usage{1, 2, 1})

	f.store.state.forget(time.Now().Add(retain + retain/periods + 2*time.Second))
	f.shows(picture{"a": ".mm........."})
	testkit.Equal(t, "the usage", []Usage{f.store.Total()}, Usage{1, 2, 0})
	f.edit(Delete, "a")
	if total := f.store.Total(); total != (Usage{}) || len(f.Usages()) > 0 {
		t.Errorf("with no list, it counts %v and %v", total, f.Usages())
	}
}

func TestMergingKeepsAllOfBothAndReplacingOnlyTheOthers(t *testing.T) {
	t.Parallel()
	disk := vfs.NewCrashableMem()
	ours, theirs := open(t, disk), open(t, vfs.NewMem())
	copyOfTheirs := func() *State {
		s := ours.store.NewState()
		for r := range theirs.store.Snapshot() {
			s.Apply(r)
		}
		return s
	}
	ours.edit(Add, "both", universe[:3]...)
	ours.edit(Remove, "both", universe[:2]...)
	ours.edit(Add, "ours")
	theirs.edit(Add, "both", universe[1], universe[4])
	theirs.edit(Add, "theirs", universe[5])
	held, had := ours.Find(me, "both"), ours.store.Version()

	testkit.OK(t, ours.Merge(t.Context(), copyOfTheirs()))
	for _, f := range []fixture{ours, open(t, disk.CrashClone(vfs.CrashCloneCfg{}))} {
		f.shows(picture{"both": "rmm.m.......", "ours": "............", "theirs": ".....m......"})
		if v := f.store.Version(); !v.Covers(had) || !v.Covers(theirs.store.Version()) || f.Find(me, "both").ID() != held.ID() {
			t.Errorf("the version is %v, or the list has become another", v)
		}
	}
	if !held.Has(universe[4], false) {
		t.Error("the list's subscribers don't see the merge")
	}

	testkit.OK(t, ours.store.Replace(t.Context(), copyOfTheirs()))
	ours.shows(picture{"both": ".m..m.......", "theirs": ".....m......"})
	if !held.Deleted() || ours.store.Total() != theirs.store.Total() {
		t.Errorf("another list of that name passes for the same, or the total is %v", ours.store.Total())
	}
}

func TestChurnIsCompactedAway(t *testing.T) {
	t.Parallel()
	disk := vfs.NewMem()
	f := open(t, disk)
	var upkeep sync.WaitGroup
	t.Cleanup(upkeep.Wait)
	upkeep.Go(func() { f.store.Run(t.Context()) })
	f.edit(Add, "a", universe[0])
	for range 20 { // for a list that is gone, and so costs only the disk
		testkit.OK(t, f.store.Apply(&Record{Op: Remove, Addresses: make([]common.Address, 50_000)}))
	}
	testkit.Eventually(t, "most of their files are gone", func() bool {
		var size int64
		for _, name := range testkit.Must(disk.List("lists")) {
			if info, err := disk.Stat(disk.PathJoin("lists", name)); err == nil && strings.HasSuffix(name, ".sst") {
				size += info.Size()
			}
		}
		return size < 6<<20
	})
}

func TestWhatCannotBeReadIsRefusedAndNeverTakenForLess(t *testing.T) {
	t.Parallel()
	for want, damage := range map[string]func(*pebble.Batch){
		"it has lost a record":    func(b *pebble.Batch) { kv.DeleteRange(b, key(editSpace, 0), key(editSpace, 1)) },
		"is malformed":            func(b *pebble.Batch) { kv.Set(b, key(editSpace, 1), (&Record{Op: wasRemoved + 1}).Encode()) },
		"record has format 2":     func(b *pebble.Batch) { kv.Set(b, key(editSpace, 1), []byte{recordFormat + 1}) },
		"in lists has format 257": func(b *pebble.Batch) { kv.Set(b, kv.FormatKey, []byte{0, 0, 1, 1}) },
	} {
		disk := vfs.NewCrashableMem()
		f := open(t, disk)
		f.edit(Add, "a")
		f.edit(Add, "b")
		testkit.OK(t, f.store.disk.Write(pebble.Sync, damage))
		_, err := Open("lists", retain, kv.Options{FS: disk.CrashClone(vfs.CrashCloneCfg{})})
		testkit.Contains(t, fmt.Sprint(err), want)
	}
}
