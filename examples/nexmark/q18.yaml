# Each bidder's last bid for each auction.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - top: 1
    by: -dateTime, -price
    per: bidder, auction
  - drop: rank
