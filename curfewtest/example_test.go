package curfewtest_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"syscall"

	"github.com/curfew-go/curfew/curfewtest"
)

func ExampleNetwork() {
	network := curfewtest.NewNetwork()
	defer network.Close()
	network.Serve("stock", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "7 left")
	}))
	client := &http.Client{Transport: network.Transport()}

	resp, err := client.Get("http://stock/")
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	fmt.Println(string(body), err)

	_, err = client.Get("http://nobody/") //nolint:bodyclose // there is no response
	fmt.Println("refused:", errors.Is(err, syscall.ECONNREFUSED))
	// Output:
	// 7 left <nil>
	// refused: true
}

func ExampleInject() {
	network := curfewtest.NewNetwork()
	defer network.Close()
	stock := curfewtest.Inject(nil, curfewtest.Fail(http.StatusServiceUnavailable))
	network.Serve("stock", stock)

	client := &http.Client{Transport: network.Transport()}
	get := func() {
		resp, err := client.Get("http://stock/")
		if err != nil {
			log.Print(err)
			return
		}
		defer func() { _ = resp.Body.Close() }()
		fmt.Println(resp.Status)
	}

	get()
	stock.Set() // the outage ends
	get()
	// Output:
	// 503 Service Unavailable
	// 200 OK
}
