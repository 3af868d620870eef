services:
  shop:
    timeout: 2s
    calls:
      - {to: stock, timeout: 800ms}
      - {to: prices, timeout: 700ms, parallel: true}
      - {to: payments, timeout: 1201ms} # warning: 800ms (stock) + 1.201s (payments) = 2.001s > 2s left
  list:
    deadline: 1s
    calls:
      - {to: item, times: 51} # warning: 51 × 20ms (item) = 1.02s > 1s left
  stock: {}
  prices: {}
  payments: {}
  item: {latency: {median: 20ms}}
