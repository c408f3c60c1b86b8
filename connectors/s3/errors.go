package s3

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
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
)

var (
	errDenied     = errors.New("access denied")
	errUploadLost = errors.New("the server dropped the upload")
	errArchived   = errors.New("it is archived")
)

// A failure is one line about a request that failed. It leaves out the server's
// own words about credentials, which may quote them.
type failure struct {
	text string
	// kind is what it matches with errors.Is. It is nil for most permanent errors.
	kind error
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.kind }

// Archived reports whether the object could be read once it has been restored.
func (f *failure) Archived() bool { return errors.Is(f.kind, errArchived) }

func fail(kind error, format string, args ...any) error {
	return &failure{fmt.Sprintf(format, args...), kind}
}

// explain turns an error of the SDK into a failure. Other errors pass.
func (s *session) explain(err error) error {
	if err == nil {
		s.answered.Store(true)
		return nil
	}
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	operation, ok := errors.AsType[*smithy.OperationError](err)
	if !ok {
		return err
	}
	refusal, refused := errors.AsType[smithy.APIError](err)
	response, answered := errors.AsType[*smithyhttp.ResponseError](err)
	_, unsigned := errors.AsType[*v4.SigningError](err)
	_, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	switch {
	case unsigned || strings.Contains(err.Error(), "get identity: "): // the SDK has no type for this
		return fail(s.passing(), "renewing the AWS credentials: %v", operation.Err)
	case unsent:
		return s.explainSilence(err)
	case answered && refused:
		return s.explainRefusal(operation.OperationName, refusal, response.Response.Response)
	case answered && (response.HTTPStatusCode() < 300 || isBusy(response.HTTPStatusCode())):
		return fail(filestore.ErrUnavailable, "the answer to %s was broken: %v", operation.OperationName, response.Err)
	}
	return fail(nil, "%s: %v", operation.OperationName, operation.Err)
}

// passing is the kind of a fault that is a mistake at first, and an outage if things once worked.
func (s *session) passing() error {
	if s.answered.Load() {
		return filestore.ErrUnavailable
	}
	return nil
}

func (s *session) explainSilence(err error) error {
	server := "the server"
	if request, ok := errors.AsType[*url.Error](err); ok {
		if parsed, parseErr := url.Parse(request.URL); parseErr == nil {
			server = parsed.Host
		}
		err = request.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fail(s.passing(), "%s: %v; name its authority in AWS_CA_BUNDLE", server, err)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return fail(nil, "%s speaks plain HTTP: start --s3-endpoint with http://", server)
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok {
		err = dial.Err
	}
	return fail(filestore.ErrUnavailable, "no answer from %s: %v", server, err)
}

func isBusy(status int) bool {
	return status >= 500 && status != http.StatusNotImplemented || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

func (s *session) explainRefusal(operation string, refusal smithy.APIError, response *http.Response) error {
	code, status, region := refusal.ErrorCode(), response.StatusCode, response.Header.Get("X-Amz-Bucket-Region")
	is := func(codes ...string) bool { return slices.Contains(codes, code) }
	switch {
	case is("NoSuchBucket"):
		return fail(nil, "the bucket does not exist: check its name and --s3-endpoint, or create it")
	case is("NoSuchUpload", "InvalidPart"), status == http.StatusConflict && operation == "CompleteMultipartUpload":
		return fail(errUploadLost, "%v (%s)", errUploadLost, code)
	case is("InvalidObjectState"):
		return fail(errArchived, "%v: restore it with `aws s3api restore-object`", errArchived)
	case is("PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException", "InvalidRegion"),
		status == http.StatusMovedPermanently:
		return fail(errDenied, "the bucket is not in region %s: set --s3-region or AWS_REGION to %s", s.aws.Region, cmp.Or(region, "its region"))
	case is("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken", "InvalidClientTokenId"):
		return fail(cmp.Or(s.passing(), errDenied), "the credentials were refused (%s): check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or --s3-profile", code)
	case is("RequestTimeTooSkewed"):
		return fail(filestore.ErrUnavailable, "this machine's clock differs from the server's: set it")
	case isBusy(status), status == http.StatusOK, status == http.StatusConflict, is("RequestTimeout", "IncompleteBody", "SlowDown"):
		return fail(filestore.ErrUnavailable, "%s was answered with %d %s", operation, status, code)
	case status == http.StatusForbidden && s.anonymous:
		return fail(errDenied, "%s is denied without credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or --s3-profile", operation)
	case status == http.StatusForbidden, is("BadRequest"): // the answer to a HEAD has no code of its own
		return fail(errDenied, "%s is denied (%s): check the credentials and their permissions", operation, code)
	case status == http.StatusNotFound:
		return fail(fs.ErrNotExist, "there is no such object")
	case status == http.StatusPreconditionFailed, status == http.StatusRequestedRangeNotSatisfiable:
		return filestore.ErrChanged
	}
	return fail(nil, "%s was refused (%s): %q", operation, code, refusal.ErrorMessage())
}

// about says where an error happened.
func about(at location, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", at, err)
}
