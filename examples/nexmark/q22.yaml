# The three folders in the URL of each bid.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - set: parts = split(url, "/")
  - select: auction, bidder, price, channel, dir1 = parts[3], dir2 = parts[4], dir3 = parts[5]
