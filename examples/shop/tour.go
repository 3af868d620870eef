package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

// tour puts each service in turn into a bad state, and prints what a customer gets.
func tour(ctx context.Context, out io.Writer, shopURL, state string) error {
	const product = "/products/kettle"
	orderPath := "/orders/" + rand.Text()[:8]
	v := &visitor{client: curfewhttp.NewClient(curfew.Policy{}), url: shopURL}
	show := func(title, method, path string) {
		if code, body := v.send(ctx, method, path); v.err == nil {
			fmt.Fprintf(out, "%s: %s %s\n  %d %s\n", title, method, path, code, body)
		}
	}
	during := func(service, method, path string) {
		v.send(ctx, http.MethodPut, "/services/"+service+"/"+state)
		show(service+" "+state, method, path)
		v.send(ctx, http.MethodPut, "/services/"+service+"/"+up)
	}

	show("all up", http.MethodGet, product)
	during("recommendations", http.MethodGet, product)
	during("pricing", http.MethodGet, product)
	during("payments", http.MethodPut, orderPath+"?item=kettle")
	v.awaitPayment(ctx, orderPath)
	show("payments back", http.MethodGet, orderPath)
	return v.err
}

// A visitor sends nothing more after its first error.
type visitor struct {
	client *http.Client
	url    string
	err    error
}

func (v *visitor) send(ctx context.Context, method, path string) (code int, body string) {
	if v.err == nil {
		code, body, v.err = send(ctx, v.client, method, v.url+path)
	}
	return code, body
}

func (v *visitor) awaitPayment(ctx context.Context, path string) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		if _, body := v.send(ctx, http.MethodGet, path); !strings.Contains(body, pending) {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func send(ctx context.Context, client *http.Client, method, url string) (code int, body string, err error) {
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return 0, "", err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	all, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(bytes.TrimSpace(all)), err
}
