package curfewconfig

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

// setScalar sets v from its text. The field's type decides how the text is
// read, not YAML's guess, so quotes make no difference.
func setScalar(v reflect.Value, key, text string) error {
	if v.Kind() != reflect.String {
		text = strings.TrimSpace(text)
	}
	switch target := v.Addr().Interface().(type) {
	case *netip.Prefix:
		return parseNetwork(target, text)
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	}
	switch {
	case v.Type() == durationType:
		d, err := parseDuration(text)
		v.SetInt(int64(d))
		return err
	case v.Kind() == reflect.String:
		v.SetString(text)
		return nil
	case v.Kind() == reflect.Bool:
		b, err := parseBool(text)
		v.SetBool(b)
		return err
	case v.CanFloat():
		x, err := parseAmount(key, text)
		v.SetFloat(x)
		return err
	case v.CanInt() || v.CanUint():
		return setWhole(v, text)
	}
	return fmt.Errorf("a %v cannot be set in a file", v.Type())
}

// describe says what kind of scalar a type takes.
func describe(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t == durationType:
		return "a duration such as 500ms"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case !isText(t) && (zero.CanInt() || zero.CanUint() || zero.CanFloat()):
		return "a number"
	}
	return "a single value"
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", clip(text))
}

// parseNetwork reads a network, or one address as a network of its own.
func parseNetwork(network *netip.Prefix, text string) (err error) {
	if address, err := netip.ParseAddr(text); err == nil {
		*network = netip.PrefixFrom(address, address.BitLen())
		return nil
	}
	if *network, err = netip.ParsePrefix(text); err != nil {
		return fmt.Errorf("%q is not a network such as 10.0.0.0/8", clip(text))
	}
	return nil
}

var (
	decimal = regexp.MustCompile(`^[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	octal   = regexp.MustCompile(`^[-+]?0\d+$`)

	errComma    = errors.New("a comma could mark thousands or decimals; write 1500 or 1.5")
	errTooLarge = errors.New("the number is too large")
)

func parseNumber(text string) (float64, error) {
	switch {
	case decimal.MatchString(strings.ReplaceAll(text, ",", "")) && strings.Contains(text, ","):
		return 0, errComma
	case !decimal.MatchString(text):
		return 0, fmt.Errorf("%q is not a number", clip(text))
	case octal.MatchString(text):
		return 0, fmt.Errorf("%s could be decimal or octal; leave out the leading zero", clip(text))
	}
	x, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if err != nil {
		return 0, errTooLarge
	}
	return x, nil
}

// isRate reports whether a key counts events a second. Other fractional
// numbers are shares or factors.
func isRate(key string) bool { return key == "rate" || key == "perSecond" }

// parseAmount reads a number, a rate such as 200/s, or a share such as 10%.
func parseAmount(key, text string) (float64, error) {
	if number, ok := strings.CutSuffix(text, "%"); ok && !isRate(key) {
		x, err := parseNumber(strings.TrimSpace(number))
		if err != nil || key == "percentile" || key == "percent" {
			return x, err
		}
		// Moving the point makes 99.9% the very same number as 0.999.
		return strconv.ParseFloat(strconv.FormatFloat(x, 'f', -1, 64)+"e-2", 64)
	}
	if isRate(key) {
		text = strings.TrimSpace(strings.TrimSuffix(text, "/s"))
	}
	return parseNumber(text)
}

func setWhole(v reflect.Value, text string) error {
	const exact = 1 << 53 // a float64 holds every whole number below it
	x, err := parseNumber(text)
	switch {
	case err != nil:
		return err
	case x != math.Trunc(x):
		return fmt.Errorf("%s is not a whole number", clip(text))
	case math.Abs(x) >= exact, v.CanInt() && v.OverflowInt(int64(x)):
		return errTooLarge
	case v.CanInt():
		v.SetInt(int64(x))
	case x < 0:
		return errors.New("the number must not be negative")
	case v.OverflowUint(uint64(x)):
		return errTooLarge
	default:
		v.SetUint(uint64(x))
	}
	return nil
}
