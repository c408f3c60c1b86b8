// Package spec describes a pipeline. Flags and YAML fill the same Spec, and the
// help and the JSON Schema come from it too, so an option is declared only here.
//
// The tags of a field:
//
//	yaml  its key, which is also its flag's name
//	flag  another name for the flag, or "-" for none
//	arg   what the help calls its value
//	enum  the values that it may have
//	env   the environment variable that gives its default
//	for   the kinds of output that it applies to
//	of    the step that it is a part of
//	is    "path" if a YAML file gives it relative to itself, and "input" if that may be a list of globs;
//	      "rare" if only "help flags" has it;
//	      "shared" if the named inputs always take it from the pipeline's own input, unless they set it;
//	      "process" if it holds for all pipelines of a process
package spec

// A Spec is everything that a user can say about a pipeline.
type Spec struct {
	Input   Input        `yaml:"input" help:"what is read"`
	Inputs  []NamedInput `yaml:"inputs" help:"several inputs by name, each with its own options and first steps"`
	Steps   []Step       `yaml:"steps" help:"what is done to each record, in order"`
	Outputs []Output     `yaml:"outputs" help:"where records go; the default is standard output"`

	Name       string   `yaml:"name" arg:"NAME" is:"rare" help:"names the pipeline and its state (the YAML file's)"`
	State      string   `yaml:"state" arg:"DIR|URL" is:"path" help:"where progress is kept (for run: .streamer/NAME)"`
	Rejects    string   `yaml:"rejects" arg:"DEST" is:"path" help:"where bad records go (for run: STATE/rejects/)"`
	ResetSteps []string `yaml:"reset-step" arg:"ID" is:"rare" help:"forget the state of a step that has changed"`

	Cluster    string `yaml:"cluster" arg:"URL" help:"share the work with all at this NATS URL and --name"`
	Redefine   bool   `yaml:"redefine" is:"rare" help:"replace the pipeline of a cluster whose workers are stopped"`
	Partitions int    `yaml:"partitions" arg:"N" is:"rare" help:"how many parts a cluster divides the state of a step into (16)"`

	ServeNATS        string   `yaml:"serve-nats" arg:"HOST:PORT" is:"process" help:"run a JetStream server inside the process"`
	ServeNATSMaxSize Size     `yaml:"serve-nats-max-size" arg:"SIZE" is:"rare process" help:"the most that this server stores (10GiB)"`
	HTTP             string   `yaml:"http" arg:"[HOST:]PORT" is:"process" help:"serve a status page, /metrics, /healthz and /readyz"`
	GiveUp           Duration `yaml:"give-up" arg:"DURATION" is:"rare" help:"how long a replay waits out a store's outage (2m)"`
	Workers          int      `yaml:"workers" arg:"N" is:"rare" help:"batches worked on at once (default: every core)"`
	MaxMemory        Size     `yaml:"max-memory" arg:"SIZE" is:"rare process" help:"limit on the process (default: the cgroup's, or half the machine)"`
	LogLevel         string   `yaml:"log-level" arg:"LEVEL" enum:"debug|info|warn|error" is:"rare" help:"the least that is logged (info)"`
	LogFormat        string   `yaml:"log-format" arg:"FORMAT" enum:"text|json" is:"rare process" help:"if not text on a terminal and JSON elsewhere"`

	NATS    NATS     `yaml:"nats" help:"how NATS servers are reached"`
	S3      S3Access `yaml:"s3" help:"how S3 is reached, where AWS_* variables and profiles do not say"`
	SFTP    SFTP     `yaml:"sftp" help:"how SFTP servers are reached"`
	Iceberg Iceberg  `yaml:"iceberg" help:"how an Iceberg catalog is reached"`
}

