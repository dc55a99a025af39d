package scenario

import (
	"bytes"
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/streamtest"
	"github.com/throttle/throttle/internal/test/testkit"
)

func openDirect(t *testing.T, path string) *os.File {
	f, err := os.OpenFile(path, os.O_RDWR|syscall.O_DIRECT, 0)
	if err != nil {
		t.Skip("the file system of the temporary directory has no direct I/O: ", err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func TestDirectIO(t *testing.T) {
	testkit.Simulation(t)
	data := testkit.Data(256 * throttle.KiB) // a slice of this size begins at a page
	for _, rate := range []throttle.Rate{10_001, 1_000_000, 5_000_001} {
		for name, write := range map[string]func(*os.File, throttle.Limiter) (int64, error){
			"Write": func(f *os.File, lim throttle.Limiter) (int64, error) {
				return call(throttle.NewWriter(f, lim).Write)(data)
			},
			"a copy of a file to its wrapper": func(f *os.File, lim throttle.Limiter) (int64, error) {
				return io.Copy(throttle.NewWriter(f, lim), streamtest.OpenFile(t, data))
			},
			"a copy to it": func(f *os.File, lim throttle.Limiter) (int64, error) {
				return io.Copy(f, throttle.NewReader(bytes.NewReader(data), lim))
			},
		} {
			testkit.Virtual(t, name, func(t *testing.T) {
				path := testkit.File(t, nil)
				if _, err := write(openDirect(t, path), newBucket(rate)); err != nil || !bytes.Equal(testkit.Must(os.ReadFile(path)), data) {
					t.Errorf("the bytes differ, with error %v", err)
				}
			})
		}
		for name, read := range map[string]func(io.Writer, *os.File, throttle.Limiter) (int64, error){
			"Read": func(w io.Writer, f *os.File, lim throttle.Limiter) (int64, error) {
				return streamtest.Copiers["Read"](w, f, lim)
			},
			"a copy from its wrapper": func(w io.Writer, f *os.File, lim throttle.Limiter) (int64, error) {
				return streamtest.Copiers["reader"](w, f, lim)
			},
			"a copy from it": func(w io.Writer, f *os.File, lim throttle.Limiter) (int64, error) {
				return streamtest.Copiers["writer"](w, f, lim)
			},
			"a copy of a part of it": func(w io.Writer, f *os.File, lim throttle.Limiter) (int64, error) {
				return io.CopyN(throttle.NewWriter(w, lim), f, int64(len(data)))
			},
			"a copy of a section of it": func(w io.Writer, f *os.File, lim throttle.Limiter) (int64, error) {
				return io.Copy(throttle.NewWriter(w, lim), io.NewSectionReader(f, 0, int64(len(data))))
			},
			"a copy of a part of its wrapper": func(w io.Writer, f *os.File, lim throttle.Limiter) (int64, error) {
				return io.CopyN(throttle.NewWriter(w, lim), throttle.NewReadSeeker(f, nil), int64(len(data)))
			},
			"ReadAt": func(w io.Writer, f *os.File, lim throttle.Limiter) (int64, error) {
				return io.Copy(w, io.NewSectionReader(throttle.NewReaderAt(f, lim), 0, int64(len(data))))
			},
		} {
			testkit.Virtual(t, name, func(t *testing.T) {
				var out bytes.Buffer // its ReadFrom is hidden, because that reads into space which is not aligned
				if _, err := read(struct{ io.Writer }{&out}, openDirect(t, testkit.File(t, data)), newBucket(rate)); err != nil || !bytes.Equal(out.Bytes(), data) {
					t.Errorf("the bytes differ, with error %v", err)
				}
			})
		}
	}
}
