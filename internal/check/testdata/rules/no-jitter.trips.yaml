services:
  shop:
    calls:
      - {to: stock, retry: {noPause: true}} # warning: every pause is 0s
  legacy:
    plain: true
    calls:
      - to: stock
        timeout: 1s
        retry: {attempts: 3, pause: 100ms, budget: {}}
        noJitter: true # warning: every pause is 100ms
      - {to: stock, timeout: 1s, retry: {attempts: 3, budget: {}}} # warning: every pause is 0s
  stock: {}
