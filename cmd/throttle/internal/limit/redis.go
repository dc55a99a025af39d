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
	"github.com/throttle/throttle/internal/units"
)

// redisFlags say where a shared limit is kept.
type redisFlags struct {
	url, key string
	client   *redis.Client
	serving  atomic.Bool // check has succeeded, so a refusal no longer ends the program
}

func (f *redisFlags) defineRedis(flags *pflag.FlagSet) {
	flags.StringVar(&f.url, "redis", "", "share the limit through the server at this `URL`, such as redis://HOST:6379")
	flags.StringVar(&f.key, "key", "",
		"the `name` of the shared limit; copies have one total, and proxies another for each direction")
}

// open returns a node of the shared limit. Each direction of a proxy has a key of its own.
func (f *redisFlags) open(direction string, rate throttle.Rate, opts ...cluster.Option) (*cluster.Limiter, error) {
	address, key := strings.TrimSpace(f.url), strings.TrimSpace(f.key)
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
	if direction != copying {
		key += ":" + direction
	}
	return cluster.New(f.client, key, rate, opts...)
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

func (f *Flags) newRedisNode(rate throttle.Rate, name string) (Limiter, error) {
	var offline bool
	watch := &redisWatch{sharedWatch: f.newWatch(fmt.Sprintf("the shared limit %q for %s", f.key, users[name]))}
	opts := []cluster.Option{cluster.WithReport(func(s cluster.Status) {
		switch {
		case s.Offline: // each report has another cause
			console.Warn(fmt.Errorf("%w; going on alone at %s", s.Err, describeLimit(s.Share, s.Paused, f.CountsLines)))
		case s.Err == nil && offline:
			console.Say("throttle: Redis answers again")
		case s.Err != nil && !s.Offline && f.serving.Load(): // until then, the error ends the program
			console.Warn(s.Err)
		}
		offline = s.Offline
		if s.Err == nil {
			f.announcer.show(name+" for all nodes", s.Rate, s.Paused)
			watch.report(s)
		}
	})}
	if f.flags.Changed("fallback") {
		fallback, err := units.ParseRate(f.fallback)
		if err != nil {
			return nil, fmt.Errorf("--fallback: %w", err)
		}
		opts = append(opts, cluster.WithFallback(throttle.Rate(fallback)))
	}
	shared, err := f.open(name, rate, opts...)
	if err != nil {
		return nil, err
	}
	go watch.run(time.Tick(inspectEvery), shared)
	return newNode(shared, f.key, shared.Leave), nil
}

// check finds out at the start whether Redis refuses, which would otherwise show only as failing connections.
func (f *redisFlags) check(limiters map[string]Limiter) error {
	for _, lim := range limiters {
		if n, ok := lim.(node); ok && f.client != nil {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			granted, err := n.shared.Take(ctx, 1)
			cancel()
			n.shared.Refund(granted)
			if err != nil && !errors.Is(err, context.DeadlineExceeded) {
				return err
			}
		}
	}
	f.serving.Store(true)
	return nil
}
