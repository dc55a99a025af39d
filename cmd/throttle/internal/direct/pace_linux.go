package direct

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// shortestPause is the time between looks while they are cheap.
	shortestPause = 25 * time.Millisecond
	// longestPause leaves time to look and to stop the program within a second. It takes precedence over the cost.
	longestPause = 800 * time.Millisecond
	// timePerCost is how much time has to pass for each unit of processor time that looks take. Go's runtime
	// uses about as much again on other threads, and the sum has to stay under 1%.
	timePerCost = 300
	// mostSaved pays for a few slow looks in a row. Looks are slowest while a program starts and connects, and a long
	// pause right after that would miss its transfer.
	mostSaved = 5 * time.Second
)

// A pace is a token bucket that spaces looks by their cost. The zero value is full.
type pace struct{ owed time.Duration }

// pauseAfter returns how long to wait after a look that took the given processor time.
func (p *pace) pauseAfter(cost time.Duration) time.Duration {
	p.owed += cost * timePerCost
	pause := min(max(p.owed-mostSaved, shortestPause), longestPause)
	p.owed = min(max(p.owed-pause, 0), mostSaved)
	return pause
}

// A timer sleeps in the runtime's poller. time.Sleep and nanosleep(2) both wake further threads of the runtime, which
// costs more than most looks.
type timer struct {
	fd   int
	file *os.File
}

func newTimer() (*timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	return &timer{fd, os.NewFile(uintptr(fd), "timerfd")}, os.NewSyscallError("timerfd_create", err)
}

func (t *timer) sleep(d time.Duration) {
	var expirations [8]byte
	_ = unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil)
	_, _ = t.file.Read(expirations[:])
}
