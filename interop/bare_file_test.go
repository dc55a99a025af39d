package interop

import (
	"io"
	"os"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

var fileUses = []use{
	{"file/Write", func(t *trial) cost {
		return intoFile(t, 0, func(f *os.File) { t.write("write", t.writer(f), t.data) })
	}},
	{"file/copy through a writer", func(t *trial) cost {
		return intoFile(t, 0, func(f *os.File) { t.copy("copy", t.writer(f), t.source()) })
	}},
	{"file/copy through a reader", func(t *trial) cost {
		return intoFile(t, 0, func(f *os.File) { t.copy("copy", f, t.reader(t.source())) })
	}},
	{"file/O_APPEND through a writer", func(t *trial) cost {
		return intoFile(t, os.O_APPEND, func(f *os.File) { t.copy("copy", t.writer(f), t.source()) })
	}},
	{"file/O_APPEND through a reader", func(t *trial) cost {
		return intoFile(t, os.O_APPEND, func(f *os.File) { t.copy("copy", f, t.reader(t.source())) })
	}},
	{"file/CopyN leaves the rest", func(t *trial) cost {
		src, part := t.source(), len(t.data)*3/4
		intoFile(t, 0, func(f *os.File) {
			n, err := io.CopyN(t.writer(f), src, int64(part))
			t.noteCount("CopyN", n, err)
		})
		t.readAll("the rest", src)
		return exactly(part)
	}},
	{"file/EOF and a refused write", func(t *trial) cost {
		f := t.source()
		r := t.reader(f)
		t.read("empty read", r, 0)
		t.readAll("contents", r)
		t.read("read at the end", r, 1)
		t.write("write to a read-only file", t.writer(f), t.data)
		return exactly(len(t.data))
	}},
	{"file/Seek", func(t *trial) cost {
		var f io.ReadSeeker = t.source()
		if t.lim != nil {
			f = throttle.NewReadSeeker(f, t.lim)
		}
		seek := func(offset, whence int) {
			at, err := f.Seek(int64(offset), whence)
			t.noteCount("seek", at, err)
		}
		half := len(t.data) / 2
		seek(100, io.SeekStart)
		t.readFull("middle", f, half)
		seek(0, io.SeekCurrent)
		seek(-half, io.SeekEnd)
		t.readAll("end", f)
		seek(-1, io.SeekStart)
		return exactly(2 * half)
	}},
	{"file/ReadAt", func(t *trial) cost {
		var f io.ReaderAt = t.source()
		if t.lim != nil {
			f = throttle.NewReaderAt(f, t.lim)
		}
		half := len(t.data) / 2
		for _, offset := range []int{half, len(t.data) - 100, len(t.data), len(t.data) + 1} {
			p := make([]byte, half)
			n, err := f.ReadAt(p, int64(offset))
			t.noteBytes("ReadAt", p[:n], err)
		}
		return exactly(half + 100)
	}},
}

// intoFile has fill write to a file that already has contents, and records the offset and the contents afterwards.
func intoFile(t *trial, flag int, fill func(*os.File)) cost {
	path := testkit.File(t, []byte("earlier contents"))
	f := t.open(path, os.O_WRONLY|flag)
	fill(f)
	at, err := f.Seek(0, io.SeekCurrent)
	t.noteCount("offset", at, err)
	t.readAll("contents", t.open(path, os.O_RDONLY))
	return exactly(len(t.data))
}
