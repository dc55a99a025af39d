package direct

import (
	"encoding/binary"
	"math"
	"strconv"

	"golang.org/x/sys/unix"
)

// addresses returns the ID of a socket of the process, or errClosed if that is not connected. It needs Linux 5.6 and
// the right to trace the process, which many containers withhold.
func (p process) addresses(fd string) (id socketID, err error) {
	handle, err := unix.PidfdOpen(int(p), 0)
	if err != nil {
		return id, err
	}
	defer func() { _ = unix.Close(handle) }()
	number, _ := strconv.Atoi(fd)
	socket, err := unix.PidfdGetfd(handle, number, 0)
	if err != nil {
		return id, err
	}
	defer func() { _ = unix.Close(socket) }()
	local, _ := unix.Getsockname(socket)
	peer, err := unix.Getpeername(socket)
	if err != nil {
		return id, errClosed
	}
	for i, end := range []unix.Sockaddr{local, peer} {
		port, addr := id.raw[2*i:], id.raw[4+16*i:]
		switch a := end.(type) {
		case *unix.SockaddrInet4:
			id.family = unix.AF_INET
			binary.BigEndian.PutUint16(port, uint16(a.Port))
			copy(addr, a.Addr[:])
		case *unix.SockaddrInet6:
			id.family = unix.AF_INET6
			binary.BigEndian.PutUint16(port, uint16(a.Port))
			copy(addr, a.Addr[:])
		}
	}
	device, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX)
	binary.NativeEndian.PutUint32(id.raw[36:], uint32(device))
	binary.NativeEndian.PutUint64(id.raw[40:], math.MaxUint64) // INET_DIAG_NOCOOKIE
	return id, err
}
