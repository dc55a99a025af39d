// Package statefile is a small file that several processes map into memory and change with atomic operations.
//
// There is no lock, so a process that is killed or stopped at any moment holds no other up. A file appears under its
// name only when it is complete, and its size never changes.
//
// A file is a header of 32 bytes and then 64-bit words in the byte order of the machine. The header is the name of the
// format, padded with zeros to 24 bytes, and the version as one such word.
package statefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"unsafe"
)

const (
	nameSize   = 24
	headerSize = nameSize + 8
)

// formatNames are those of all the formats, which a user may mix up.
var formatNames = []string{"throttle share", "throttle quota"}

// ErrClosed is the error of a limiter that has closed its file.
var ErrClosed = fmt.Errorf("the limiter is closed: %w", fs.ErrClosed)

// A Format describes the files whose words are a T, which has to consist of 64-bit atomic integers.
type Format[T any] struct {
	Name    string
	Version uint64
	// Check returns what is impossible about the words, or nil.
	Check func(*T) error
}

func (f *Format[T]) size() int { return headerSize + int(unsafe.Sizeof(*new(T))) }

func (f *Format[T]) header() []byte {
	name := make([]byte, nameSize, headerSize)
	copy(name, f.Name)
	return binary.NativeEndian.AppendUint64(name, f.Version)
}

// A File is one that is mapped. It holds no descriptor, and is unmapped when it is closed or no longer used.
type File[T any] struct {
	format  *Format[T]
	path    string
	info    fs.FileInfo
	data    []byte
	cleanup runtime.Cleanup
}

// Open maps the file at path. If there is none, it creates one with the given permissions, whose words are zero until
// fill, which may be nil, has set them. It never changes a file that it refuses.
func (f *Format[T]) Open(path string, perm fs.FileMode, fill func(*T)) (*File[T], error) {
	if !atomicsAreShared() {
		return nil, fmt.Errorf("processes cannot share a file on this %s processor, which lacks 64-bit atomic operations: %w",
			runtime.GOARCH, errors.ErrUnsupported)
	}
	path, err := Abs(path)
	if err != nil {
		return nil, err
	}
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		words := new(T)
		if fill != nil {
			fill(words)
		}
		data := append(f.header(), unsafe.Slice((*byte)(unsafe.Pointer(words)), unsafe.Sizeof(*words))...)
		if err := Create(path, perm, data, Publish); err != nil {
			return nil, err
		}
	}
	file, err := f.mapFile(path)
	if err != nil {
		return nil, err
	}
	if err := file.Try(f.Check); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func (f *Format[T]) mapFile(path string) (*File[T], error) {
	opened, _, err := OpenRegular(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = opened.Close() }()
	file := &File[T]{format: f, path: path}
	if file.info, err = opened.Stat(); err != nil {
		return nil, err
	}
	header, err := io.ReadAll(io.LimitReader(opened, headerSize))
	if err != nil {
		return nil, err
	}
	if err := file.checkHeader(header, file.info.Size()); err != nil {
		return nil, err
	}
	if file.data, err = mapMemory(opened, f.size()); err != nil {
		return nil, fmt.Errorf("cannot map %s into memory: %w", path, err)
	}
	file.cleanup = runtime.AddCleanup(file, unmapMemory, file.data)
	return file, nil
}

func (f *File[T]) checkHeader(header []byte, size int64) error {
	want := f.format.header()
	name, _, _ := bytes.Cut(header[:min(len(header), nameSize)], []byte{0})
	switch {
	case string(name) != f.format.Name && slices.Contains(formatNames, string(name)):
		return fmt.Errorf("%s is not a %s file, but a %s file; give each its own", f.path, f.format.Name, name)
	case len(header) < headerSize || !bytes.Equal(header[:nameSize], want[:nameSize]):
		return fmt.Errorf("%s is not a %s file, or is damaged; name a file that does not exist yet", f.path, f.format.Name)
	case !bytes.Equal(header, want):
		return fmt.Errorf("%s has version %d, and this release reads version %d; use a newer release",
			f.path, binary.NativeEndian.Uint64(header[nameSize:]), f.format.Version)
	case size != int64(f.format.size()):
		return f.damaged(fmt.Errorf("it has %d bytes in place of %d", size, f.format.size()))
	}
	return nil
}

// damaged returns the error for a file whose content is impossible.
func (f *File[T]) damaged(why error) error {
	return fmt.Errorf("%s is damaged: %w; delete it to start afresh", f.path, why)
}

// Use calls use with the words of the file. It returns an error if their memory fails, which it does when somebody has
// truncated the file, or when the disk has no room for a changed page.
func (f *File[T]) Use(use func(*T)) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		p := recover()
		if _, fault := p.(interface{ Addr() uintptr }); fault {
			err = fmt.Errorf("%s cannot be used: it was truncated, or its disk is full or has failed", f.path)
		} else if p != nil {
			panic(p)
		}
	}()
	use((*T)(unsafe.Pointer(&f.data[headerSize])))
	return nil
}

// Try is Use for a function that may find the words impossible, which makes the file a damaged one.
func (f *File[T]) Try(use func(*T) error) error {
	var impossible error
	if err := f.Use(func(words *T) { impossible = use(words) }); err != nil || impossible == nil {
		return err
	}
	return f.damaged(impossible)
}

// Current returns the file that has this one's name now, which is f itself unless it was deleted or replaced. A deleted
// file is created again, with the same permissions and with fill. The error tells if the file is no longer a valid one.
func (f *File[T]) Current(fill func(*T)) (*File[T], error) {
	info, err := identify(f.path)
	if err == nil && os.SameFile(info, f.info) {
		f.info = info
		var invalid error
		err = f.Use(func(*T) { invalid = f.checkHeader(bytes.Clone(f.data[:headerSize]), info.Size()) })
		return f, errors.Join(err, invalid)
	}
	current, err := f.format.Open(f.path, f.info.Mode().Perm(), fill)
	if err != nil {
		return f, err
	}
	return current, nil
}

// Close unmaps the file, which must not be used afterwards.
func (f *File[T]) Close() {
	f.cleanup.Stop()
	unmapMemory(f.data)
	f.data = nil
}
