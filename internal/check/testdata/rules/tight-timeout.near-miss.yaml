services:
  shop:
    calls:
      - {to: stock, timeout: 201ms}
      - {to: cart, timeout: 211ms}
      - {to: search, timeout: 500ms}
  stock:
    latency: {median: 50ms, p99: 200ms}
  cart:
    latency: {median: 10ms}
    calls: [{to: stock}]
  search:
    latency: {median: 5ms, slowShare: 1%, slow: 1s}
  images:
    timeout: 91ms
    latency: {median: 20ms, p99: 90ms}
