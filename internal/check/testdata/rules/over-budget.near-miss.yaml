services:
  shop:
    timeout: 2s
    calls:
      - {to: stock, timeout: 800ms}
      - {to: prices, timeout: 700ms, parallel: true}
      - {to: payments, timeout: 1200ms}
  list:
    deadline: 1s
    calls:
      - {to: item, times: 50}
  stock: {}
  prices: {}
  payments: {}
  item: {latency: {median: 20ms}}
