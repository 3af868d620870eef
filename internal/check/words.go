package check

import (
	"strconv"
	"strings"
	"time"
)

// Brief writes a duration with three digits or so: 1.5s, 333ms, 2m.
func Brief(d time.Duration) string {
	if d == Forever {
		return "no limit"
	}
	unit := time.Duration(1)
	for d/unit >= 10_000 && unit < time.Second {
		unit *= 10
	}
	text := d.Round(unit).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// Count writes a number with its thousands marked, and at most two decimals.
func Count(x float64) string {
	if x >= huge {
		return "over 10^18"
	}
	whole, decimals, _ := strings.Cut(strconv.FormatFloat(x, 'f', 2, 64), ".")
	for i := len(whole) - 3; i > 0; i -= 3 {
		whole = whole[:i] + "," + whole[i:]
	}
	return strings.TrimSuffix(whole+"."+strings.TrimRight(decimals, "0"), ".")
}

// significant writes x with three digits, and no exponent.
func significant(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64) // it is a number just written
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func percent(share float64) string { return significant(100*share) + "%" }

// keys holds what a system calls its settings.
type keys struct{ timeout, attemptTimeout, connectTimeout, attempts string }

func (s System) keys() keys {
	switch s {
	case Istio:
		return keys{"timeout", "retries.perTryTimeout", "connectionPool.tcp.connectTimeout in a DestinationRule", "retries.attempts"}
	case GatewayAPI:
		return keys{"timeouts.request", "timeouts.backendRequest", "connectionPool.tcp.connectTimeout in a DestinationRule", "retry.attempts"}
	default:
		return keys{"timeout", "attemptTimeout", "connectTimeout", "retry.attempts"}
	}
}
