package azure

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/streamer/streamer/internal/remote"
)

const defaultSuffix = "core.windows.net"

// An account is a storage account, and any secret that is configured for it.
type account struct {
	name string
	// endpoint is its Blob service. Data Lake accounts have one too.
	endpoint *url.URL
	key      []byte
	// signature is a shared access signature, as a query.
	signature string
}

// account returns the configured account. Its name and endpoint are empty if only a
// secret is configured, which is then for any account.
func (c Config) account() (a account, err error) {
	settings := map[string]string{
		"accountname":           cmp.Or(os.Getenv("AZURE_STORAGE_ACCOUNT"), os.Getenv("AZURE_STORAGE_ACCOUNT_NAME")),
		"accountkey":            cmp.Or(os.Getenv("AZURE_STORAGE_KEY"), os.Getenv("AZURE_STORAGE_ACCOUNT_KEY")),
		"sharedaccesssignature": os.Getenv("AZURE_STORAGE_SAS_TOKEN"),
	}
	if text := cmp.Or(c.ConnectionString, os.Getenv("AZURE_STORAGE_CONNECTION_STRING")); text != "" {
		settings, err = parseConnectionString(text)
		if err != nil {
			return a, err
		}
	}
	a.name, a.signature = settings["accountname"], strings.TrimPrefix(settings["sharedaccesssignature"], "?")
	a.key, err = base64.StdEncoding.DecodeString(settings["accountkey"])
	if err != nil {
		return a, errors.New("the key of the Azure account is not in base64: copy it again")
	}
	endpoint := settings["blobendpoint"]
	if endpoint == "" && a.name == "" {
		return a, nil
	}
	usual := cmp.Or(settings["defaultendpointsprotocol"], "https") + "://" + a.name + ".blob." + cmp.Or(settings["endpointsuffix"], defaultSuffix)
	a.endpoint, err = url.Parse(strings.TrimSuffix(cmp.Or(endpoint, usual), "/"))
	if err != nil || a.endpoint.Host == "" || a.endpoint.User != nil {
		return a, errors.New("the Azure account's name or BlobEndpoint is malformed")
	}
	if a.name == "" { // an emulator has it in the path
		label, _, _ := strings.Cut(a.endpoint.Host, ".")
		a.name = cmp.Or(strings.TrimPrefix(a.endpoint.Path, "/"), label)
	}
	return a, nil
}

// parseConnectionString returns the settings by their names in lower case. Its error quotes nothing.
func parseConnectionString(text string) (map[string]string, error) {
	settings := map[string]string{}
	for setting := range strings.SplitSeq(text, ";") {
		name, value, _ := strings.Cut(strings.TrimSpace(setting), "=")
		settings[strings.ToLower(name)] = value
	}
	if settings["usedevelopmentstorage"] == "true" {
		// These are the emulator's published defaults.
		return parseConnectionString("BlobEndpoint=http://127.0.0.1:10000/devstoreaccount1;" +
			"AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==")
	}
	if settings["accountname"] == "" && settings["blobendpoint"] == "" {
		return nil, errors.New("AZURE_STORAGE_CONNECTION_STRING has no AccountName or BlobEndpoint: in a shell, put it in quotes")
	}
	return settings, nil
}

// hostForm matches CONTAINER, CONTAINER@ACCOUNT and CONTAINER@ACCOUNT.dfs.SUFFIX.
var hostForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([$a-z0-9-]+)(?:@([a-z0-9]+)(?:\.(?:dfs|blob)\.([a-z0-9.-]+))?)?$`)
})

func (*service) Validate(at remote.URL) error {
	switch {
	case at.HasSignature():
		return errors.New("an Azure URL cannot hold a signature: put that in AZURE_STORAGE_SAS_TOKEN")
	case !hostForm().MatchString(at.Host):
		return errors.New("an Azure URL is abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH or az://CONTAINER/PATH, with its names in lower case")
	}
	return nil
}

// locate returns the account of a valid URL, and the blob's URL in it. One account's
// secret is never sent to another.
func (s *service) locate(at remote.URL) (account, *url.URL, error) {
	a, err := s.configured()
	parts := hostForm().FindStringSubmatch(at.Host)
	container, name, suffix := parts[1], parts[2], parts[3]
	switch {
	case err != nil:
		return a, nil, err
	case name == "" && a.name == "":
		return a, nil, errors.New("the URL names no account: set AZURE_STORAGE_CONNECTION_STRING or AZURE_STORAGE_ACCOUNT")
	case name != "" && name != a.name:
		if a.name != "" {
			a = account{}
		}
		a.name, a.endpoint = name, &url.URL{Scheme: "https", Host: name + ".blob." + cmp.Or(suffix, defaultSuffix)}
	}
	blob := *a.endpoint
	blob.Path = strings.TrimSuffix(blob.Path+"/"+container+"/"+at.Path, "/")
	return a, &blob, nil
}
