package callsize

import (
	"reflect"
	"sync"
)

// A Kind is a class of streams whose calls are likely to cost the same.
type Kind struct {
	Type reflect.Type
	Role int // tells apart the ways in which one type is used, such as reading and writing
}

// A Memory holds what the streams of one limiter have learned, so that a new stream starts where the last of its kind
// left off. Otherwise a small file would be over before its calls had grown. The zero value is ready for use, and a nil
// *Memory remembers nothing.
type Memory struct {
	mu    sync.Mutex
	kinds map[Kind]Growth
}

// Load returns the Growth that was last stored for a kind.
func (m *Memory) Load(k Kind) Growth {
	if m == nil {
		return Growth{}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.kinds[k]
}

// Store replaces the Growth of a kind.
func (m *Memory) Store(k Kind, g Growth) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.kinds == nil {
		m.kinds = map[Kind]Growth{}
	}
	m.kinds[k] = g
}
