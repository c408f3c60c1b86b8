#!/bin/sh
# Makes the bucket "shop" at AWS_ENDPOINT_URL, and copies a directory's files to
# its inbox/. It waits for the server, and can be run again.
set -eu

s3() {
	curl --silent --show-error --fail --output /dev/null --aws-sigv4 aws:amz:us-east-1:s3 \
		--user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$@"
}

bucket="$AWS_ENDPOINT_URL/shop"
tries=0
until s3 --head "$bucket" 2>/dev/null || s3 --request PUT "$bucket"; do
	[ $((tries += 1)) -lt 120 ] || exit 1
	sleep 1
done
for file in "$1"/*; do
	s3 --retry 30 --retry-delay 1 --globoff --upload-file "$file" "$bucket/inbox/"
	echo "uploaded $file"
done
