package units

import (
	"strings"
	"testing"
)

func TestDoubts(t *testing.T) {
	for text, want := range map[string]Doubt{
		"500.000":                     {"write 500 or 500_000", true},
		"\ufeff +1.500\r\n":           {"write 1 or 1_500", true},
		"1.234 B/s":                   {"write 1 or 1_234", true},
		"64.001 per second":           {"write 64 or 64_001", true},
		"128.000bit":                  {"write 128 or 128_000", true},
		"TZ=UTC 2.000B":               {"write 2 or 2_000", true},
		"08:00,0.0 19:00, 500.000B":   {"write 500 or 500_000", true},
		"1.500M":                      {"write 1.5 or 1_500", false},
		"10.000 kB/s":                 {"write 10 or 10_000", false},
		"0.0":                         {"no limit", false},
		".000":                        {"no limit", false},
		"08:00,1M 19:00,0.00 20:00,0": {"no limit", false},
	} {
		if got, _ := FindDoubt(text); !strings.Contains(got.Reason, want.Reason) || got.Grave != want.Grave {
			t.Errorf("FindDoubt(%q) = %v, want %v", text, got, want)
		}
	}
	for _, text := range []string{
		"0", "off", "1.5", "1.5M", "1.234MB/s", "0.500M", "1048576.000", "1 200.500", "1.5000", "1.500e3", "1M # was, 1.500",
	} {
		if got, found := FindDoubt(text); found {
			t.Errorf("FindDoubt(%q) = %v", text, got)
		}
	}
}

func FuzzNoSizeThatWePrintIsDoubted(f *testing.F) {
	for _, n := range []int64{1, 1500, 500_000, 1_001_000, 1_234_000, 1152 << 10} {
		f.Add(n)
	}
	f.Fuzz(func(t *testing.T, n int64) {
		if got, found := FindDoubt(FormatSize(n)); found {
			t.Errorf("%d: %v", n, got)
		}
	})
}
