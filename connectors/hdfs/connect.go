package hdfs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"regexp"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	client "github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"
	"github.com/dustin/go-humanize"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/remote"
	"github.com/streamer/streamer/internal/remote/tree"
)

const (
	defaultPort = "8020"
	// maxReferences is how many are expanded in one value. It ends a cycle.
	maxReferences = 20
)

// load reads Hadoop's configuration, and expands the ${name} and ${env.NAME} in its values.
func (c Config) load() (written hadoopconf.HadoopConf, err error) {
	if c.ConfDir != "" {
		written, err = hadoopconf.Load(c.ConfDir)
	} else {
		written, err = hadoopconf.LoadFromEnvironment()
	}
	if err != nil {
		return nil, fmt.Errorf("reading Hadoop's configuration: %w", err)
	}
	reference := regexp.MustCompile(`\$\{[^}]+\}`)
	conf := hadoopconf.HadoopConf{}
	for name, value := range written {
		for range maxReferences {
			match := reference.FindString(value)
			if match == "" {
				break
			}
			other := match[2 : len(match)-1]
			replacement := cmp.Or(strings.TrimSpace(written[other]), match)
			if variable, ok := strings.CutPrefix(other, "env."); ok {
				replacement = os.Getenv(variable)
			}
			value = strings.Replace(value, match, replacement, 1)
		}
		conf[name] = strings.TrimSpace(value)
	}
	return conf, nil
}

func (c Config) defaultHost() string {
	conf, _ := c.load()
	if url := remote.Split(cmp.Or(conf["fs.defaultFS"], conf["fs.default.name"])); url.Scheme == "hdfs" {
		return url.Host
	}
	return ""
}

// connect reads the configuration and the credentials afresh, so a daemon gets renewed tickets.
func (c Config) connect(host string, dial tree.DialFunc) (tree.Conn, error) {
	conf, err := c.load()
	if err != nil {
		return nil, err
	}
	options := client.ClientOptionsFromConf(conf)
	options.NamenodeDialFunc, options.DatanodeDialFunc = dial, dial
	options.Addresses, options.NamenodeReadTimeout = nameNodes(conf, host), tree.Timeout/2
	if err := c.authenticate(&options); err != nil {
		return nil, err
	}
	conn := &conn{salt: xxhash.Sum64String(host), kerberos: options.KerberosClient}
	conn.client, err = client.NewClient(options)
	if err != nil {
		conn.logOut()
		return nil, unreachable(host, err)
	}
	if err := conn.setUp(conf, len(options.Addresses)); err != nil {
		_ = conn.Close()
		return nil, unreachable(host, err)
	}
	return conn, nil
}

func nameNodes(conf hadoopconf.HadoopConf, host string) []string {
	if addresses := conf.NamenodesForNameservice(host); addresses != nil {
		return addresses
	}
	if _, _, err := net.SplitHostPort(host); err != nil {
		host += ":" + defaultPort
	}
	return []string{host}
}

func (c Config) authenticate(options *client.ClientOptions) (err error) {
	if file := os.Getenv("HADOOP_TOKEN_FILE_LOCATION"); file != "" {
		options.KerberosClient = nil
		options.Token, err = client.LoadDelegationTokenFile(file)
		if err != nil {
			return fmt.Errorf("reading HADOOP_TOKEN_FILE_LOCATION: %w", err)
		}
		return nil
	}
	if options.KerberosClient != nil {
		options.KerberosClient, err = logIn(cmp.Or(c.Keytab, os.Getenv("KRB5_CLIENT_KTNAME")))
		return err
	}
	options.User = cmp.Or(c.User, os.Getenv("HADOOP_USER_NAME"))
	if options.User == "" {
		current, err := user.Current()
		if err != nil {
			return errors.New("this user has no name: set HADOOP_USER_NAME")
		}
		options.User = current.Username
	}
	return nil
}

func unreachable(host string, err error) error {
	cause := strings.TrimPrefix(describe(err), "no available namenodes: ")
	switch {
	case strings.Contains(cause, "StandbyException"):
		return fmt.Errorf("%s is a standby NameNode: name the nameservice, and set HADOOP_CONF_DIR", host)
	case strings.Contains(cause, "SIMPLE authentication is not enabled"), strings.Contains(cause, "unexpected sequence number"):
		return fmt.Errorf("%s refused the connection; if it needs Kerberos, set HADOOP_CONF_DIR to the cluster's configuration", host)
	case strings.Contains(cause, "SASL"):
		return fmt.Errorf("%s refused the credentials: %s", host, cause)
	}
	return fmt.Errorf("no NameNode answers at %s (%s): name its RPC port, or a nameservice of HADOOP_CONF_DIR", host, cause)
}

// setUp finds the active NameNode, and what new files are to be like. As in Hadoop's own
// client, the configuration comes before the server's defaults.
func (c *conn) setUp(conf hadoopconf.HadoopConf, nameNodes int) error {
	var ok bool
	c.nameNode, ok = unchecked.Field[nameNode](c.client, "namenode")
	if !ok {
		return errors.New("this version of github.com/colinmarc/hdfs is not supported")
	}
	defaults, err := c.client.ServerDefaults()
	for tried := 1; tried < nameNodes && errors.Is(err, os.ErrDeadlineExceeded); tried++ {
		defaults, err = c.client.ServerDefaults() // the client passes over a frozen NameNode only at its next call
	}
	c.replication, c.blockSize, c.umask = defaults.Replication, defaults.BlockSize, 0o022
	if replication, err := strconv.Atoi(conf["dfs.replication"]); err == nil {
		c.replication = replication
	}
	// Hadoop's 128m is a power of two.
	if size, err := humanize.ParseBytes(regexp.MustCompile(`\D$`).ReplaceAllString(conf["dfs.blocksize"], "${0}i")); err == nil {
		c.blockSize = int64(size)
	}
	if umask, err := strconv.ParseUint(conf["fs.permissions.umask-mode"], 8, 32); err == nil {
		c.umask = fs.FileMode(umask)
	}
	return err
}
