# Each bid with its channel's id: a fixed one, or the one in its URL.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - set:
      name: lower(channel)
      channel_id: >
        name == "apple" ? "0" : name == "google" ? "1" : name == "facebook" ? "2" : name == "baidu" ? "3" :
        extract(url, "&channel_id=([^&]*)")
  - where: channel_id != nil
  - select: auction, bidder, price, channel, channel_id
