package hdfs_test

import (
	"context"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/colinmarc/hdfs/v2/hadoopconf"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/filestore"
	files "github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/connectors/hdfs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/remote/tree"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/storetest"
)

// The tests share a cluster, which takes seconds to start.
func TestCluster(t *testing.T) {
	cluster := storetest.HDFS(t)
	t.Run("contract", cluster.Conforms)
	for name, test := range map[string]func(*testing.T, *storetest.Cluster){
		"lease": testLease, "failover": testFailover, "permissions": testPermissions, "erasure coding": testErasureCoding,
		"configuration": testConfiguration, "addresses": testAddresses, "frozen NameNode": testFrozenNameNode,
	} {
		t.Run(name, func(t *testing.T) { test(t, cluster) })
	}
}

func testLease(t *testing.T, c *storetest.Cluster) {
	other, err := c.Connect("alice")
	expect.NoError(t, err)
	defer other.Close()
	expect.NoError(t, other.MkdirAll("/data/lease", 0o755))
	file, err := other.Create("/data/lease/a.txt")
	expect.NoError(t, err)
	add := func(text string) {
		_, err := io.WriteString(file, text)
		expect.NoError(t, err)
		expect.NoError(t, file.Hsync())
	}
	add("one\ntw")
	const soon = 10 * time.Millisecond
	lines := storetest.Watch(t, files.Input{
		Paths: []string{c.URL + "/lease"}, Stores: []filestore.Store{c.Store},
		Poll: soon, Settle: soon, Stall: soon, After: files.After{Delete: true, Delay: -1},
	})
	expect.Equal(t, <-lines, "one")
	time.Sleep(50 * soon) // no quiet ends a file whose lease is held
	add("o\nthree")
	expect.Equal(t, <-lines, "two")
	expect.NoError(t, storetest.CloseHDFS(file))
	expect.Equal(t, <-lines, "three")
	for len(c.Files(c.URL+"/lease")) > 0 {
		time.Sleep(soon)
	}
}

func testFailover(t *testing.T, c *storetest.Cluster) {
	c.Put(c.URL+"/failover/a.txt", "before\n")
	lines := storetest.Watch(t, files.Input{Paths: []string{c.URL + "/failover"}, Stores: []filestore.Store{c.Store}, Poll: 10 * time.Millisecond})
	expect.Equal(t, <-lines, "before")
	c.Do("failover")
	c.Put(c.URL+"/failover/b.txt", "after\n")
	expect.Equal(t, <-lines, "after")
}

func testFrozenNameNode(t *testing.T, c *storetest.Cluster) {
	frozen, err := net.Listen("tcp", "127.0.0.1:0") // its address sorts before the others
	expect.NoError(t, err)
	defer frozen.Close()
	dir := t.TempDir()
	expect.NoError(t, os.Symlink(filepath.Join(c.Dir, "core-site.xml"), filepath.Join(dir, "core-site.xml")))
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "hdfs-site.xml"), []byte(`<configuration>
		<property><name>dfs.ha.namenodes.test</name><value>frozen,nn0,nn1</value></property>
		<property><name>dfs.namenode.rpc-address.test.frozen</name><value>`+frozen.Addr().String()+`</value></property>
	</configuration>`), 0o666))
	defer func(usual time.Duration) { tree.Timeout = usual }(tree.Timeout)
	tree.Timeout = 6 * time.Second
	_, err = hdfs.NewStore(hdfs.Config{ConfDir: dir, User: "alice"}).Stat(t.Context(), "hdfs://test")
	expect.NoError(t, err)
}

func testPermissions(t *testing.T, c *storetest.Cluster) {
	c.Put(c.URL+"/private/a.txt", "secret\n")
	owner, err := c.Connect("alice")
	expect.NoError(t, err)
	defer owner.Close()
	expect.NoError(t, owner.Chmod("/data/private/a.txt", 0o600))
	bob := hdfs.NewStore(hdfs.Config{ConfDir: c.Dir, User: "bob"})
	_, err = storetest.Read(t, bob, c.URL+"/private")
	expect.Error(t, err, "a.txt", "Permission denied", "user bob")
	expect.Error(t, storetest.Write(t, bob, c.URL+"/private/out/", "x"), "permission denied", "user bob")
	expect.Error(t, storetest.Write(t, c.Store, c.URL+"/private/a.txt/b/out/", "x"), "a.txt is not a directory")
}

func testErasureCoding(t *testing.T, c *storetest.Cluster) {
	c.Do("erasure-code /striped")
	info, err := c.Store.Stat(t.Context(), "hdfs://test/striped/empty.txt")
	expect.NoError(t, err)
	content, err := c.Store.Open(t.Context(), info)
	expect.NoError(t, err)
	_, err = content.ReadAt(make([]byte, 1), 0)
	expect.Error(t, err, "erasure-coded")
	_, err = c.Store.WriteTraits().FileSystem.Create(t.Context(), "hdfs://test/striped/new")
	expect.Error(t, err, "erasure-coded")
}

