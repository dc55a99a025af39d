package direct

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A process is the ID of one, with what /proc tells about it. It may end at any time, and then has nothing to tell.
type process int

func (p process) path(name string) string { return "/proc/" + strconv.Itoa(int(p)) + "/" + name }

// read returns a file of the process. It makes fewer system calls than os.ReadFile, and each look reads many.
func (p process) read(name string) (string, error) {
	fd, err := unix.Open(p.path(name), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", &fs.PathError{Op: "open", Path: p.path(name), Err: err}
	}
	defer func() { _ = unix.Close(fd) }()
	var text []byte
	for {
		var buffer [1024]byte
		n, err := unix.Read(fd, buffer[:])
		if n <= 0 {
			return string(text), err
		}
		text = append(text, buffer[:n]...)
	}
}

// list returns the names in a directory of the process.
func (p process) list(dir string) (names []string, err error) {
	fd, err := unix.Open(p.path(dir), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: p.path(dir), Err: err}
	}
	defer func() { _ = unix.Close(fd) }()
	for {
		var buffer [4096]byte
		n, err := unix.ReadDirent(fd, buffer[:])
		if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

func (p process) String() string {
	name, _ := p.read("comm")
	return fmt.Sprintf("%q (process %d)", strings.TrimSpace(name), int(p))
}

// children returns the children of all its threads.
func (p process) children() (all []process) {
	threads, _ := p.list("task")
	for _, thread := range threads {
		some, _ := p.childrenOfThread(thread)
		all = append(all, some...)
	}
	return all
}

func (p process) childrenOfThread(thread string) (children []process, err error) {
	text, err := p.read("task/" + thread + "/children")
	for field := range strings.FieldsSeq(text) {
		if id, err := strconv.Atoi(field); err == nil {
			children = append(children, process(id))
		}
	}
	return children, err
}

// timeRun returns the processor time that it has used, or 0 if that is unknown.
func (p process) timeRun() time.Duration {
	return readClock(int32(^p<<3 | 2)) // the ID that clock_getcpuclockid(3) gives
}

func readClock(id int32) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(id, &now)
	return time.Duration(now.Nano())
}

// sockets returns the lowest descriptor for the inode of each of its sockets.
func (p process) sockets() (map[uint32]string, error) {
	descriptors, err := p.list("fd")
	sockets := make(map[uint32]string, len(descriptors))
	dir, _ := unix.Open(p.path("fd"), unix.O_PATH|unix.O_CLOEXEC, 0) // to look up the whole path costs as much as the link
	defer func() { _ = unix.Close(dir) }()
	for _, fd := range descriptors {
		var buffer [32]byte
		n, linkErr := unix.Readlinkat(dir, fd, buffer[:])
		if errors.Is(linkErr, fs.ErrPermission) {
			err = linkErr
			break
		}
		if number, ok := strings.CutPrefix(string(buffer[:max(n, 0)]), "socket:["); ok {
			inode, _ := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 32)
			sockets[uint32(inode)] = cmp.Or(sockets[uint32(inode)], fd)
		}
	}
	if err != nil && p.hasEnded() { // the descriptors of a process that is ending belong to root
		err = nil
	}
	return sockets, err
}

func (p process) hasEnded() bool {
	line, _ := p.read("cmdline")
	return line == ""
}

// tcpFamilies returns the address families in which a socket may be a TCP socket.
func (p process) tcpFamilies(fd string, inode uint32) []byte {
	var name [32]byte
	var stat unix.Stat_t
	path := p.path("fd/" + fd)
	n, err := unix.Getxattr(path, "system.sockprotoname", name[:])
	switch protocol := string(name[:max(n, 0)]); {
	case err != nil || unix.Stat(path, &stat) != nil || stat.Ino != uint64(inode): // fd may be another socket by now
		return []byte{unix.AF_INET, unix.AF_INET6}
	case strings.Contains(protocol, "TCPv6"):
		return []byte{unix.AF_INET6}
	case strings.Contains(protocol, "TCP"):
		return []byte{unix.AF_INET}
	}
	return nil
}

// isProxy reports whether it runs throttle proxy, from this executable or from another of that name.
func (p process) isProxy() bool {
	line, _ := p.read("cmdline")
	args := strings.Split(line, "\x00")
	if len(args) < 2 || args[1] != "proxy" {
		return false
	}
	ours, _ := os.Stat("/proc/self/exe")
	its, _ := os.Stat(p.path("exe"))
	return os.SameFile(ours, its) || filepath.Base(args[0]) == "throttle"
}
