# Calculation: a filter and a projection with some work in them.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - set: price = 0.908 * price
  - where: price > 1000000 and price < 50000000
  - set: h = hour(dateTime)
  - select:
      - auction, bidder, price, dateTime, extra
      - timeOfDay: 'h >= 8 and h <= 18 ? "dayTime" : h <= 6 or h >= 20 ? "nightTime" : "otherTime"'
      - cs: len(extra) - len(replace(extra, "c", ""))
