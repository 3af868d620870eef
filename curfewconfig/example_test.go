package curfewconfig_test

import (
	"fmt"
	"log"
	"net/http"

	"github.com/curfew-go/curfew/curfewconfig"
	"github.com/curfew-go/curfew/curfewhttp"
)

func ExampleLoadService() {
	mux := http.NewServeMux()

	shop, err := curfewconfig.LoadService("../examples/curfew.yaml", "shop")
	if err != nil {
		log.Fatal(err)
	}
	stock, err := shop.Policy("stock")
	if err != nil {
		log.Fatal(err)
	}
	handler := curfewhttp.Handler(mux, shop.Admission)
	client := curfewhttp.NewClient(stock)

	_, _ = handler, client
	fmt.Println(shop.Timeout, stock.Timeout, stock.Retry.Attempts)
	// Output: 2s 500ms 3
}

func ExampleParse() {
	_, err := curfewconfig.Parse("curfew.yaml", []byte(`services:
  shop:
    timout: 2s
    minTime: 50
`))
	fmt.Println(err)
	// Output:
	// curfew.yaml:3:5: unknown key "timout"; did you mean "timeout"?
	// curfew.yaml:4:14: minTime: 50 has no unit; write 50ms or 50s
}