func testConfiguration(t *testing.T, c *storetest.Cluster) {
	dir := t.TempDir()
	expect.NoError(t, os.Symlink(filepath.Join(c.Dir, "core-site.xml"), filepath.Join(dir, "core-site.xml")))
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "hdfs-site.xml"), []byte(`<configuration>
		<property><name>size</name><value>1m</value></property>
		<property><name>dfs.blocksize</name><value> ${size} </value></property>
		<property><name>fs.permissions.umask-mode</name><value>027</value></property>
	</configuration>`), 0o666))
	t.Setenv("HADOOP_CONF_DIR", dir)
	t.Setenv("HADOOP_USER_NAME", "carol")
	store, line := hdfs.NewStore(hdfs.Config{}), strings.Repeat("x", 1<<19-1)
	for name, want := range map[string][]string{"whole.txt": {line, line, line, line}, "more.txt": {line, line, line, "end"}} {
		expect.NoError(t, storetest.Write(t, store, "hdfs:///carol/"+name, want...))
		got, err := storetest.Read(t, store, "hdfs://test/carol/"+name)
		expect.NoError(t, err)
		expect.Equal(t, got, want)
	}
	other, err := c.Connect("carol")
	expect.NoError(t, err)
	defer other.Close()
	file, err := other.Stat("/carol/more.txt")
	expect.NoError(t, err)
	expect.Equal(t, file.Mode(), fs.FileMode(0o640))
	expect.Equal(t, file.(interface{ BlockSize() int64 }).BlockSize(), 1<<20)
	expect.Equal(t, file.(interface{ Owner() string }).Owner(), "carol")
}

// testAddresses names each NameNode outright, with no configuration.
func testAddresses(t *testing.T, c *storetest.Cluster) {
	c.Put(c.URL+"/direct.txt", "line\n")
	conf, err := hadoopconf.Load(c.Dir)
	expect.NoError(t, err)
	store, standbys := hdfs.NewStore(hdfs.Config{ConfDir: t.TempDir(), User: "alice"}), 0
	for _, address := range conf.Namenodes() {
		if lines, err := storetest.Read(t, store, "hdfs://"+address+"/data/direct.txt"); err != nil {
			expect.Error(t, err, "standby")
			standbys++
		} else {
			expect.Equal(t, lines, []string{"line"})
		}
	}
	expect.Equal(t, standbys, 1)
	_, err = storetest.Read(t, store, "hdfs:///data")
	expect.Error(t, err, "fs.defaultFS")
}

func TestReferencesInTheConfigurationMayBeNested(t *testing.T) {
	dir := t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "core-site.xml"), []byte(`<configuration>
		<property><name>fs.defaultFS</name><value>hdfs://${address}</value></property>
		<property><name>address</name><value>${host}:9000</value></property>
		<property><name>host</name><value>${env.NAME_NODE}</value></property>
		<property><name>cycle</name><value>${cycle}${cycle}</value></property>
	</configuration>`), 0o666))
	t.Setenv("NAME_NODE", "namenode")
	for range 20 { // the result must not depend on the order of a map
		url, _ := hdfs.NewStore(hdfs.Config{ConfDir: dir}).Resolve("hdfs:///in")
		expect.Equal(t, url, "hdfs://namenode:9000/in")
	}
}

func TestKerberos(t *testing.T) {
	c := storetest.KerberizedHDFS(t)
	t.Setenv("KRB5_CONFIG", filepath.Join(c.Dir, "krb5.conf"))
	t.Setenv("KRB5CCNAME", filepath.Join(c.Dir, "tickets"))
	t.Setenv("KRB5_CLIENT_KTNAME", "")
	_, err := storetest.Read(t, hdfs.NewStore(hdfs.Config{ConfDir: c.Dir}), c.URL)
	expect.Error(t, err, "kinit")

	conf, err := hadoopconf.Load(c.Dir)
	expect.NoError(t, err)
	_, err = storetest.Read(t, hdfs.NewStore(hdfs.Config{ConfDir: t.TempDir()}), "hdfs://"+conf.Namenodes()[0]+"/data")
	expect.Error(t, err, "Kerberos")

	store := hdfs.NewStore(hdfs.Config{ConfDir: c.Dir, Keytab: filepath.Join(c.Dir, "alice.keytab")})
	want := []string{"one", strings.Repeat("two", 100_000)}
	expect.NoError(t, storetest.Write(t, store, c.URL+"/out/", want...))
	got, err := storetest.Read(t, store, c.URL+"/out")
	expect.NoError(t, err)
	expect.Equal(t, got, want)

	t.Run("kinit", func(t *testing.T) {
		if _, err := exec.LookPath("kinit"); err != nil {
			t.Skip("kinit is not on PATH")
		}
		if said, err := exec.Command("kinit", "-k", "-t", filepath.Join(c.Dir, "alice.keytab"), "alice").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, said)
		}
		got, err := storetest.Read(t, hdfs.NewStore(hdfs.Config{ConfDir: c.Dir}), c.URL+"/out")
		expect.NoError(t, err)
		expect.Equal(t, got, want)
	})
}

func Example() {
	type Order struct {
		ID     int
		Status string
	}
	p := flow.New(flow.Options{})
	orders := hdfs.Read(p, codec.CSV[Order](), "hdfs://namenode:8020/orders/*.csv")
	hdfs.Write(orders, codec.JSON[Order](), "hdfs://namenode:8020/converted/")
	if err := p.Run(context.Background()); err != nil {
		panic(err)
	}
}
