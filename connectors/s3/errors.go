package s3

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/remote"
)

// A wrongRegion is a refusal from a server that says where the bucket is.
type wrongRegion struct {
	error
	region string
}

func (w wrongRegion) Unwrap() error { return w.error }

// classify turns an error of the SDK into a remote.Failure, and returns any other as it is.
// It leaves out the server's own words about credentials, which may quote them.
func (s *session) classify(ctx context.Context, err error) error {
	if err == nil {
		s.succeeded.Store(true)
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	operation, ok := errors.AsType[*smithy.OperationError](err)
	if !ok {
		return err
	}
	if local, ok := errors.AsType[*remote.Failure](err); ok {
		return local
	}
	refusal, refused := errors.AsType[smithy.APIError](err)
	response, answered := errors.AsType[*smithyhttp.ResponseError](err)
	_, unsigned := errors.AsType[*v4.SigningError](err)
	_, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	switch {
	case unsigned || strings.Contains(err.Error(), "get identity: "): // the SDK has no type for this
		return s.renewalFailed(operation.Err)
	case unsent:
		return s.classifyNetworkError(err)
	case answered && refused:
		return s.classifyRefusal(operation.OperationName, refusal, response.Response.Response)
	case answered && (response.HTTPStatusCode() < 300 || remote.IsBusy(response.HTTPStatusCode()) || errors.Is(err, io.ErrUnexpectedEOF)):
		return remote.Fail(filestore.ErrUnavailable, "the answer to %s was broken: %v", operation.OperationName, response.Err)
	}
	return remote.Fail(nil, "%s: %v", operation.OperationName, operation.Err)
}

// outageOnceWorking is the kind for a fault that means a mistake in the options if no
// request has succeeded yet, and an outage otherwise.
func (s *session) outageOnceWorking() error {
	if s.succeeded.Load() {
		return filestore.ErrUnavailable
	}
	return nil
}

func (s *session) renewalFailed(cause error) error {
	return remote.Fail(s.outageOnceWorking(), "renewing the AWS credentials: %v", cause)
}

func (s *session) classifyNetworkError(err error) error {
	server := "the server"
	if request, ok := errors.AsType[*url.Error](err); ok {
		if parsed, parseErr := url.Parse(request.URL); parseErr == nil {
			server = parsed.Host
		}
		err = request.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return remote.Fail(s.outageOnceWorking(), "%s: %v; name its authority in AWS_CA_BUNDLE", server, err)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return remote.Fail(nil, option.Text("%s speaks plain HTTP: start --s3-endpoint with http://"), server)
	}
	// A directory bucket's host exists only in its own region, so nothing can redirect to it.
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound && strings.Contains(server, ".s3express") {
		return remote.Fail(s.outageOnceWorking(), option.Text("there is no host %s: set --s3-region to the region of this directory bucket"), server)
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok {
		err = dial.Err
	}
	return remote.Fail(filestore.ErrUnavailable, "no answer from %s: %v", server, err)
}

// busyCodes are the errors of S3, KMS and SQS that are temporary whatever their status.
var busyCodes = []string{
	"RequestTimeout", "IncompleteBody", "SlowDown", "RequestThrottled", "ThrottlingException", "KmsThrottled",
	"KMS.ThrottlingException", "KMS.KMSInternalException", "KMS.DependencyTimeoutException", "KMS.KeyUnavailableException",
}

func (s *session) classifyRefusal(operation string, refusal smithy.APIError, response *http.Response) error {
	status, region := response.StatusCode, response.Header.Get("X-Amz-Bucket-Region")
	err := s.describeRefusal(operation, refusal, status, region)
	if region != "" && (status == http.StatusMovedPermanently || status == http.StatusBadRequest) {
		return wrongRegion{err, region}
	}
	return err
}

func (s *session) describeRefusal(operation string, refusal smithy.APIError, status int, region string) error {
	code := refusal.ErrorCode()
	is := func(codes ...string) bool { return slices.Contains(codes, code) }
	switch {
	case is("NoSuchBucket"):
		return remote.Fail(nil, "%s", option.Text("the bucket does not exist: check its name and --s3-endpoint, or create it"))
	case is("NoSuchUpload", "InvalidPart"), status == http.StatusConflict && operation == "CompleteMultipartUpload":
		return remote.Fail(filestore.ErrUploadLost, "%v (%s)", filestore.ErrUploadLost, code)
	case is("InvalidObjectState"):
		return remote.Fail(filestore.ErrInaccessible, "it is archived: restore it with `aws s3api restore-object`")
	case is("PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException", "InvalidRegion"),
		status == http.StatusMovedPermanently:
		return remote.Fail(fs.ErrPermission, option.Text("the bucket is in another region: set --s3-region or AWS_REGION to %s"), cmp.Or(region, "that region"))
	case is("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "InvalidTokenId", "InvalidClientTokenId", "ExpiredToken", "TokenRefreshRequired"):
		kind := cmp.Or(s.outageOnceWorking(), fs.ErrPermission)
		renewable := s.credentials.refused()
		if renewable && is("ExpiredToken", "TokenRefreshRequired") {
			kind = filestore.ErrUnavailable
		}
		return remote.Fail(kind, option.Text("the credentials were refused (%s): check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or --s3-profile"), code)
	case is("RequestTimeTooSkewed"):
		return remote.Fail(filestore.ErrUnavailable, "this machine's clock differs from the server's: set it")
	case remote.IsBusy(status), status == http.StatusOK, status == http.StatusConflict, is(busyCodes...):
		return remote.Fail(filestore.ErrUnavailable, "%s was answered with %d %s", operation, status, code)
	case strings.HasPrefix(strings.ToUpper(code), "KMS"):
		return remote.Fail(fs.ErrPermission, "%s cannot use the KMS key (%s): check that it exists, is enabled, and grants kms:Decrypt and kms:GenerateDataKey", operation, code)
	case status == http.StatusForbidden && s.credentials == nil:
		return remote.Fail(fs.ErrPermission, option.Text("%s is denied without credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or --s3-profile"), operation)
	case status == http.StatusForbidden, is("BadRequest"): // the answer to a HEAD has no code of its own
		return remote.Fail(fs.ErrPermission, "%s is denied (%s): check the credentials and their permissions%s", operation, code, s.payerAdvice())
	case status == http.StatusNotFound:
		return remote.Fail(fs.ErrNotExist, "there is no such object")
	case status == http.StatusPreconditionFailed, status == http.StatusRequestedRangeNotSatisfiable:
		return remote.Fail(filestore.ErrChanged, "%v", filestore.ErrChanged)
	}
	return remote.Fail(nil, "%s was refused (%s): %q", operation, code, refusal.ErrorMessage())
}

// payerAdvice is needed because a requester-pays bucket denies access without saying why.
func (s *session) payerAdvice() string {
	if s.config.RequesterPays || s.customEndpoint {
		return ""
	}
	return option.Text("; a requester-pays bucket also needs --s3-requester-pays")
}

// about adds to an error the location at which it happened.
func about(at location, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", at, err)
}
