package cluster

import (
	"context"
	_ "embed" // for the script
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle"
)

// callTimeout bounds one call, as far as the client honours contexts. Streams never wait that long for it.
const callTimeout = 5 * time.Second

//go:embed bucket.lua
var source string

var script = redis.NewScript(source)

// A store is the bucket in Redis, as one node calls it.
type store struct {
	client    redis.Scripter
	key, node string
}

// An ask is a node's side of one call, and an answer is the bucket's.
type ask struct {
	serial     int64
	configured throttle.Rate
	demand     int64 // bytes a second, or negative for all that it can get
	want       int64 // bytes, or negative to give them back
}

type answer struct {
	grant       int64
	rate        throttle.Rate
	part        float64 // of the rate, for this node at most
	nodes       int
	set, paused bool // set: the rate is not a configured one
}

func (s store) lease(q ask) (a answer, err error) {
	text, err := s.call("lease", s.node, fmt.Sprint(q.serial), fmt.Sprint(int64(q.configured)), fmt.Sprint(q.demand), fmt.Sprint(q.want))
	if err != nil {
		return a, err
	}
	if _, err := fmt.Sscan(text, &a.grant, (*int64)(&a.rate), &a.part, &a.nodes, &a.set, &a.paused); err != nil {
		return a, refusal{fmt.Errorf("cluster: key %q holds a damaged limit: %w", s.key, err)}
	}
	return a, nil
}

func (s store) set(field, value string) error {
	_, err := s.call("set", field, value)
	return err
}

func (s store) call(args ...any) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	text, err := script.Run(ctx, s.client, []string{s.key}, args...).Text()
	if err == nil {
		return text, nil
	}
	// A server that does not know a command quotes its arguments, and those of AUTH are a password.
	if before, _, quotes := strings.Cut(err.Error(), ", with args"); quotes {
		return "", refusal{fmt.Errorf("cluster: key %q: %s", s.key, before)}
	}
	err = fmt.Errorf("cluster: key %q: %w", s.key, err)
	if needsAPerson(err) {
		return "", refusal{err}
	}
	return "", err
}

// A refusal is a failure that waiting will not mend.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func isRefusal(err error) bool { return errors.As(err, new(refusal)) }

// passing matches the replies of a server that is starting, failing over or overloaded. Older servers put those that a
// script meets inside a general error.
var passing = regexp.MustCompile(`(^|^ERR .*: -)(LOADING|BUSY|READONLY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|MOVED|ASK|NOREPLICAS|OOM|MISCONF)\b` +
	`|^ERR max number of clients`)

func needsAPerson(err error) bool {
	var reply redis.Error
	replied := errors.As(err, &reply)
	return errors.Is(err, redis.ErrClosed) || replied && !passing.MatchString(reply.Error())
}
