package throttle_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/quota"
	"github.com/throttle/throttle/timetable"
)

func TestEveryParserRefusesTheSameDoubtfulText(t *testing.T) {
	for text, cause := range map[string]string{
		"500.000": "write 500 or 500_000", "\ufeff +1.500\r\n": "write 1 or 1_500", "1.234 B": "write 1 or 1_234",
		"128.000bit": "write 128 or 128_000", "1.500M": "write 1.5 or 1_500", "10.000 kB": "write 10 or 10_000",
		"1.500 PB": "write 1.5 or 1_500", "0.0": "zero", ".000": "zero", "0.": "zero", "0.0e+00": "zero",
		"1.5M": "", "1.234MB": "", "0.500M": "", "1048576.000B": "", "1 200.500B": "", "1.5000B": "", "1.500e3B": "",
	} {
		var r throttle.Rate
		_, inSlot := timetable.Parse("08:00," + text + " 19:00,off")
		_, alone := timetable.Parse(text)
		_, inPlan := quota.Parse(text + "/month")
		for where, err := range map[string]error{
			"a flag": r.Set(text), "JSON": json.Unmarshal([]byte(strconv.QuoteToASCII(text)), &r),
			"a slot": inSlot, "a rate file": alone, "a plan": inPlan,
		} {
			if (err == nil) != (cause == "") || err != nil && !strings.Contains(err.Error(), cause) {
				t.Errorf("%q in %s: %v, want %q", text, where, err, cause)
			}
		}
	}
	if _, err := throttle.ParseRate("64.001 per second"); err == nil {
		t.Error("per was taken for a prefix")
	}
}

func TestThePointInAJSONNumberIsADecimalMark(t *testing.T) {
	var r throttle.Rate
	if err := json.Unmarshal([]byte("500.000"), &r); r != 500 || err != nil {
		t.Errorf("got %v, %v", r, err)
	}
	if json.Unmarshal([]byte("0.0"), &r) == nil || r.UnmarshalTOML(0.0) == nil {
		t.Errorf("0.0 was read as %v", r)
	}
}
