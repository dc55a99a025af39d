package cluster

import (
	"context"
	_ "embed" // for the script

	"github.com/redis/go-redis/v9"
)

//go:embed bucket.lua
var scriptText string

// digest is the name under which Redis caches the script: the output of sha1sum bucket.lua, as a test checks. It is
// not computed, as redis.NewScript would do, because SHA-1 panics under GODEBUG=fips140=only.
const digest = "592cfc56b120fe95426aa9ceeb18532fa754f523"

func evalByDigest(ctx context.Context, client redis.Scripter, key string, args []any) *redis.Cmd {
	return client.EvalSha(ctx, digest, []string{key}, args...)
}

func evalByText(ctx context.Context, client redis.Scripter, key string, args []any) *redis.Cmd {
	return client.Eval(ctx, scriptText, []string{key}, args...)
}

// isUncached reports whether the server did not know the digest.
func isUncached(result *redis.Cmd) bool { return redis.HasErrorPrefix(result.Err(), "NOSCRIPT") }

// runScript runs the script by its digest, and then by its text if the server did not know that.
func runScript(ctx context.Context, client redis.Scripter, key string, args []any) *redis.Cmd {
	if result := evalByDigest(ctx, client, key, args); !isUncached(result) {
		return result
	}
	return evalByText(ctx, client, key, args)
}
