//go:build !linux

package direct

// A Watch does nothing on this system.
type Watch struct{}

// NewWatch returns a Watch that does nothing.
func NewWatch(func(error)) (*Watch, error) { return nil, nil }

// Start does nothing.
func (*Watch) Start(int) {}

// End returns nil.
func (*Watch) End() error { return nil }
