package curfewredis

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A kind is what is known of a command. Zero is an ordinary write.
type kind uint8

const (
	reads    kind = 1 << iota // it changes nothing
	compound                  // it runs others, so an error may follow a write

	// The commands that block, by where they take their timeout.
	blocksFirst  // seconds, first
	blocksLast   // seconds, last
	blocksLastMs // milliseconds, last
	blocksOption // milliseconds, after BLOCK
)

var commands = func() map[string]kind {
	table := map[string]kind{}
	for k, names := range map[kind]string{
		reads: `bitcount bitfield_ro bitpos dbsize dump echo eval_ro evalsha_ro exists expiretime fcall_ro
			geodist geohash geopos georadius_ro georadiusbymember_ro geosearch get getbit getrange
			hexists hexpiretime hget hgetall hkeys hlen hmget hpexpiretime hpttl hrandfield hscan hstrlen httl hvals
			info keys lcs lindex llen lpos lrange mget pexpiretime pfcount ping pttl randomkey
			scan scard sdiff sinter sintercard sismember smembers smismember sort_ro srandmember sscan strlen substr sunion
			time ttl type xinfo xlen xpending xrange xread xrevrange
			zcard zcount zdiff zinter zintercard zlexcount zmscore zrandmember zrange zrangebylex zrangebyscore zrank
			zrevrange zrevrangebylex zrevrangebyscore zrevrank zscan zscore zunion
			json.get json.mget json.type ft.search`,
		compound:     "eval evalsha fcall exec",
		blocksFirst:  "blmpop bzmpop",
		blocksLast:   "blpop brpop brpoplpush blmove bzpopmin bzpopmax",
		blocksLastMs: "wait waitaof",
		blocksOption: "xread xreadgroup",
	} {
		for name := range strings.FieldsSeq(names) {
			table[name] |= k
		}
	}
	return table
}()

// forever stands for a block without a timeout.
const forever = 100 * 365 * 24 * time.Hour

// A plan is what a call's commands add up to.
type plan struct {
	reads bool          // and nothing else
	block time.Duration // for which they ask the server to wait
}

func planOf(cmds []redis.Cmder) plan {
	if len(cmds) > 2 && cmds[0].Name() == "multi" && cmds[len(cmds)-1].Name() == "exec" {
		return plan{reads: planOf(cmds[1 : len(cmds)-1]).reads} // nothing blocks in a transaction
	}
	p := plan{reads: true}
	for _, cmd := range cmds {
		k := commands[cmd.Name()]
		if k >= blocksFirst {
			p.block = min(p.block+blockOf(k, cmd.Args()), forever)
		}
		// A second XREAD from "$" would skip what arrived during the first.
		skips := k&blocksOption != 0 && slices.ContainsFunc(cmd.Args(), func(arg any) bool { return text(arg) == "$" })
		p.reads = p.reads && k&reads != 0 && !skips
	}
	return p
}

// blockOf returns the timeout among args, or zero if the server will not block.
func blockOf(k kind, args []any) time.Duration {
	at, unit := len(args)-1, time.Second
	switch {
	case k&blocksFirst != 0:
		at = 1
	case k&blocksLastMs != 0:
		unit = time.Millisecond
	case k&blocksOption != 0:
		at, unit = blockOption(args), time.Millisecond
	}
	if at < 1 || at >= len(args) {
		return 0
	}
	switch n, err := strconv.ParseFloat(text(args[at]), 64); {
	case err != nil || !(n >= 0):
		return 0
	case n == 0 || n >= float64(forever/unit):
		return forever
	default:
		return time.Duration(n * float64(unit))
	}
}

// blockOption returns the index of the value of BLOCK, or zero.
func blockOption(args []any) int {
	for i := 1; i < len(args); i++ {
		switch strings.ToLower(text(args[i])) {
		case "group":
			i += 2 // its name and the consumer's could be any word
		case "block":
			return i + 1
		case "streams":
			return 0
		}
	}
	return 0
}

func text(arg any) string {
	if b, ok := arg.([]byte); ok {
		return string(b)
	}
	return fmt.Sprint(arg)
}
