# A demonstration: workers read orders from a bucket and publish the complete ones
# to NATS and back to the bucket. See docs/deploying.md.
name: streamer

x-s3-access: &s3-access
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:-demo}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:-demo-secret}

services:
  streamer:
    build: .
    command:
      - run
      - s3://shop/inbox/
      - --where=status == "COMPLETE"
      - --select=id, customer, item, total = price * qty
      - --output=nats://nats:4222/orders.complete
      - --output=s3://shop/complete/
      - --cluster=nats://nats:4222
      - --name=orders
      - --http=0.0.0.0:9090
    environment:
      <<: *s3-access
      AWS_ENDPOINT_URL: http://s3:8333
    ports:
      - "127.0.0.1::9090" # each worker gets a free port: docker compose port streamer 9090
    depends_on:
      nats:
        condition: service_started
      seed:
        condition: service_completed_successfully
    restart: unless-stopped
    stop_grace_period: 30s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  nats:
    image: nats:2.15.3-alpine
    command: [nats-server, --config, /etc/nats/demo.conf]
    ports:
      - "127.0.0.1:4222:4222"
    volumes:
      - ./deploy/nats.conf:/etc/nats/demo.conf:ro
      - nats:/data
    restart: unless-stopped

  s3:
    image: chrislusf/seaweedfs:4.18
    command:
      - server
      - -s3
      - -dir=/data
      - -ip=s3
      - -ip.bind=0.0.0.0
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=512
      - -volume.max=100
    environment: *s3-access
    ports:
      - "127.0.0.1:8333:8333"
    volumes:
      - s3:/data
    restart: unless-stopped

  seed:
    image: curlimages/curl:8.14.1
    entrypoint: [sh, /seed.sh, /samples]
    environment:
      <<: *s3-access
      AWS_ENDPOINT_URL: http://s3:8333
    volumes:
      - ./deploy/seed.sh:/seed.sh:ro
      - ./testdata/inbox:/samples:ro
    depends_on: [s3]

volumes:
  nats:
  s3:
