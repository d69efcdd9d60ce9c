//! Opens repositories and registries with the credentials that the cluster holds for them.

use anyhow::{Context, Result};
use shturval_api::urls::parse_url;
use shturval_api::{Kind, RepoSpec, SecretRef};
use shturval_artifacts::{Credentials, Repository};
use shturval_cluster::Reads;
use url::Url;

/// The repository of a ShturvalRepoConfig. `reads` follows its Secret.
pub async fn open(name: &str, spec: &RepoSpec, reads: &Reads) -> Result<Repository> {
    let url = parse_url(&spec.url).context("spec.url")?;
    Repository::new(name, spec, credentials(reads, spec.secret_ref.as_ref(), &url).await?)
}

/// What a `secretRef` holds for this address.
pub(crate) async fn credentials(reads: &Reads, secret: Option<&SecretRef>, url: &Url) -> Result<Credentials> {
    let Some(secret) = secret else { return Ok(Credentials::default()) };
    let address = Kind::secret().at(&secret.namespace, &secret.name);
    let secret = reads.get(&address).await?.with_context(|| format!("secretRef: {address} does not exist"))?;
    Credentials::from_secret(&secret, &address, url)
}
