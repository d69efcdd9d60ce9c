//! Opens repositories and registries with the credentials and keys that the cluster holds for them.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;
use shturval_api::urls::parse_url;
use shturval_api::{Address, Constraint, ExtraArgs, Kind, Repo, RepoSpec, SecretRef, Service, ValuesReference, Verify};
use shturval_artifacts::{Archive, ChartCache, Credentials, Keys, Repository};
use shturval_cluster::{Cluster, Reads};
use shturval_policy::drift::Declared;
use shturval_policy::release::{Release, ReleaseName};
use url::Url;

/// The repository of a ShturvalRepoConfig. `reads` follows its Secret.
pub async fn open(name: &str, spec: &RepoSpec, reads: &Reads) -> Result<Repository> {
    open_among(name, spec, &[], Some(reads)).await
}

/// The same for a command. A Secret that the cluster lacks is looked for in the `files`, where it may be encrypted.
pub async fn open_among(name: &str, spec: &RepoSpec, files: &[Value], reads: Option<&Reads>) -> Result<Repository> {
    let (url, secrets) = (parse_url(&spec.url).context("spec.url")?, SecretLookup { reads, files });
    let credentials = secrets.credentials(spec.secret_ref.as_ref(), &url).await?;
    Repository::new(name, spec, credentials, secrets.keys(spec.verify.as_ref()).await?)
}

/// The repository that the service names, as the cluster has it now.
pub(crate) async fn of_service(cluster: &Cluster, service: &Service) -> Result<Repository> {
    let name = &service.spec.reponame;
    let repo = cluster.all::<Repo>().await?.into_iter().find(|it| it.metadata.name.as_ref() == Some(name));
    let repo = repo.with_context(|| format!("there is no ShturvalRepoConfig {name}"))?;
    open(name, &repo.spec, &Reads::once(cluster)).await
}

/// The chart that a revision of the service has been made from. The copy that Helm stores has no subcharts.
pub async fn chart_of(
    repository: &Repository,
    cache: &ChartCache,
    service: &Service,
    revision: &Release,
) -> Result<Arc<Archive>> {
    let pass_credentials = ExtraArgs::parse(&service.spec.extraargs).is_ok_and(|extra| extra.pass_credentials);
    Ok(repository.fetch(cache, &revision.chart, &Constraint::parse(&revision.version)?, pass_credentials).await?)
}

/// Where Secrets are looked for.
pub(crate) struct SecretLookup<'a> {
    pub reads: Option<&'a Reads>,
    pub files: &'a [Value],
}

impl SecretLookup<'_> {
    /// The keys of a `verify`.
    pub async fn keys(&self, verify: Option<&Verify>) -> Result<Option<Keys>> {
        let Some(verify) = verify else { return Ok(None) };
        let read = async {
            let (secret, address) = self.read(&verify.secret_ref).await?;
            Keys::from_secret(&secret, &address)
        };
        read.await.map(Some).context("verify.secretRef")
    }

    /// What a `secretRef` holds for this address.
    pub async fn credentials(&self, secret: Option<&SecretRef>, url: &Url) -> Result<Credentials> {
        let Some(secret) = secret else { return Ok(Credentials::default()) };
        let (secret, address) = self.read(secret).await.context("secretRef")?;
        Credentials::from_secret(&secret, &address, url)
    }

    async fn read(&self, SecretRef { namespace, name }: &SecretRef) -> Result<(Value, Address)> {
        let address = Kind::secret().at(namespace, name);
        let stored = match self.reads {
            Some(reads) => reads.get(&address).await?,
            None => None,
        };
        let reference = ValuesReference { namespace: namespace.clone(), name: name.clone(), ..Default::default() };
        let manifest = self.files.iter().rfind(|object| reference.refers_to(object));
        // With its `stringData` as the API server would store it.
        let given = manifest.map(|it| Declared::new(it.clone(), &address, &ReleaseName::new(namespace, name)).0);
        let secret = stored.or(given).with_context(|| format!("{address} does not exist"))?;
        Ok((secret, address))
    }
}
