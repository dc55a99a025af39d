package zone

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestASystemWithoutZoneDataIsNamed(t *testing.T) {
	noData := func(string) (*time.Location, error) { return nil, errors.New("unknown time zone") }
	if _, _, err := Cut("TZ=America/New_York 1M", noData); err == nil || !strings.Contains(err.Error(), "import time/tzdata") {
		t.Errorf("got %v", err)
	}
}
