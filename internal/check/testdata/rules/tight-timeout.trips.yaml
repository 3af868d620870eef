services:
  shop:
    calls:
      - {to: stock, timeout: 200ms} # warning: 200ms ≤ stock's p99 of 200ms; about 1% take longer
      - {to: stock, timeout: 50ms} # error: 50ms ≤ stock's median of 50ms
      - {to: stock, timeout: 100ms, fallback: true} # advice: p99 of 200ms
      - {to: cart, timeout: 205ms} # warning: cart's p99 of 210ms
      - {to: search, timeout: 500ms} # warning: search's p99 of 1s; about 2% take longer
  stock:
    latency: {median: 50ms, p99: 200ms}
  cart:
    latency: {median: 10ms}
    calls: [{to: stock}]
  search:
    latency: {median: 5ms, slowShare: 2%, slow: 1s}
  images:
    timeout: 80ms # warning: images's p99 of 90ms
    latency: {median: 20ms, p99: 90ms}
