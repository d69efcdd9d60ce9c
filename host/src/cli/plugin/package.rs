//! From a component's file to a cluster: look at it, publish it, and print the manifests that deploy it.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use shturval_api::urls::Reference;
use shturval_api::{PluginSpec, rules, schema};
use shturval_artifacts::{Credentials, Downloader, Registry};
use shturval_engine::plugin_source;
use shturval_sandbox::Plugin;
use shturval_util::units::Bytes;
use shturval_util::{json, text, yaml};

use super::component::ComponentFile;
use crate::cli::exit::Exit;
use crate::cli::output::{Output, note, plain, say};
use crate::cli::{input, inventory};

/// The API server's limit on a ConfigMap's data.
const MAX_CONFIG_MAP: Bytes = Bytes::mib(1);
/// Client-side apply copies the whole object into an annotation of at most 256 KiB.
const MAX_CLIENT_SIDE: usize = 250 << 10;
/// The media type of a WebAssembly artifact's config.
const CONFIG: &str = "application/vnd.wasm.config.v0+json";

async fn open(path: &std::path::Path) -> Result<ComponentFile> {
    ComponentFile::open(&inventory::bare_runtime()?, path).await
}

/// Show a component's exports, imports and digest
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shturval-operator plugin inspect my-check.wasm")]
pub struct Inspect {
    /// The component, or a folder with one
    #[arg(default_value = ".")]
    file: PathBuf,
    #[command(flatten)]
    output: Output,
}

impl Inspect {
    pub async fn run(self) -> Result<Exit> {
        let ComponentFile { bytes, compiled, .. } = open(&self.file).await?;
        let report = json!({"sha256": compiled.digest, "size": bytes.len(), "exports": compiled.interfaces(), "imports": compiled.imports});
        self.output.print(&report, || yaml::print(&report).map(|text| plain(&text)))?;
        Ok(Exit::Fine)
    }
}

/// Print the manifests that deploy a component
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("selector").required(true).multiple(true))]
#[command(
    after_help = "Examples:\n  shturval-operator plugin manifest --service kafka --read Pod | kubectl apply -f -\n  \
    shturval-operator plugin manifest big.wasm --all --oci registry.example.com/plugins/big:1.0.0"
)]
pub struct Manifest {
    /// The component, or a folder with one
    #[arg(default_value = ".")]
    file: PathBuf,
    /// Select this service; may be repeated
    #[arg(long = "service", group = "selector", value_name = "NAME")]
    services: Vec<String>,
    /// Select the services of this chart; may be repeated
    #[arg(long = "chart", group = "selector", value_name = "NAME")]
    charts: Vec<String>,
    /// Select every service
    #[arg(long, group = "selector", conflicts_with_all = ["services", "charts"])]
    all: bool,
    /// The plugin's name [default: the file's]
    #[arg(long)]
    name: Option<String>,
    /// The namespace of the ConfigMap that holds the component
    #[arg(long, short, default_value = "kube-system")]
    namespace: String,
    /// Point at this address instead of making a ConfigMap
    #[arg(long, conflicts_with = "oci")]
    url: Option<String>,
    /// Point at this artifact instead of making a ConfigMap
    #[arg(long, value_name = "REFERENCE")]
    oci: Option<String>,
    /// Skip TLS verification for that source, and allow plain HTTP for a registry
    #[arg(long)]
    insecure: bool,
    /// The settings, as YAML or JSON text, such as '{minimum: 2}'
    #[arg(long, value_name = "YAML", default_value = "{}")]
    settings: String,
    /// Grant reading a kind, such as Pod or Deployment.apps; may be repeated
    #[arg(long, value_name = "KIND[.GROUP]")]
    read: Vec<String>,
    /// Grant writing a kind; may be repeated
    #[arg(long, value_name = "KIND[.GROUP]")]
    write: Vec<String>,
    /// Grant requests and connections to an address; may be repeated
    #[arg(long, value_name = "HOST:PORT")]
    http: Vec<String>,
    /// Let the operator use a Secret for the plugin's checks; may be repeated
    #[arg(long = "secret", value_name = "NAME")]
    secrets: Vec<String>,
}

/// Leaves out what is empty or false, at the top only.
fn tidy(mut map: Value) -> Value {
    json::map_at(&mut map, &[]).retain(|_, field| ![json!([]), json!({}), json!(false), Value::Null].contains(field));
    map
}

