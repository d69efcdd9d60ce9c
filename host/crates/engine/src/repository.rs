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
