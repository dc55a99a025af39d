package quota_test

import (
	"io"
	"io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
)

// A watchedFile counts the bytes that are read from it, which those of sendfile are not.
type watchedFile struct {
	file *os.File
	read int
}

func (f *watchedFile) Read(p []byte) (int, error) {
	n, err := f.file.Read(p)
	f.read += n
	return n, err
}

func (f *watchedFile) Seek(offset int64, whence int) (int64, error) {
	return f.file.Seek(offset, whence)
}
func (f *watchedFile) Stat() (fs.FileInfo, error)            { return f.file.Stat() }
func (f *watchedFile) SyscallConn() (syscall.RawConn, error) { return f.file.SyscallConn() }

func TestACopyKeepsSendfile(t *testing.T) {
	near, far := testkit.TCPPair(t)
	go func() { _, _ = io.Copy(io.Discard, far) }()
	src, volume := &watchedFile{file: testkit.Must(os.Open(testkit.File(t, zeros)))}, open(t, newPath(t), "1TB/month")
	defer func() { testkit.OK(src.file.Close()) }()
	n := testkit.Must(io.Copy(throttle.NewWriter(near, throttle.Chain(bucket.MustNew(100*throttle.MB), volume)), src))
	testkit.Near(t, "bytes counted", used(volume), n, 0)
	testkit.Within(t, "bytes that passed through the program", src.read, 0, 32*throttle.KiB)
}
