package statefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Abs checks that path can name a file, and makes it independent of the working directory, which may change.
func Abs(path string) (string, error) {
	if path == "" {
		return "", errors.New("the path is empty; name a file")
	}
	if os.IsPathSeparator(path[len(path)-1]) { // filepath.Abs would drop it, and make a file with the name of the directory
		return "", fmt.Errorf("%s names a directory; name a file", path)
	}
	return filepath.Abs(path)
}

// Create writes data under another name and then calls publish, so that the file appears only when it is complete. It does
// nothing if publish fails with fs.ErrExist, because another process was quicker.
func Create(path string, perm fs.FileMode, data []byte, publish func(temp, path string) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), ".throttle-*")
	if failed := new(fs.PathError); errors.As(err, &failed) { // the temporary name would only confuse
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot create %s: %w; make its directory first", path, failed.Err)
		}
		return fmt.Errorf("cannot create %s: %w", path, failed.Err)
	}
	defer func() { _ = os.Remove(temp.Name()) }()
	_, err = temp.Write(data)
	// Without the Sync, a power cut could leave an empty file under the name.
	if err = errors.Join(err, temp.Chmod(perm), temp.Sync(), temp.Close()); err == nil {
		err = publish(temp.Name(), path)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("cannot create %s: %w", path, err)
	}
	// This makes the new name outlast a power cut. Windows needs no such call, and refuses it.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = dir.Sync(), dir.Close()
	}
	return nil
}

// OpenRegular opens a regular file that exists, for reading and writing, and returns its permissions.
func OpenRegular(path string) (file *os.File, perm fs.FileMode, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() { // opening a device could have effects
		return nil, 0, fmt.Errorf("%s is not a regular file; name a file that does not exist yet", path)
	}
	file, err = openToWrite(path)
	return file, info.Mode().Perm(), err
}
