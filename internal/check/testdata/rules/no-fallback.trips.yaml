services:
  shop:
    calls:
      - to: reviews
        optional: true # warning: 100% of reviews's failures
  reviews: {}
