# Currency conversion: each price in euros.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - select: auction, bidder, price = 0.908 * price, dateTime, extra
