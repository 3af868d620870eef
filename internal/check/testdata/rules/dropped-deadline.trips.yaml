services:
  shop:
    calls: [{to: legacy, timeout: 1s}]
  legacy:
    plain: true # warning: legacy gets 1s left
    calls: [{to: db, timeout: 900ms}]
  db: # has nobody to pass it to
    plain: true
