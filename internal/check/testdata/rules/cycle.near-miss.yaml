services: # two paths that meet are no circle
  shop:
    calls: [{to: orders}, {to: users}]
  orders:
    calls: [{to: users}]
  users: {}
