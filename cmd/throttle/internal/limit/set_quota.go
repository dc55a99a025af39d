package limit

import (
	"fmt"
	"os"
	"time"

	"github.com/throttle/throttle/internal/statefile"
	"github.com/throttle/throttle/quota"
)

// readQuota has no plan, so it returns what the file holds.
func readQuota(path string) (*quotaReport, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("--quota-file: %w", err)
	}
	file, err := statefile.LedgerFormat.Open(path, 0o600, (*statefile.Ledger).Init)
	if err != nil {
		return nil, fmt.Errorf("--quota-file: %w", err)
	}
	defer file.Close()
	var u quota.Usage
	err = file.Use(func(l *statefile.Ledger) {
		p := l.Read(time.Now(), func(time.Time) time.Time { return time.Time{} })
		u = quota.Usage{Used: p.Used, Allowed: l.Allowed(), Resets: p.End}
	})
	return &quotaReport{Used: u.Used, Allowed: u.Allowed, Left: max(0, u.Allowed-u.Used), Resets: u.Resets}, err
}
