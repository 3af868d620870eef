package curfewconfig

import (
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestDurationsInEverySpelling(t *testing.T) {
	inSchema := regexp.MustCompile(durationPattern)
	for want, spellings := range map[time.Duration][]string{
		0:                       {"0", "0s"},
		250 * time.Microsecond:  {"250us", "250µs", "250 μs", "0.25ms"},
		1500 * time.Millisecond: {"1.5s", "1500ms", "1500 MS", "1.5 seconds", "1.5\u00a0s", "1s 500ms", "PT1.5S", "0:00:01.5"},
		90 * time.Second:        {"1m30s", "90 sec", "1 min 30 s", "PT1M30S", "00:01:30"},
		36 * time.Hour:          {"1.5d", "1 day 12 hours", "P1DT12H"},
	} {
		for _, text := range spellings {
			if got, err := parseDuration(text); got != want || err != nil || !inSchema.MatchString(text) {
				t.Errorf("%q = %v, %v, in the schema %v; want %v", text, got, err, inSchema.MatchString(text), want)
			}
		}
	}
	if inSchema.MatchString("500") || inSchema.MatchString("1.5") {
		t.Error("the schema takes a duration with no unit")
	}
}

func TestNumbersInEverySpelling(t *testing.T) {
	for _, tt := range []struct {
		key, text string
		want      any
	}{
		{"workers", "1_000", 1000}, {"workers", "1e3", 1000}, {"workers", " 12 ", 12}, {"workers", "12.0", 12},
		{"share", "99.9%", 0.999}, {"share", "10 %", 0.1}, {"share", ".5", 0.5},
		{"percentile", "97%", 97.0}, {"rate", "200/s", 200.0},
		{"off", "Yes", true}, {"off", "OFF", false},
	} {
		got := reflect.New(reflect.TypeOf(tt.want)).Elem()
		if err := setScalar(got, tt.key, tt.text); err != nil || got.Interface() != tt.want {
			t.Errorf("%s: %s = %v, %v; want %v", tt.key, tt.text, got, err, tt.want)
		}
	}
}

func TestWhatIsAmbiguousIsNotGuessed(t *testing.T) {
	const duration = time.Duration(0)
	for _, tt := range []struct {
		key, text string
		kind      any
		want      string
	}{
		{"timeout", "500", duration, "write 500ms or 500s"},
		{"timeout", "1,5s", duration, "comma"},
		{"timeout", "1:30", duration, "minutes or hours"},
		{"timeout", "5M", duration, "minutes or months"},
		{"timeout", "P1M", duration, "not a duration"},
		{"timeout", "2 weeks", duration, "not a duration"},
		{"timeout", "", duration, "not a duration"},
		{"timeout", "200000d", duration, "too long"},
		{"workers", "1,000", 0, "comma"},
		{"workers", "010", 0, "octal"},
		{"workers", "1.5", 0, "whole"},
		{"workers", "1e30", 0, "too large"},
		{"attempts", "70000", uint16(0), "too large"},
		{"attempts", "-1", uint16(0), "negative"},
		{"share", "NaN", 0.0, "not a number"},
		{"share", "1e999", 0.0, "too large"},
		{"rate", "10%", 0.0, "not a number"},
		{"rate", "10/min", 0.0, "not a number"},
		{"off", "1", false, "neither true nor false"},
	} {
		err := setScalar(reflect.New(reflect.TypeOf(tt.kind)).Elem(), tt.key, tt.text)
		if err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: %s gave %v, want %q", tt.key, tt.text, err, tt.want)
		}
	}
}
