package storetest

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	client "github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"

	"github.com/streamer/streamer/connectors/hdfs"
	"github.com/streamer/streamer/internal/remote"
)

//go:embed Cluster.java
var clusterSource []byte

// A Cluster is Hadoop's own NameNodes, an active and a standby one, and its DataNode.
type Cluster struct {
	*Server
	// Dir holds the clients' configuration and, under Kerberos, krb5.conf and alice.keytab.
	Dir string
	// Do has the cluster carry out one of the commands in Cluster.java.
	Do func(command string)
}

// HDFS starts a cluster without Kerberos. The options are for the JVM.
func HDFS(t T, options ...string) *Cluster { return startCluster(t, "simple", options) }

// KerberizedHDFS starts a cluster and its KDC. Only its URL and Dir are of use.
func KerberizedHDFS(t T) *Cluster { return startCluster(t, "kerberos", nil) }

func startCluster(t T, authentication string, options []string) *Cluster {
	jars, dir := installed(t, "hadoop"), t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "Cluster.java"), clusterSource, 0o666))
	if options == nil {
		options = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"} // for a quick start
	}
	cmd := command(dir, "java", append(options, "-Djava.io.tmpdir="+dir, "-cp", filepath.Join(jars, "*"), "Cluster.java", authentication)...)
	commands, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	answers := bufio.NewScanner(output)
	await := func() {
		var said []string
		for answers.Scan() && answers.Text() != "ok" {
			said = append(said, answers.Text())
		}
		if answers.Text() != "ok" {
			t.Fatal("the cluster has ended:\n" + strings.Join(said, "\n"))
		}
	}
	await()
	c := &Cluster{Dir: dir, Do: func(command string) {
		fmt.Fprintln(commands, command)
		await()
	}}
	c.Server = &Server{
		URL: "hdfs://test/data", Env: []string{"HADOOP_CONF_DIR=" + dir, "HADOOP_USER_NAME=alice"},
		Store: hdfs.NewStore(hdfs.Config{ConfDir: dir, User: "alice"}),
		Stop:  func() { c.Do("stop") }, Start: func() { c.Do("start") }, t: t, deliver: c.deliver,
	}
	return c
}

// FirstNameNode returns the HOST:PORT of the NameNode that is active until a failover.
func (c *Cluster) FirstNameNode() string {
	conf, err := hadoopconf.Load(c.Dir)
	must(c.t, err)
	return conf["dfs.namenode.rpc-address.test.nn0"]
}

// Connect returns another program's client, which must be closed.
func (c *Cluster) Connect(user string) (*client.Client, error) {
	conf, err := hadoopconf.Load(c.Dir)
	if err != nil {
		return nil, err
	}
	return client.NewClient(client.ClientOptions{Addresses: conf.Namenodes(), User: user})
}

// deliver does what `hdfs dfs -put -f` does.
func (c *Cluster) deliver(url string, content []byte) error {
	other, err := c.Connect("alice")
	if err != nil {
		return err
	}
	defer other.Close()
	name := "/" + remote.Split(url).Path
	draft := name + "._COPYING_"
	if err := cmp.Or(other.MkdirAll(path.Dir(name), 0o755), other.RemoveAll(draft)); err != nil {
		return err
	}
	file, err := other.Create(draft)
	if err != nil {
		return err
	}
	if len(content) > 0 {
		_, err = file.Write(content)
	}
	if err := cmp.Or(err, CloseHDFS(file)); err != nil {
		return err
	}
	return other.Rename(draft, name)
}

// CloseHDFS closes a file, and waits until its lease has ended.
func CloseHDFS(file *client.FileWriter) error {
	completing := untilReady
	completing.Temporary, completing.FirstPause = client.IsErrReplicating, time.Millisecond
	return completing.Do(context.Background(), func(context.Context) error { return file.Close() })
}
