//! Opens repositories and registries with the credentials and keys that the cluster holds for them.

use anyhow::{Context, Result};
use serde_json::Value;
use shturval_api::urls::parse_url;
use shturval_api::{Address, Kind, RepoSpec, SecretRef, ValuesReference, Verify};
use shturval_artifacts::{Credentials, Keys, Repository};
use shturval_cluster::Reads;
use shturval_policy::drift::Declared;
use shturval_policy::release::ReleaseName;
use url::Url;

use crate::values_from::is_referent;

/// The repository of a ShturvalRepoConfig. `reads` follows its Secret.
pub async fn open(name: &str, spec: &RepoSpec, reads: &Reads) -> Result<Repository> {
    let url = parse_url(&spec.url).context("spec.url")?;
    let credentials = credentials(reads, spec.secret_ref.as_ref(), &url).await?;
    Repository::new(name, spec, credentials, keys(reads, spec.verify.as_ref()).await?)
}

/// The same with no cluster: its Secrets are among `files`.
pub fn open_offline(name: &str, spec: &RepoSpec, files: &[Value]) -> Result<Repository> {
    let url = parse_url(&spec.url).context("spec.url")?;
    let credentials = spec.secret_ref.as_ref().map(|secret| {
        let (secret, address) = secret_among(files, secret).context("secretRef")?;
        Credentials::from_secret(&secret, &address, &url)
    });
    let keys = spec.verify.as_ref().map(|verify| {
        let (secret, address) = secret_among(files, &verify.secret_ref).context("verify.secretRef")?;
        Keys::from_secret(&secret, &address)
    });
    Repository::new(name, spec, credentials.transpose()?.unwrap_or_default(), keys.transpose()?)
}

/// A Secret's manifest as the API server would store it.
fn secret_among(files: &[Value], SecretRef { namespace, name }: &SecretRef) -> Result<(Value, Address)> {
    let (address, release) = (Kind::secret().at(namespace, name), ReleaseName::new(namespace, name));
    let reference = ValuesReference { namespace: namespace.clone(), name: name.clone(), ..Default::default() };
    let secret = files.iter().rfind(|object| is_referent(object, &reference));
    let secret = secret.with_context(|| format!("{address} is not in the files"))?;
    Ok((Declared::new(secret.clone(), &address, &release).0, address))
}

/// The keys of a `verify`.
pub(crate) async fn keys(reads: &Reads, verify: Option<&Verify>) -> Result<Option<Keys>> {
    let Some(verify) = verify else { return Ok(None) };
    let read = async {
        let (secret, address) = read_secret(reads, &verify.secret_ref).await?;
        Keys::from_secret(&secret, &address)
    };
    read.await.map(Some).context("verify.secretRef")
}

/// What a `secretRef` holds for this address.
pub(crate) async fn credentials(reads: &Reads, secret: Option<&SecretRef>, url: &Url) -> Result<Credentials> {
    let Some(secret) = secret else { return Ok(Credentials::default()) };
    let (secret, address) = read_secret(reads, secret).await.context("secretRef")?;
    Credentials::from_secret(&secret, &address, url)
}

async fn read_secret(reads: &Reads, secret: &SecretRef) -> Result<(Value, Address)> {
    let address = Kind::secret().at(&secret.namespace, &secret.name);
    let secret = reads.get(&address).await?.with_context(|| format!("{address} does not exist"))?;
    Ok((secret, address))
}
