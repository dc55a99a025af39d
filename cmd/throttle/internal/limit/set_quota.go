package limit

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/throttle/throttle/internal/ledger"
	"github.com/throttle/throttle/quota"
)

// showQuota is throttle set for --quota-file. It has no plan, so it shows what the file holds.
func (m *SetMode) showQuota(changes bool) error {
	if changes || m.flags.NFlag() > 1 {
		return errors.New("--quota-file only shows the count, and takes no value and no other flag; " +
			"to change the plan, restart the jobs with a new --quota")
	}
	if _, err := os.Stat(m.quotaFile); err != nil {
		return fmt.Errorf("--quota-file: %w", err)
	}
	file, err := ledger.Format.Open(m.quotaFile, 0o600, (*ledger.Ledger).Init)
	if err != nil {
		return fmt.Errorf("--quota-file: %w", err)
	}
	defer file.Close()
	var u quota.Usage
	err = file.Use(func(l *ledger.Ledger) {
		p := l.Read(time.Now(), func(time.Time) time.Time { return time.Time{} })
		u = quota.Usage{Used: p.Used, Allowed: l.Allowed(), Resets: p.End}
	})
	if err != nil {
		return err
	}
	text := describeUsage(u)
	if u.Resets.IsZero() {
		text = fmt.Sprintf("0B of %s used, %[1]s left; nothing has moved in the present period", describeSize(u.Allowed))
	}
	_, err = fmt.Println(text)
	return err
}
