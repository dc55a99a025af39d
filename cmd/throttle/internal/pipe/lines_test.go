package pipe

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
)

func TestLinesLeaveWholeAndOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, next := time.Now(), 1
		c := lineCopier{lim: bucket.MustNew(10), stopAt: math.MaxInt64, out: writerFunc(func(p []byte) {
			if at := time.Since(start); string(p) != fmt.Sprintln(next) || at != time.Duration(next)*100*time.Millisecond {
				t.Errorf("%q came at %v", p, at)
			}
			next++
		})}
		var text []byte
		for i := range 30 {
			text = fmt.Appendln(text, i+1)
		}
		testkit.Must(c.write(text))
		testkit.Near(t, "lines", c.written.Load(), 30, 0)
	})
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func TestLineModeKeepsEveryByteHoweverTheInputIsCut(t *testing.T) {
	limitertest.Check(t, func(rt *rapid.T) {
		parts := rapid.SliceOf(rapid.StringMatching(`[a\r\n]{0,20}`)).Draw(rt, "reads")
		most := rapid.IntRange(1, 40).Draw(rt, "most")
		lines := strings.SplitAfter(strings.Join(parts, ""), "\n")
		want := strings.Join(lines[:min(most, len(lines))], "")
		var out strings.Builder
		lim := bucket.MustNew(1e9, bucket.WithBurst(3))
		c := lineCopier{out: &out, lim: lim, stopAt: int64(most)}
		for _, part := range parts {
			testkit.Must(c.write([]byte(part)))
		}
		begun := int64(strings.Count(strings.TrimSuffix(want, "\n"), "\n") + min(1, len(want)))
		if out.String() != want || lim.Stats().Bytes != begun {
			rt.Fatalf("wrote %q for %d grants, want %q for %d", &out, lim.Stats().Bytes, want, begun)
		}
	})
}
