//go:build !linux

package sys

import (
	"errors"
	"syscall"
)

// A Meter exists only on Linux.
type Meter struct{}

// NewMeter returns errors.ErrUnsupported.
func NewMeter(syscall.Conn) (*Meter, error) { return nil, errors.ErrUnsupported }

// Read reports false.
func (*Meter) Read() (Reading, bool) { return Reading{}, false }
