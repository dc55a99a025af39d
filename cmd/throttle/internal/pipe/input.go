package pipe

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"

	"github.com/throttle/throttle/internal/units"
)

// totalSize checks the inputs before a slow copy starts. It returns their size, or zero if that is not known.
func totalSize(paths []string) (total int64, err error) {
	out, _ := os.Stdout.Stat()
	known := true
	for _, path := range paths {
		info, err := os.Stat(path)
		if path == "-" {
			info, err = os.Stdin.Stat()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return 0, fmt.Errorf("%w%s", err, hintFor(path))
		case err != nil:
			return 0, err
		case info.IsDir():
			return 0, fmt.Errorf("%s is a directory", path)
		case info.Mode().Type() == fs.ModeDevice: // and not a character device
			size, err := deviceSize(path)
			total, known = total+size, known && err == nil
		case !info.Mode().IsRegular():
			known = false
		case os.SameFile(info, out):
			return 0, fmt.Errorf("%s is also the output", path)
		default:
			total += info.Size()
		}
	}
	if !known {
		return 0, nil
	}
	return total, nil
}

// hintFor returns advice for a missing file whose name was probably meant as something else, or nothing.
func hintFor(path string) string {
	isRate := func(text string) bool {
		_, err := units.ParseRate(text)
		return err == nil
	}
	switch {
	case path == "help":
		return "; for help, run throttle --help"
	case path == "proxy", path == "set":
		return fmt.Sprintf("; for throttle %s, write %[1]q before the flags", path)
	case isRate(path):
		return "; for a limit, write -L " + path
	case isRate("1 " + path):
		return "; quote a limit that has spaces"
	case isProgram(path):
		return "; to limit a program, write throttle proxy -- " + path
	}
	return ""
}

func isProgram(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

// deviceSize returns what is left to read of a block device, for which stat gives no size.
func deviceSize(path string) (size int64, err error) {
	_, err = withInput(path, func(f *os.File) (bool, error) {
		at, atErr := f.Seek(0, io.SeekCurrent)
		end, endErr := f.Seek(0, io.SeekEnd)
		_, err := f.Seek(at, io.SeekStart)
		size = end - at
		return false, errors.Join(atErr, endErr, err)
	})
	return size, err
}

// withInput calls use with the file at path, or with standard input for "-".
func withInput(path string, use func(*os.File) (more bool, err error)) (more bool, err error) {
	if path == "-" {
		return use(os.Stdin)
	}
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer func() { _ = f.Close() }()
	return use(f)
}
