# The ten highest bids of each auction.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - top: 10
    by: -price, dateTime, bidder, extra
    per: auction
