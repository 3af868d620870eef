services:
  shop:
    calls: [{to: legacy, timeout: 1s}]
  legacy:
    plain: true
    passesDeadline: true
    calls: [{to: db, timeout: 900ms}]
  db: # has nobody to pass it to
    plain: true
