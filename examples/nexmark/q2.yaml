# Selection: the bids for some auctions.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - where: auction % 123 == 0
  - select: auction, price
