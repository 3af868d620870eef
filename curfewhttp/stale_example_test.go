package curfewhttp_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

func ExampleStaleTransport() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "kettle, toaster")
	}))

	client := curfewhttp.NewClient(curfew.Policy{Timeout: time.Second})
	client.Transport = curfewhttp.NewStaleTransport(client.Transport, curfewhttp.StaleOptions{MaxStale: 10 * time.Minute})

	for range 2 {
		resp, err := client.Get(server.URL + "/catalog")
		if err != nil {
			fmt.Println(err)
			return
		}
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		_, stale := curfewhttp.Stale(resp)
		fmt.Printf("%s (stale: %v)\n", body, stale)

		server.Close()
	}
	// Output:
	// kettle, toaster (stale: false)
	// kettle, toaster (stale: true)
}
