services:
  shop:
    calls:
      - to: reviews
        optional: true
        fallback: true
  reviews: {}
