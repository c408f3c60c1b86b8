# Pass through: the cost of reading and writing.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - select: auction, bidder, price, dateTime, extra
