services:
  shop:
    calls:
      - to: reviews
        optional: true
        fallback: true
        waive:
          - {rule: no-fallback, reason: the browser hides the box} # advice: 0 findings
  reviews: {}
