package quota

import "github.com/ethpush/ethpush/api"

// Memory is what one request and its reply hold of their client's bytes.
type Memory struct {
	Client *Client
	held   Counter
}

// Reserve takes n more bytes, if the client has them left. With zero it only checks for an overdraft.
func (m *Memory) Reserve(n int) *api.Error {
	if c := m.Client; !c.bytes.Take(n, c.Max(ClientBytes)) {
		return c.Refuse(ClientBytes)
	}
	m.held.Add(n)
	return nil
}

// Overdraw takes n more bytes regardless, for a reply that must not be lost.
func (m *Memory) Overdraw(n int) {
	m.Client.bytes.Add(n)
	m.held.Add(n)
}

// Release gives it all back.
func (m *Memory) Release() { m.Overdraw(-m.held.Used()) }
