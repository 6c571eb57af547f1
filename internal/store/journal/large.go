package journal

import (
	"maps"
	"sync"
	"time"
	"weak"
)

// largeIdle is how long a large record is kept for its next reader.
const largeIdle = 2 * time.Second

// largeRecords is the part of the cache for records that would push all others out of it, and be
// pushed out by the next. It keeps the last of each kind that was used, and finds any other
// that is still in memory. So readers share one copy, however many other records are read meanwhile.
type largeRecords struct {
	mu sync.Mutex
	// find returns nil once a record has been collected.
	find   map[cacheKey]func() any
	kept   map[byte]any // by kind
	expiry *time.Timer
}

func putLarge[T any](l *largeRecords, key cacheKey, value *T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.find == nil {
		l.find, l.kept = map[cacheKey]func() any{}, map[byte]any{}
	}
	maps.DeleteFunc(l.find, func(_ cacheKey, find func() any) bool { return find() == nil })
	pointer := weak.Make(value)
	l.find[key] = func() any {
		if value := pointer.Value(); value != nil {
			return value
		}
		return nil
	}
	l.keep(key.kind, value)
}

func (l *largeRecords) get(key cacheKey) (value any, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if find := l.find[key]; find != nil {
		value = find()
	}
	if value != nil {
		l.keep(key.kind, value)
	}
	return value, value != nil
}

func (l *largeRecords) keep(kind byte, value any) {
	if l.kept[kind] = value; l.expiry != nil {
		l.expiry.Stop()
	}
	l.expiry = time.AfterFunc(largeIdle, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		clear(l.kept)
	})
}

func (l *largeRecords) clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.find)
	clear(l.kept)
}
