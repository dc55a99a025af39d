package units

import "testing"

func FuzzEverySizeThatWePrintIsReadBack(f *testing.F) {
	for _, n := range []int64{1, 1500, 500_000, 1_001_000, 1_234_000, 1152 << 10} {
		f.Add(n)
	}
	f.Fuzz(func(t *testing.T, n int64) {
		if got, err := ParseSize(FormatSize(n)); n > 0 && n < 1<<63-1 && (got != n || err != nil) {
			t.Errorf("%d is read back as %d, %v", n, got, err)
		}
	})
}
