package curfewotel_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/curfewotel"
)

func Example() {
	mux := http.NewServeMux()

	telemetry := curfewotel.New(curfewotel.Options{})
	client := curfewhttp.NewClient(telemetry.Policy(curfew.Policy{}))
	handler := curfewhttp.Handler(mux, telemetry.Admission("shop", curfew.Admission{}))
	page := curfew.NewDegradation("page", telemetry.Degradation(curfew.DegradationOptions{}))

	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	server := httptest.NewServer(handler)
	defer server.Close()

	recorder := tracetest.NewSpanRecorder()
	ctx, span := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("example").Start(context.Background(), "page")
	_, _ = curfew.Fallback(ctx, page, func(ctx context.Context) (string, error) {
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL, nil)
		resp, err := client.Do(req)
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		return "", &curfewhttp.StatusError{Code: resp.StatusCode}
	}, func(context.Context, error) (string, error) { return "default", nil })
	span.End()

	for _, event := range recorder.Ended()[0].Events() {
		fmt.Println(event.Name)
	}
	// Output:
	// curfew.attempt
	// curfew.call.failed
	// curfew.degraded
}
