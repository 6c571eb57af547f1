package quota

// resource is something that a client holds for a while.
type resource uint8

const (
	connections resource = iota
	subscriptions
	filters
	entries // of subscriptions and HTTP filters alike
	resources
)

// amounts has so much of each resource.
type amounts [resources]int

func (a amounts) plus(b amounts) amounts {
	for r := range a {
		a[r] += b[r]
	}
	return a
}

func (a amounts) negated() amounts {
	for r := range a {
		a[r] = -a[r]
	}
	return a
}

// tally has an entry only for those who hold something.
type tally[K comparable] map[K]amounts

func (t tally[K]) add(key K, more amounts) {
	if t[key] = t[key].plus(more); t[key] == (amounts{}) {
		delete(t, key)
	}
}

// bound says which limit is on a resource.
type bound struct {
	resource
	limit Limit
}

var (
	poolBounds   = []bound{{connections, Connections}, {filters, Filters}, {entries, TotalEntries}}
	clientBounds = []bound{{connections, ClientConnections}, {subscriptions, ClientSubscriptions}}
)

// One part in reserveParts of each pool is its reserve. A client may take from
// that only while it leaves about as much as it holds. So the first client gets
// all the rest, the second half of the reserve, the third a quarter, and so on.
const reserveParts = 16

// pools are the resources that all clients draw on together.
type pools struct {
	limits  *Limits
	used    amounts
	held    tally[holder]
	byLabel tally[string]
}

func newPools(limits *Limits) pools {
	return pools{limits: limits, held: tally[holder]{}, byLabel: tally[string]{}}
}

// reserve returns how much of a pool is kept from h for the others.
func (p *pools) reserve(h holder, l Limit) int {
	if h == loopbackHolder {
		return 0
	}
	return p.limits[l] / reserveParts
}

// passed returns the limit that keeps h from taking more, or nil.
func (p *pools) passed(h holder, more amounts) *Limit {
	held := p.held[h].plus(more)
	for _, b := range poolBounds {
		if r := b.resource; more[r] > 0 && !p.allows(h, b.limit, held[r], p.used[r]+more[r]) {
			return new(b.limit)
		}
	}
	return nil
}

// allows reports whether h may come to hold so much of a pool, of which so much would then be used.
func (p *pools) allows(h holder, l Limit, held, used int) bool {
	return p.limits[l]-used >= min(p.reserve(h, l), held-1) // whoever held nothing may take the very last
}

// add counts more, which may be negative, whatever the limits.
func (p *pools) add(h holder, more amounts) {
	before := p.held[h]
	for _, b := range poolBounds {
		// Stored filters may come to more than their client could take now: other servers took them, or had
		// other limits. The excess is not held against the others.
		r, most := b.resource, p.limits[b.limit]-p.reserve(h, b.limit)
		p.used[r] += min(before[r]+more[r], most) - min(before[r], most)
	}
	p.held.add(h, more)
	p.byLabel.add(h.label, more)
}
