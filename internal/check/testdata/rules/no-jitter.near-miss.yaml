services:
  shop:
    calls:
      - {to: stock, retry: {noPause: true, off: true}}
  legacy:
    plain: true
    calls:
      - {to: stock, timeout: 1s, retry: {attempts: 3, pause: 100ms, budget: {}}}
      - {to: stock, timeout: 1s}
  stock: {}
