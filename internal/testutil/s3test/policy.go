package s3test

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// Restrict puts temporary credentials from MinIO into the test's environment. They allow
// only the given actions, by the URL of the folder that they are for. The actions that list
// are allowed on the folder's whole bucket, since they apply to buckets.
func (s *Server) Restrict(actions map[string][]string) {
	s.t.Helper()
	type statement struct{ Effect, Action, Resource string }
	policy := struct {
		Version   string
		Statement []statement
	}{Version: "2012-10-17"}
	for folder, allowed := range actions {
		bucket, prefix := Split(folder)
		for _, action := range allowed {
			resource := "arn:aws:s3:::" + *bucket
			if !strings.HasPrefix(action, "s3:ListBucket") {
				resource += "/" + *prefix + "*"
			}
			policy.Statement = append(policy.Statement, statement{"Allow", action, resource})
		}
	}
	text, err := json.Marshal(policy)
	s.must(err)
	api := sts.New(sts.Options{BaseEndpoint: &s.Endpoint, Region: Region, Credentials: s.API.Options().Credentials})
	role, err := api.AssumeRole(context.Background(), &sts.AssumeRoleInput{
		Policy: new(string(text)), RoleArn: new("arn:minio:iam:::role/test"), RoleSessionName: new("test"),
	})
	s.must(err)
	s.t.Setenv("AWS_ACCESS_KEY_ID", *role.Credentials.AccessKeyId)
	s.t.Setenv("AWS_SECRET_ACCESS_KEY", *role.Credentials.SecretAccessKey)
	s.t.Setenv("AWS_SESSION_TOKEN", *role.Credentials.SessionToken)
}
