package limit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
)

// redisFlags say where a shared limit is kept.
type redisFlags struct {
	url, key  string
	client    *redis.Client
	unreached bool        // the job has started on its fallback
	serving   atomic.Bool // check has succeeded, so a refusal no longer ends the program
}

func (f *redisFlags) defineRedis(flags *pflag.FlagSet) {
	flags.StringVar(&f.url, "redis", "", "the `URL` of a Redis that keeps a total for several machines, such as redis://HOST:6379")
	flags.StringVar(&f.key, "key", "", "the `name` of that total in Redis")
}

func (f *redisFlags) name() string { return strings.TrimSpace(f.key) }

// open returns a node for the key with the given suffix. It follows the others until it is given a rate.
func (f *redisFlags) open(suffix string, opts ...cluster.Option) (*cluster.Limiter, error) {
	address, key := strings.TrimSpace(f.url), f.name()
	if address == "" || key == "" {
		return nil, errors.New("a shared limit needs --share FILE, or both --redis URL and --key NAME")
	}
	if f.client == nil {
		o, err := parseRedisURL(address)
		if err != nil {
			return nil, err
		}
		redis.SetLogger(noLog{})
		f.client = redis.NewClient(o)
	}
	return cluster.New(f.client, key+suffix, throttle.Unlimited, opts...)
}

// parseRedisURL reads a URL or a bare address. As in redis-cli, a single word before the @ is a password, unless the
// environment has one.
func parseRedisURL(address string) (*redis.Options, error) {
	if !strings.Contains(address, "://") {
		address = "redis://" + address
	}
	o, err := redis.ParseURL(address)
	if err != nil { // which may quote the password
		return nil, errors.New("--redis: write redis://HOST[:PORT][/DB], rediss:// for TLS, or unix:///PATH. " +
			"PASSWORD@ or USER:PASSWORD@ may stand before the host, with its punctuation percent-encoded")
	}
	o.Password = cmp.Or(o.Password, os.Getenv("REDISCLI_AUTH"))
	if o.Password == "" && !strings.Contains(address, ":@") {
		o.Username, o.Password = "", o.Username
	}
	return o, nil
}

// noLog silences the client, whose failures the node already reports once.
type noLog struct{}

func (noLog) Printf(context.Context, string, ...any) {}

// joinRedis fails if Redis cannot be reached, since a stored rate or pause would then be ignored, unless --fallback is given.
func (f *Flags) joinRedis(direction string) (*sharedLimit, error) {
	s := &sharedLimit{name: f.key, title: fmt.Sprintf("the shared limit %q for %s", f.key, totalTitles[direction]), lines: f.CountsLines}
	opts := []cluster.Option{cluster.WithReport(f.reporter(s, direction))}
	if f.flags.Changed("fallback") {
		fallback, err := parseRate("fallback", f.fallback)
		if err != nil {
			return nil, err
		}
		opts = append(opts, cluster.WithFallback(fallback))
	}
	node, err := f.openTotal(direction, opts...)
	if err != nil {
		return nil, err
	}
	var prepared time.Time
	started := false
	defer func() { started = true }()
	s.limiter, s.leave = node, node.Leave
	s.inspect = func() (sharedState, error) {
		state, err := inspectNode(node)
		if err != nil || direction == down || time.Since(prepared) < renewEvery {
			return state, err
		}
		if err = f.claimUnit(f.CountsLines); err == nil && prepared.IsZero() {
			_, err = f.carryOver(node)
		}
		if errors.Is(err, errOtherUnit) && started {
			s.warnOnce(err.Error())
		} else if err == nil {
			prepared = time.Now()
		}
		return state, err
	}
	switch _, err := s.inspect(); {
	case err == nil:
		return s, nil
	case f.flags.Changed("fallback") && !errors.Is(err, errOtherUnit):
		f.unreached = true
		return s, nil
	case errors.Is(err, errOtherUnit), errors.As(err, new(redis.Error)):
		return nil, err
	default:
		return nil, fmt.Errorf("%w; check --redis, or give --fallback RATE to start without Redis", err)
	}
}

// reporter returns the function that prints each change in the status of a node.
func (f *Flags) reporter(s *sharedLimit, direction string) func(cluster.Status) {
	var offline bool
	return func(status cluster.Status) {
		switch {
		case status.Offline: // each report has another cause
			console.Warn(fmt.Errorf("%w; going on alone at %s", status.Err, describeLimit(status.Share, status.Paused, s.lines)))
		case status.Err == nil && offline:
			console.Say("throttle: Redis answers again")
		case status.Err != nil && f.serving.Load(): // until then, the error ends the program
			console.Warn(status.Err)
		}
		offline = status.Offline
		if status.Err == nil {
			f.announcer.show(direction+" for all jobs", status.Rate, status.Paused)
		}
		if status.Lost {
			console.Warn(fmt.Errorf("%s: Redis has lost what throttle set stored; going on with the limit %s",
				s.title, describeLimit(status.Rate, status.Paused, s.lines)))
		}
	}
}

// check finds out whether Redis refuses a proxy that has started without it, which would otherwise show only as failing connections.
func (f *redisFlags) check(limits map[string]*Limit) error {
	for _, l := range limits {
		if f.client != nil && f.unreached {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			granted, err := l.shared.limiter.Take(ctx, 1)
			cancel()
			l.shared.limiter.Refund(granted)
			if err != nil && !errors.Is(err, context.DeadlineExceeded) {
				return err
			}
		}
	}
	f.serving.Store(true)
	return nil
}
