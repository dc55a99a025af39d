package timetable

import "cmp"

// String returns the timetable as it was written, on one line and without comments. [Parse] reads it back with the
// same meaning.
func (t Timetable) String() string { return cmp.Or(t.text, "off") }

// MarshalText returns the text of String.
func (t Timetable) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText parses text into t, as [Parse] does. No text at all is the zero Timetable. On error t is unchanged.
func (t *Timetable) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*t = Timetable{}
		return nil
	}
	parsed, err := Parse(string(text))
	if err == nil {
		*t = *parsed
	}
	return err
}
