// Package zone reads time zones as people type them, in a text or in the variable TZ.
package zone

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// Local returns the local time zone, which TZ may give as a POSIX rule such as JST-9. If TZ is not understood, it
// returns time.Local and an error. Package time takes only the name of a zone or of a file from TZ, and for anything
// else uses UTC in silence.
func Local() (*time.Location, error) { return local(time.Local, os.Getenv("TZ")) }

func local(system *time.Location, tz string) (*time.Location, error) {
	tz = strings.TrimPrefix(tz, ":")
	fellBack := system.String() == "UTC" && system != time.UTC // a program may have set time.Local to time.UTC
	if !fellBack || tz == "" || tz == "UTC" {
		return system, nil
	}
	if zone, ok := fromRule(tz); ok {
		return zone, nil
	}
	return system, fmt.Errorf("TZ=%.80q in the environment is not a known time zone; write a name such as Asia/Tokyo", tz)
}

// fromRule has package time read a POSIX rule, which it does only in the footer of a TZif file (RFC 8536).
func fromRule(rule string) (zone *time.Location, ok bool) {
	const (
		// The counts say that there is one type of local time, and two bytes of names.
		counts = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x02"
		// That type is UTC under the name "?". It applies only if the rule cannot be read.
		fallback = "\x00\x00\x00\x00\x00\x00?\x00"
	)
	block := "TZif2" + strings.Repeat("\x00", 15) + counts + fallback
	zone, err := time.LoadLocationFromTZData(rule, []byte(block+block+"\n"+rule+"\n"))
	if err != nil {
		return nil, false
	}
	name, _ := time.Now().In(zone).Zone()
	return zone, name != "?"
}
