package direct

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// These are from linux/sock_diag.h and linux/filter.h.
const (
	tcpDestroyGroup  = 1          // SKNLGRP_INET_TCP_DESTROY
	tcp6DestroyGroup = 3          // SKNLGRP_INET6_TCP_DESTROY
	findAttribute    = 0xfffff00c // SKF_AD_OFF + SKF_AD_NLATTR
)

// onlyLarge is a socket filter that drops the reports of connections with less than 64 KiB in each direction, which
// would fill the buffer on a busy machine. In either byte order, bytes 2 to 5 of a count are its bits 16 to 47.
var onlyLarge = []unix.SockFilter{
	{Code: unix.BPF_LD | unix.BPF_IMM, K: unix.SizeofNlMsghdr + answerSize},
	{Code: unix.BPF_LDX | unix.BPF_IMM, K: infoType},
	{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: findAttribute},
	{Code: unix.BPF_MISC | unix.BPF_TAX},
	{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_IND, K: uint32(unix.SizeofNlAttr + ackedOffset + 2)},
	{Code: unix.BPF_JMP | unix.BPF_JEQ, Jf: 2},
	{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_IND, K: uint32(unix.SizeofNlAttr + receivedOffset + 2)},
	{Code: unix.BPF_JMP | unix.BPF_JEQ, Jt: 1},
	{Code: unix.BPF_RET, K: 1 << 16},
	{Code: unix.BPF_RET},
}

// ends receives the kernel's report of each TCP socket that it destroys. A report has the final counts, but no owner.
type ends struct {
	*diag
	listening bool
}

func openEnds() (*ends, error) {
	d, err := openDiag()
	if err != nil {
		return nil, err
	}
	filter := unix.SockFprog{Len: uint16(len(onlyLarge)), Filter: &onlyLarge[0]}
	return &ends{diag: d}, os.NewSyscallError("sock_diag", errors.Join(
		unix.SetsockoptSockFprog(d.fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &filter),
		unix.SetsockoptInt(d.fd, unix.SOL_NETLINK, unix.NETLINK_NO_ENOBUFS, 1),
		unix.Bind(d.fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})))
}

// listen turns the reports on or off. While they are on, each close on the machine costs the kernel a little more.
func (e *ends) listen(on bool) error {
	if on == e.listening {
		return nil
	}
	e.listening = on
	option := unix.NETLINK_DROP_MEMBERSHIP
	if on {
		option = unix.NETLINK_ADD_MEMBERSHIP
	}
	return os.NewSyscallError("sock_diag", errors.Join(
		unix.SetsockoptInt(e.fd, unix.SOL_NETLINK, option, tcpDestroyGroup),
		unix.SetsockoptInt(e.fd, unix.SOL_NETLINK, option, tcp6DestroyGroup)))
}

// collect returns the bytes that each socket moved, by its cookie, from the reports since the last call.
func (e *ends) collect() map[uint64]uint64 {
	moved := map[uint64]uint64{}
	for e.listening {
		n, _, err := unix.Recvfrom(e.fd, e.buffer[:], unix.MSG_DONTWAIT)
		if err != nil {
			break
		}
		answer := e.buffer[unix.SizeofNlMsghdr:n]
		_, id := identity(answer)
		moved[id.cookie()], _ = bytesMoved(answer)
	}
	return moved
}
