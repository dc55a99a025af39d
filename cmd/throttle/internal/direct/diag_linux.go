package direct

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are from linux/inet_diag.h.
const (
	requestSize = 56 // of inet_diag_req_v2
	answerSize  = 72 // of inet_diag_msg
	infoType    = 2  // INET_DIAG_INFO, the attribute that holds a tcp_info
)

// The places of the counts in a tcp_info.
const (
	ackedOffset    = unsafe.Offsetof(unix.TCPInfo{}.Bytes_acked)
	receivedOffset = unsafe.Offsetof(unix.TCPInfo{}.Bytes_received)
)

// A socketID is a TCP socket's address family and its inet_diag_sockid.
type socketID struct {
	family byte
	raw    [48]byte
}

func (id socketID) peer() netip.AddrPort {
	addr := netip.AddrFrom16([16]byte(id.raw[20:])).Unmap()
	if id.family == unix.AF_INET {
		addr = netip.AddrFrom4([4]byte(id.raw[20:]))
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(id.raw[2:]))
}

// cookie returns the number that the kernel gives to no other socket.
func (id socketID) cookie() uint64 { return binary.NativeEndian.Uint64(id.raw[40:]) }

// A diag asks the kernel about the TCP sockets of our network namespace.
type diag struct {
	fd     int
	buffer [32 << 10]byte // the most that the kernel sends at a time
}

func openDiag() (*diag, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	return &diag{fd: fd}, os.NewSyscallError("sock_diag", err)
}

// list calls found for each socket of a family that is connected or listens.
func (d *diag) list(family byte, found func(inode uint32, id socketID)) error {
	return d.ask(unix.NLM_F_DUMP, 0, socketID{family: family}, func(answer []byte) { found(identity(answer)) })
}

// find calls found for the socket that has the addresses of id, with an ID that no later socket can have.
func (d *diag) find(id socketID, found func(inode uint32, id socketID)) error {
	return closedIfMissing(d.ask(0, 0, id, func(answer []byte) { found(identity(answer)) }))
}

func identity(answer []byte) (inode uint32, id socketID) {
	return binary.NativeEndian.Uint32(answer[68:]), socketID{answer[0], [48]byte(answer[4:])}
}

var errClosed = errors.New("the socket is not connected")

func closedIfMissing(err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESTALE) {
		return errClosed
	}
	return err
}

// moved returns what a socket has moved so far.
func (d *diag) moved(id socketID) (bytes uint64, err error) {
	counted := false
	err = d.ask(0, 1<<(infoType-1), id, func(answer []byte) { bytes, counted = bytesMoved(answer) })
	if err == nil && !counted { // TIME-WAIT has no counts
		return 0, errClosed
	}
	return bytes, closedIfMissing(err)
}

// bytesMoved adds up both directions. That includes the send queue, which is sent even after a kill.
func bytesMoved(answer []byte) (bytes uint64, counted bool) {
	order := binary.NativeEndian
	for rest := answer[answerSize:]; len(rest) >= unix.SizeofNlAttr; {
		size := int(order.Uint16(rest))
		if info := rest[unix.SizeofNlAttr:size]; order.Uint16(rest[2:]) == infoType && len(info) >= int(receivedOffset)+8 {
			return order.Uint64(info[ackedOffset:]) + order.Uint64(info[receivedOffset:]) + uint64(order.Uint32(answer[60:])), true
		}
		rest = rest[min(aligned(size), len(rest)):]
	}
	return 0, false
}

// ask sends one request, and calls each for every socket in the reply.
func (d *diag) ask(flags uint16, attributes byte, id socketID, each func(answer []byte)) error {
	order := binary.NativeEndian
	var request [unix.SizeofNlMsghdr + requestSize]byte
	order.PutUint32(request[0:], uint32(len(request)))
	order.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	order.PutUint16(request[6:], unix.NLM_F_REQUEST|flags)
	body := request[unix.SizeofNlMsghdr:]
	body[0], body[1], body[2] = id.family, unix.IPPROTO_TCP, attributes
	order.PutUint32(body[4:], ^uint32(1<<unix.BPF_TCP_TIME_WAIT)) // the states to list; no process holds that one
	copy(body[8:], id.raw[:])
	if _, err := unix.Write(d.fd, request[:]); err != nil {
		return os.NewSyscallError("sock_diag", err)
	}
	for {
		n, err := unix.Read(d.fd, d.buffer[:])
		if err != nil {
			return os.NewSyscallError("sock_diag", err)
		}
		for rest := d.buffer[:n]; len(rest) > 0; {
			size, kind := int(order.Uint32(rest)), order.Uint16(rest[4:])
			answer := rest[unix.SizeofNlMsghdr:size]
			if kind == unix.NLMSG_DONE || kind == unix.NLMSG_ERROR {
				if code := int32(order.Uint32(answer)); code < 0 {
					return os.NewSyscallError("sock_diag", unix.Errno(-code))
				}
				return nil
			}
			each(answer)
			if flags&unix.NLM_F_DUMP == 0 {
				return nil
			}
			rest = rest[min(aligned(size), len(rest)):]
		}
	}
}

func aligned(size int) int { return (size + unix.NLMSG_ALIGNTO - 1) &^ (unix.NLMSG_ALIGNTO - 1) }
