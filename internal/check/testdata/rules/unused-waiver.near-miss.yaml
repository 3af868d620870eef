services:
  shop:
    calls:
      - to: reviews
        optional: true
        waive:
          - {rule: no-fallback, reason: the browser hides the box}
  reviews: {}
