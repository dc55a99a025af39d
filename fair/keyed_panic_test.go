package fair_test

import (
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
)

// It uses the real clock, because a wait for a mutex would stall virtual time.
func TestAKeyThatCannotBeHashedPanicsOnlyItsCaller(t *testing.T) {
	for name, call := range map[string]func(*fair.Keyed[any], any){
		"Get":    func(k *fair.Keyed[any], key any) { k.Get(key) },
		"Lookup": func(k *fair.Keyed[any], key any) { k.Lookup(key) },
		"Delete": func(k *fair.Keyed[any], key any) { k.Delete(key) },
	} {
		t.Run(name, func(t *testing.T) {
			k := fair.NewKeyed(func(any) (throttle.Limiter, error) { return bucket.New(throttle.MB) })
			func() {
				defer func() {
					if recover() == nil {
						t.Error("a slice as a key did not panic")
					}
				}()
				call(k, []string{"alice"})
			}()
			done := make(chan throttle.Limiter, 1)
			go func() { done <- k.Get("bob") }()
			select {
			case <-done:
			case <-time.After(10 * time.Second):
				t.Error("the next Get hangs")
			}
		})
	}
}