impl Manifest {
    pub async fn run(self) -> Result<Exit> {
        let file = open(&self.file).await?;
        let name = self.name.clone().unwrap_or(file.name.replace('_', "-"));
        let mut source =
            tidy(json!({"sha256": file.compiled.digest, "url": self.url, "oci": self.oci, "insecure": self.insecure}));
        let mut objects = Vec::new();
        if self.url.is_none() && self.oci.is_none() {
            let holder = format!("shturval-plugin-{name}");
            source["configMap"] = json!({"namespace": self.namespace, "name": holder, "key": "plugin.wasm.gz"});
            let (metadata, data) =
                (json!({"namespace": self.namespace, "name": holder}), json!({"plugin.wasm.gz": packed(&file.bytes)?}));
            objects.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": data}));
        }
        let kinds = |grants: &[String]| -> Value {
            grants
                .iter()
                .map(|grant| grant.split_once('.').unwrap_or((grant, "")))
                .map(|(kind, group)| json!({"group": group, "kind": kind}))
                .collect()
        };
        let grants = tidy(
            json!({"read": kinds(&self.read), "write": kinds(&self.write), "http": self.http, "secrets": self.secrets}),
        );
        let mut spec = tidy(
            json!({"source": source, "settings": yaml::parse(&self.settings).context("--settings")?, "grants": grants}),
        );
        spec["selector"] = tidy(json!({"services": self.services, "charts": self.charts}));
        let plugin = super::import::manifest(&name, spec);
        ensure_valid(&plugin, &file).await?;
        objects.push(plugin);
        objects.iter().try_for_each(|object| yaml::print(object).map(|text| say(&format!("---\n{text}"))))?;
        Ok(Exit::Fine)
    }
}

async fn ensure_valid(plugin: &Value, file: &ComponentFile) -> Result<()> {
    let refuse = |findings: Vec<rules::Finding>| findings.first().map_or(Ok(()), |finding| Err(anyhow!("{finding}")));
    refuse(schema::check(plugin))?;
    let spec: PluginSpec = serde_json::from_value(plugin["spec"].clone())?;
    refuse(rules::plugin(&spec))?;
    rules::plugin_grants(&spec).iter().for_each(|finding| note(&format!("warning: {finding}")));
    let loaded = Plugin::load(&file.name, &spec, file.compiled.clone()).await;
    loaded.map(drop).map_err(|blocker| anyhow!("the plugin would not load: {}; see --settings", blocker.message))
}

fn packed(component: &[u8]) -> Result<String> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    gzip.write_all(component)?;
    let zipped = gzip.finish()?;
    ensure!(
        zipped.len() as u64 <= MAX_CONFIG_MAP.0,
        "gzipped, it is larger than the {MAX_CONFIG_MAP} of a ConfigMap; use `plugin push` and --oci, or --url"
    );
    let encoded = BASE64_STANDARD.encode(zipped);
    if encoded.len() > MAX_CLIENT_SIDE {
        note("note: the ConfigMap is too large for a client-side apply; use `kubectl apply --server-side`");
    }
    Ok(encoded)
}

/// Publish a component to an OCI registry, with the credentials of `docker login`
#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
#[command(
    after_help = "Example:\n  shturval-operator plugin push my-check.wasm registry.example.com/plugins/my-check:1.0.0"
)]
pub struct Push {
    /// The component, or a folder with one
    #[arg(default_value = ".")]
    file: PathBuf,
    /// host/path:tag
    reference: String,
    /// Log in as this user instead, with the password on standard input
    #[arg(long)]
    username: Option<String>,
    /// Trust this CA too
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Skip TLS verification, and allow plain HTTP
    #[arg(long)]
    insecure: bool,
}

impl Push {
    pub async fn run(self) -> Result<Exit> {
        let reference = Reference::parse(&self.reference).with_context(|| self.reference.clone())?;
        let file = open(&self.file).await?;
        let registry = Registry::new(
            Downloader::new(&self.credentials(&reference.host)?, self.insecure)?,
            &reference.host,
            self.insecure,
        );
        let config = json!({"architecture": "wasm", "os": "wasip2", "layerDigests": [format!("sha256:{}", file.compiled.digest)]}).to_string();
        let digest =
            registry.push(&reference, (CONFIG, config.as_bytes()), (plugin_source::LAYER, &file.bytes)).await?;
        say(&format!("{}/{}@{digest}", reference.host, reference.path));
        Ok(Exit::Fine)
    }

    fn credentials(&self, host: &str) -> Result<Credentials> {
        let read = |path: &std::path::Path| input::bytes(path, Bytes::mib(1));
        let mut credentials =
            Credentials { authorities: self.ca_file.as_deref().map(read).transpose()?, ..Credentials::default() };
        let home = || std::env::var_os("HOME").map(|home| PathBuf::from(home).join(".docker"));
        let config =
            std::env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(home).map(|folder| folder.join("config.json"));
        if let Some(username) = &self.username {
            credentials.fall_back_on(username, text::decode(&read("-".as_ref())?)?.trim_end_matches('\n'));
        } else if let Some(path) = config.filter(|path| path.is_file()) {
            let config = serde_json::from_str(&text::decode(&read(&path)?)?)
                .ok()
                .with_context(|| format!("{} is not JSON", path.display()))?;
            credentials.take_from_docker_config(&config, host);
        }
        Ok(credentials)
    }
}
