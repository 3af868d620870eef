services:
  users:
    calls:
      - to: orders # warning: orders's workers
  orders:
    calls: [{to: users}]
  shop:
    calls: [{to: orders}]
  tree:
    calls:
      - to: tree # warning: tree's workers
