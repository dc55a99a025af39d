package statefile

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/throttle/throttle/internal/test/testkit"
)

var counter = Format[atomic.Int64]{Name: "counter", Version: 1, Check: func(*atomic.Int64) error { return nil }}

func TestAFileThatKeepsItsNameIsNotMappedAgain(t *testing.T) {
	file := testkit.Must(counter.Open(filepath.Join(t.TempDir(), "count"), 0o600, nil))
	defer file.Close()
	if current := testkit.Must(file.Current(nil)); current != file {
		current.Close()
		t.Error("it was taken for another file")
	}
}

func TestThoseWhoCreateAFileTogetherShareItAndLeaveNoOther(t *testing.T) {
	const openers = 8
	for range 20 {
		dir := t.TempDir()
		path := filepath.Join(dir, "count")
		var done, total atomic.Int64
		var wg sync.WaitGroup
		for range openers {
			wg.Go(func() {
				file, err := counter.Open(path, 0o600, nil)
				if err != nil {
					t.Error(err)
					return
				}
				t.Cleanup(file.Close)
				testkit.OK(file.Use(func(count *atomic.Int64) { count.Add(1) }))
				if done.Add(1) == openers {
					testkit.OK(file.Use(func(count *atomic.Int64) { total.Store(count.Load()) }))
				}
			})
		}
		wg.Wait()
		if files := testkit.Must(os.ReadDir(dir)); len(files) != 1 || total.Load() != openers {
			t.Fatalf("the count is %d of %d, and the directory holds %v", total.Load(), openers, files)
		}
	}
}
