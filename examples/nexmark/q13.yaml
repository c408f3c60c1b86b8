# Side input: each bid with a row of a small table.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - lookup: ${NEXMARK:-data}/side.csv
    on: key = auction % 10000
  - select: auction, bidder, price, dateTime, value
