//! Answers a plugin from the real cluster, chart and network.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use shturval_api::{Address, Kind};
use shturval_artifacts::{Archive, ChartFolder};
use shturval_cluster::{Live, Reads};
use shturval_policy::release::{Release, ReleaseName};
use shturval_sandbox::{Certificate, Failure, HttpRequest, HttpResponse, Looking, Outside, Selected};
use shturval_util::secrets::Secrets;

use super::login::Login;
use super::{certificate, connect, http, secrecy};

/// An object as plugins get it.
pub(super) fn for_plugin(object: Value) -> String {
    Live::new(object).json.into()
}

pub(super) fn real_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Where the chart that a plugin may read comes from.
#[derive(Clone)]
pub enum ChartSource {
    /// There is no chart, and the plugin sees no files.
    None,
    /// The chart that is to be deployed.
    Archive(Arc<Archive>),
    /// The chart that Helm has stored in the Secret of a revision, which lacks its subcharts.
    Stored(Address),
}

impl ChartSource {
    /// The chart of this revision.
    pub fn stored(release: &ReleaseName, revision: &Release) -> Self {
        Self::Stored(release.secret(revision.revision))
    }
}

/// What has been used that no watch follows.
#[derive(Clone, Copy, Default)]
pub struct Uses {
    /// The time has been read.
    pub clock: bool,
    /// A server has been asked.
    pub network: bool,
}

/// The name of a request's Secret, and `insecure`.
type LoginKey = (Option<String>, bool);

/// The real world, for as long as what has been read from it is current.
pub struct LiveCluster {
    reads: Arc<Reads>,
    source: ChartSource,
    scratch: PathBuf,
    chart: tokio::sync::OnceCell<Arc<ChartFolder>>,
    logins: Mutex<HashMap<LoginKey, Arc<Login>>>,
    secrets: Secrets,
    uses: Mutex<Uses>,
}

impl LiveCluster {
    /// Objects are read through `reads`. The chart is unpacked under `scratch`, and only if a plugin asks for it.
    /// What the plugin reads from Secrets is added to `secrets`.
    pub fn new(reads: Arc<Reads>, source: ChartSource, scratch: PathBuf, secrets: Secrets) -> Arc<Self> {
        let (chart, logins, uses) = Default::default();
        Arc::new(Self { reads, source, scratch, chart, logins, secrets, uses })
    }

    /// What has been read from the cluster.
    pub fn reads(&self) -> &Reads {
        &self.reads
    }

    /// What has been used since the last time that this was asked.
    pub fn take_uses(&self) -> Uses {
        std::mem::take(&mut self.uses.lock())
    }

    async fn login(&self, request: &HttpRequest, namespace: &str) -> Result<Arc<Login>> {
        let key = (request.secret.clone(), request.insecure);
        if let Some(login) = self.logins.lock().get(&key) {
            return Ok(login.clone());
        }
        let login = Arc::new(match request.secret.as_ref().map(|name| Kind::secret().at(namespace, name)) {
            None => Login::anonymous(request.insecure)?,
            Some(address) => {
                let secret = self.secret(&address).await?.with_context(|| format!("{address} does not exist"))?;
                Login::new(&secret, &address, request.insecure)?
            }
        });
        login.secrets.iter().for_each(|secret| self.secrets.add(secret));
        self.logins.lock().insert(key, login.clone());
        Ok(login)
    }

    async fn secret(&self, address: &Address) -> Result<Option<Value>> {
        self.reads.get(address).await.with_context(|| format!("cannot read {address}"))
    }

    async fn chart(&self) -> Result<&ChartFolder> {
        let unpack = || async {
            let files = match &self.source {
                ChartSource::None => Vec::new(),
                ChartSource::Archive(archive) => return archive.folder(&self.scratch).await,
                ChartSource::Stored(secret) => {
                    shturval_helm::StoredRevision::fetch(self.reads.cluster(), secret).await?.payload.chart_files()?
                }
            };
            ChartFolder::spawn(&self.scratch, files).await
        };
        self.chart.get_or_try_init(unpack).await.map(Arc::as_ref)
    }
}

fn not_asked(error: anyhow::Error) -> Failure {
    Failure::NotAsked(format!("{error:#}"))
}

impl Outside for LiveCluster {
    fn now(&self) -> Duration {
        self.uses.lock().clock = true;
        real_time()
    }

    fn chart_paths(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(async move { Ok(self.chart().await?.paths.clone()) })
    }

    fn chart_file<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<std::io::Result<Vec<u8>>>> {
        Box::pin(async move { Ok(self.chart().await?.read(path)) })
    }

    fn objects<'a>(&'a self, selected: Selected<'a>) -> BoxFuture<'a, Result<Vec<String>>> {
        Box::pin(async move {
            let kind = self.reads.cluster().served_kind(selected.api_version, selected.kind).await?;
            let objects: Vec<_> = match selected.name {
                Some(name) => self.reads.get(&kind.at(selected.namespace, name)).await?.into_iter().collect(),
                None => self.reads.list(&kind, selected.namespace, selected.labels).await?,
            };
            objects.iter().for_each(|object| secrecy::add_object(&self.secrets, object));
            Ok(objects.into_iter().map(for_plugin).collect())
        })
    }

    fn http<'a>(
        &'a self,
        request: &'a HttpRequest,
        namespace: &'a str,
        timeout: Duration,
    ) -> Looking<'a, HttpResponse> {
        self.uses.lock().network = true;
        Box::pin(async move {
            let login = self.login(request, namespace).await.map_err(not_asked)?;
            http::send(request, &login, timeout).await
        })
    }

    fn connect<'a>(&'a self, address: &'a str, timeout: Duration) -> Looking<'a, ()> {
        self.uses.lock().network = true;
        Box::pin(async move { connect::within(timeout, address, connect::open(address)).await.map(drop) })
    }

    fn served_certificate<'a>(&'a self, address: &'a str, timeout: Duration) -> Looking<'a, Certificate> {
        self.uses.lock().network = true;
        Box::pin(connect::within(timeout, address, certificate::served(address)))
    }

    fn stored_certificate<'a>(&'a self, namespace: &'a str, name: &'a str) -> Looking<'a, Certificate> {
        Box::pin(async move {
            let secret = self.secret(&Kind::secret().at(namespace, name)).await.map_err(not_asked)?;
            certificate::stored(secret.as_ref(), namespace, name)
        })
    }

    fn mask(&self, text: String) -> String {
        self.secrets.mask(&text)
    }

    fn mask_values(&self, values: &mut Value) {
        self.secrets.mask_places(values);
    }
}
