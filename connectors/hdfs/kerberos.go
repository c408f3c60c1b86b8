package hdfs

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	kerberos "github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"
)

// logIn returns a Kerberos client for the first principal of a keytab or, if there is
// none, for the tickets of kinit.
func logIn(keytabFile string) (*kerberos.Client, error) {
	settings, err := config.Load(cmp.Or(os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf"))
	if _, harmless := errors.AsType[config.UnsupportedDirective](err); err != nil && !harmless {
		return nil, fmt.Errorf("HDFS needs Kerberos, whose krb5.conf cannot be read: %w; name it in KRB5_CONFIG", err)
	}
	if keytabFile == "" {
		return useTickets(settings)
	}
	keys, err := keytab.Load(strings.TrimPrefix(keytabFile, "FILE:"))
	if err != nil || len(keys.Entries) == 0 { // the error may quote the keys
		return nil, fmt.Errorf("%s cannot be read, or is no keytab", keytabFile)
	}
	principal := keys.Entries[0].Principal
	name := strings.Join(principal.Components, "/")
	client := kerberos.NewWithKeytab(name, principal.Realm, keys, settings, kerberos.DisablePAFXFAST(true))
	if err := client.Login(); err != nil {
		return nil, fmt.Errorf("logging in to Kerberos as %s@%s: %w", name, principal.Realm, err)
	}
	return client, nil
}

func useTickets(settings *config.Config) (*kerberos.Client, error) {
	const advice = "run kinit with KRB5CCNAME set to a file, or name a keytab in KRB5_CLIENT_KTNAME"
	file := strings.TrimPrefix(cmp.Or(os.Getenv("KRB5CCNAME"), fmt.Sprint("/tmp/krb5cc_", os.Getuid())), "FILE:")
	if info, err := os.Stat(file); err != nil || info.Size() == 0 { // the client would panic at an empty one
		return nil, fmt.Errorf("HDFS needs Kerberos, and %s holds no tickets: %s", file, advice)
	}
	cache, err := credentials.LoadCCache(file)
	if err != nil {
		return nil, fmt.Errorf("reading the tickets in %s: %w: %s", file, err, advice)
	}
	client, err := kerberos.NewFromCCache(cache, settings, kerberos.DisablePAFXFAST(true))
	if err != nil {
		return nil, fmt.Errorf("using the tickets in %s: %w: %s", file, err, advice)
	}
	return client, nil
}
