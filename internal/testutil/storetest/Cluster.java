import java.io.*;
import java.nio.file.Files;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.*;
import org.apache.hadoop.minikdc.MiniKdc;
import org.apache.hadoop.security.UserGroupInformation;

// Cluster runs two NameNodes and a DataNode on loopback ports until its input ends. It
// writes the clients' configuration into the current folder. It answers "ok" when it has
// started, and after each line of its input, which is a command.
public class Cluster {
  public static void main(String[] args) throws Exception {
    Configuration clients = new Configuration(false), servers = new HdfsConfiguration();
    if (args[0].equals("kerberos")) secure(clients, servers);
    servers.set("dfs.heartbeat.interval", "1");
    servers.set("dfs.namenode.safemode.extension", "0");
    servers.set("dfs.ha.tail-edits.period", "1");
    servers.set("ipc.client.connect.retry.interval", "100");
    MiniDFSNNTopology topology = new MiniDFSNNTopology().addNameservice(new MiniDFSNNTopology.NSConf("test")
        .addNN(new MiniDFSNNTopology.NNConf("nn0")).addNN(new MiniDFSNNTopology.NNConf("nn1")));
    MiniDFSCluster cluster = new MiniDFSCluster.Builder(servers, new File("data").getAbsoluteFile()).nnTopology(topology).build();
    int active = 0;
    cluster.transitionToActive(active);
    cluster.getFileSystem(active).setPermission(new Path("/"), new FsPermission((short) 0777));

    clients.set("fs.defaultFS", "hdfs://test");
    clients.set("dfs.replication", "1");
    clients.set("dfs.nameservices", "test");
    clients.set("dfs.ha.namenodes.test", "nn0,nn1");
    clients.set("dfs.client.failover.proxy.provider.test", "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider");
    for (int i = 0; i < 2; i++) clients.set("dfs.namenode.rpc-address.test.nn" + i, "localhost:" + cluster.getNameNodePort(i));
    try (Writer file = new FileWriter("core-site.xml")) {
      clients.writeXml(file);
    }

    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    MiniDFSCluster.DataNodeProperties dataNode = null;
    for (String line = "none"; line != null; line = input.readLine()) {
      String[] words = line.split(" ");
      switch (words[0]) {
        case "stop" -> {
          dataNode = cluster.stopDataNode(0);
          cluster.shutdownNameNodes();
        }
        case "start" -> {
          for (int i = 0; i < 2; i++) cluster.restartNameNode(i, false);
          cluster.restartDataNode(dataNode, true);
          cluster.transitionToActive(active);
        }
        case "failover" -> {
          cluster.transitionToStandby(active);
          active = 1 - active;
          cluster.transitionToActive(active);
        }
        case "erasure-code" -> {
          cluster.getFileSystem(active).mkdirs(new Path(words[1]));
          cluster.getFileSystem(active).setErasureCodingPolicy(new Path(words[1]), "RS-6-3-1024k");
          cluster.getFileSystem(active).create(new Path(words[1], "empty.txt")).close();
        }
      }
      System.out.println("ok");
    }
    Runtime.getRuntime().halt(0);
  }

  // secure starts a KDC, and writes krb5.conf and the keytab of the user alice.
  static void secure(Configuration clients, Configuration servers) throws Exception {
    MiniKdc kdc = new MiniKdc(MiniKdc.createConf(), new File(".").getAbsoluteFile());
    kdc.start();
    File keytab = new File("hdfs.keytab").getAbsoluteFile();
    kdc.createPrincipal(keytab, "hdfs/localhost");
    kdc.createPrincipal(new File("alice.keytab"), "alice");
    Files.writeString(new File("krb5.conf").toPath(), "[libdefaults]\n default_realm = " + kdc.getRealm()
        + "\n udp_preference_limit = 1\n dns_lookup_kdc = false\n[realms]\n " + kdc.getRealm() + " = {\n  kdc = localhost:" + kdc.getPort() + "\n }\n");
    for (Configuration conf : new Configuration[] {clients, servers}) {
      conf.set("hadoop.security.authentication", "kerberos");
      conf.set("hadoop.rpc.protection", "privacy");
      conf.set("dfs.data.transfer.protection", "privacy");
      conf.set("dfs.namenode.kerberos.principal", "hdfs/localhost@" + kdc.getRealm());
    }
    servers.set("dfs.datanode.kerberos.principal", "hdfs/localhost@" + kdc.getRealm());
    servers.set("dfs.namenode.keytab.file", keytab.getPath());
    servers.set("dfs.datanode.keytab.file", keytab.getPath());
    servers.set("dfs.block.access.token.enable", "true");
    servers.set("ignore.secure.ports.for.testing", "true");
    UserGroupInformation.setConfiguration(servers);
  }
}
