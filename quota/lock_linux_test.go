package quota

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestARenameReplacesNoFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "quota")
	testkit.OK(renameIfFree(testkit.File(t, []byte("first")), path))
	err := renameIfFree(testkit.File(t, []byte("second")), path)
	if got := testkit.Must(os.ReadFile(path)); !errors.Is(err, fs.ErrExist) || string(got) != "first" {
		t.Errorf("the file holds %q, and the error is %v", got, err)
	}
}

// A script may run its job under flock(1) on the directory.
func TestAFileIsMadeInADirectoryThatIsLocked(t *testing.T) {
	dir := testkit.Must(os.Open(t.TempDir()))
	defer func() { testkit.OK(dir.Close()) }()
	defer testkit.Must(tryLock(dir))()
	if _, err := Open(filepath.Join(dir.Name(), "quota"), testkit.Must(Parse("1GB/day"))); err != nil {
		t.Error(err)
	}
}