// NATS says how NATS servers are reached.
type NATS struct {
	Creds    string `yaml:"creds" flag:"nats-creds" env:"NATS_CREDS" arg:"FILE" is:"path rare" help:"a credentials file"`
	NKey     string `yaml:"nkey" flag:"nats-nkey" env:"NATS_NKEY" arg:"FILE" is:"path rare" help:"an NKey seed"`
	Token    string `yaml:"token" flag:"nats-token" env:"NATS_TOKEN" arg:"TOKEN" is:"rare" help:"a token; also guards --serve-nats"`
	User     string `yaml:"user" flag:"nats-user" env:"NATS_USER" arg:"NAME" is:"rare" help:"a user; also guards --serve-nats"`
	Password string `yaml:"password" flag:"nats-password" env:"NATS_PASSWORD" arg:"TEXT" is:"rare" help:"that user's password"`
	CA       string `yaml:"ca" flag:"nats-ca" env:"NATS_CA" arg:"FILE" is:"path rare" help:"the certificates that vouch for the server"`
	Cert     string `yaml:"cert" flag:"nats-cert" env:"NATS_CERT" arg:"FILE" is:"path rare" help:"the client's certificate"`
	Key      string `yaml:"key" flag:"nats-key" env:"NATS_KEY" arg:"FILE" is:"path rare" help:"that certificate's key"`
	Domain   string `yaml:"domain" flag:"nats-domain" env:"NATS_DOMAIN" arg:"NAME" is:"rare" help:"the JetStream domain, such as the hub behind a leaf node"`
	Replicas int    `yaml:"replicas" flag:"nats-replicas" arg:"N" is:"rare" help:"copies of a new stream (3 on a cluster, else 1)"`
}

// S3Access says how S3 is reached, beyond what the AWS SDK finds by itself.
type S3Access struct {
	Endpoint      string `yaml:"endpoint" flag:"s3-endpoint" arg:"URL" is:"rare" help:"a compatible server, in place of AWS_ENDPOINT_URL"`
	Region        string `yaml:"region" flag:"s3-region" arg:"NAME" is:"rare" help:"in place of AWS_REGION"`
	Profile       string `yaml:"profile" flag:"s3-profile" arg:"NAME" is:"rare" help:"in place of AWS_PROFILE"`
	Anonymous     bool   `yaml:"anonymous" flag:"s3-anonymous" is:"rare" help:"send no credentials"`
	RequesterPays bool   `yaml:"requester-pays" flag:"s3-requester-pays" is:"rare" help:"accept the charges of requester-pays buckets"`
	KMSKey        string `yaml:"kms-key" flag:"s3-kms-key" arg:"KEY" is:"rare" help:"the KMS key that encrypts outputs, in place of the bucket's default"`
	Notify        string `yaml:"notify" flag:"s3-notify" arg:"URL" is:"rare" help:"the SQS queue or NATS subject with the bucket's notifications"`
}

// SFTP says how SFTP servers are reached. A password comes only from SFTP_PASSWORD.
type SFTP struct {
	Key        string `yaml:"key" flag:"sftp-key" arg:"FILE" is:"path rare" help:"a private key, in place of the agent's and those in ~/.ssh"`
	KnownHosts string `yaml:"known-hosts" flag:"sftp-known-hosts" arg:"FILE" is:"path rare" help:"the servers' host keys (~/.ssh/known_hosts)"`
	NoFsync    bool   `yaml:"no-fsync" flag:"sftp-no-fsync" is:"rare" help:"write to a server that cannot sync files, and trust it to keep them"`
}

// Iceberg says how an Iceberg REST catalog is reached.
type Iceberg struct {
	Catalog    string `yaml:"catalog" flag:"iceberg-catalog" env:"ICEBERG_CATALOG" arg:"URL" is:"rare" help:"the REST catalog of iceberg://NAMESPACE/TABLE"`
	Warehouse  string `yaml:"warehouse" flag:"iceberg-warehouse" env:"ICEBERG_WAREHOUSE" arg:"NAME" is:"rare" help:"which of that catalog's warehouses"`
	Token      string `yaml:"token" flag:"iceberg-token" env:"ICEBERG_TOKEN" arg:"TOKEN" is:"rare" help:"a bearer token"`
	Credential string `yaml:"credential" flag:"iceberg-credential" env:"ICEBERG_CREDENTIAL" arg:"ID:SECRET" is:"rare" help:"an OAuth client, in place of a token"`
	OAuthURL   string `yaml:"oauth-url" flag:"iceberg-oauth-url" arg:"URL" is:"rare" help:"where that client gets tokens, if not from the catalog"`
	Scope      string `yaml:"scope" flag:"iceberg-scope" arg:"SCOPE" is:"rare" help:"the scope of those tokens (catalog)"`
	SigV4      string `yaml:"sigv4" flag:"iceberg-sigv4" arg:"SERVICE" is:"rare" help:"sign requests for this AWS service (glue or s3tables, by the URL)"`
}
