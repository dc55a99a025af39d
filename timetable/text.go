package timetable

import (
	"cmp"
	"fmt"
)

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

// IsZero reports whether t is unset. Without it, the omitempty of YAML packages would leave out every timetable, since
// none has an exported field.
func (t Timetable) IsZero() bool { return len(t.slots) == 0 }

// UnmarshalYAML reads a scalar as UnmarshalText does, and refuses anything else. It is for gopkg.in/yaml.v3 and its
// relatives, which would otherwise load a mapping as a timetable that limits nothing.
func (t *Timetable) UnmarshalYAML(unmarshal func(any) error) error {
	var text string
	if err := unmarshal(&text); err != nil {
		return fmt.Errorf(`timetable: write one string, such as "08:00,1M 19:00,off": %w`, err)
	}
	return t.UnmarshalText([]byte(text))
}
