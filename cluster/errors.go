package cluster

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"
)

var (
	errNoAnswer = errors.New("no answer from Redis")
	// errOutOfMemory comes with a reply that has the settings, and no bytes.
	errOutOfMemory = errors.New("OOM: Redis is at its maxmemory, and refuses writes")
)

// A refusal is a permanent failure, such as a wrong password.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func isRefusal(err error) bool { return errors.As(err, new(refusal)) }

// explain adds the key to an error of the client, and marks it if it is permanent.
func explain(key string, err error) error {
	// A server that does not know a command quotes its arguments, and those of AUTH are a password.
	if before, _, quotes := strings.Cut(err.Error(), ", with args"); quotes {
		return refusal{fmt.Errorf("cluster: key %q: %s", key, before)}
	}
	err = fmt.Errorf("cluster: key %q: %w", key, err)
	if isPermanent(err) {
		return refusal{err}
	}
	return err
}

// transient matches the replies of a server that is starting, failing over or overloaded. Before Redis 7, the code of
// an error that a script meets follows its place in the script. Some errors have no code of their own.
var transient = regexp.MustCompile(`(^|: -)(LOADING|BUSY|READONLY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|MOVED|ASK|` +
	`REDIRECT|UNBLOCKED|NOREPLICAS|OOM|MISCONF)\b|^ERR max number of clients|while the cluster is down|` +
	`access a non local key|access a slot not served|on a stale replica|killed by user`)

func isPermanent(err error) bool {
	var reply redis.Error
	replied := errors.As(err, &reply)
	return errors.Is(err, redis.ErrClosed) || replied && !transient.MatchString(reply.Error())
}

// rootCause returns the text of the innermost error. The outer ones have details, such as a port, that vary by call.
func rootCause(err error) string {
	if err == nil {
		return ""
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}
