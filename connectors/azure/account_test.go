package azure

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/streamer/streamer/internal/remote"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// These tests build requests, and send none.

func TestURLsFindTheirAccountAndOnlyItsSecret(t *testing.T) {
	const connection = "AZURE_STORAGE_CONNECTION_STRING=AccountName=one;AccountKey=a2V5;EndpointSuffix=core.example"
	for _, test := range []struct{ env, url, want string }{
		{connection, "az://c/a b", "https://one.blob.core.example/c/a%20b key"},
		{connection, "abfss://c@one.dfs.core.example/a", "https://one.blob.core.example/c/a key"},
		{connection, "wasbs://c@two.blob.core.example/a", "https://two.blob.core.example/c/a"},
		{"AZURE_STORAGE_ACCOUNT=one AZURE_STORAGE_SAS_TOKEN=?sig=x", "az://c", "https://one.blob.core.windows.net/c sig=x"},
		{"AZURE_STORAGE_KEY=a2V5", "abfss://c@two/a", "https://two.blob.core.windows.net/c/a key"},
		{"AZURE_STORAGE_KEY=a2V5", "az://c/a", "the URL names no account: set AZURE_STORAGE_CONNECTION_STRING or AZURE_STORAGE_ACCOUNT"},
		{"AZURE_STORAGE_CONNECTION_STRING=DefaultEndpointsProtocol=https", "az://c", "AZURE_STORAGE_CONNECTION_STRING has no AccountName or BlobEndpoint: in a shell, put it in quotes"},
	} {
		for name := range strings.FieldsSeq("CONNECTION_STRING ACCOUNT ACCOUNT_NAME KEY ACCOUNT_KEY SAS_TOKEN") {
			t.Setenv("AZURE_STORAGE_"+name, "")
		}
		for variable := range strings.FieldsSeq(test.env) {
			name, value, _ := strings.Cut(variable, "=")
			t.Setenv(name, value)
		}
		account, blob, err := (&service{configured: Config{}.account}).locate(remote.Split(test.url))
		got := fmt.Sprint(err)
		if err == nil {
			got = strings.TrimSpace(blob.String() + " " + string(account.key) + account.signature)
		}
		expect.Equal(t, got, test.want)
	}
}

type countingCredential struct{ calls int }

func (c *countingCredential) GetToken(_ context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	c.calls++
	return azcore.AccessToken{Token: options.Scopes[0], ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func TestTokenIsKeptAndSentOnlyOverHTTPS(t *testing.T) {
	credential := new(countingCredential)
	s := &service{tokens: Config{Credential: credential}.tokens()}
	for range 2 {
		request := &http.Request{URL: &url.URL{Scheme: "https"}, Header: http.Header{}}
		expect.NoError(t, s.authorize(account{}, request))
		expect.Equal(t, request.Header.Get("Authorization"), "Bearer https://storage.azure.com/.default")
	}
	expect.Equal(t, credential.calls, 1)
	expect.Error(t, s.authorize(account{}, &http.Request{URL: &url.URL{Scheme: "http"}, Header: http.Header{}}), "HTTPS")
}
