//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// checkRequirements names everything that is missing, so that one attempt tells the user all of it.
func checkRequirements() error {
	var missing []error
	if ns, err := newNamespace(); err != nil {
		missing = append(missing, fmt.Errorf("this needs root, to make network namespaces: %w", err))
	} else {
		ns.close()
	}
	if tun, err := os.OpenFile(tunPath, os.O_RDWR, 0); err != nil {
		missing = append(missing, fmt.Errorf("this needs a TUN device, to delay packets: %w", err))
	} else {
		_ = tun.Close()
	}
	for program, from := range map[string]string{"ip": "iproute2", "tc": "iproute2", "chrt": "util-linux"} {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, fmt.Errorf("this needs %s, from %s: %w", program, from, err))
		}
	}
	return errors.Join(missing...)
}
