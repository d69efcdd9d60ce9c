//! Registers repositories and keeps their indexes fresh.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use futures::future::BoxFuture;
use kube::ResourceExt;
use serde_json::json;
use shturval_api::condition::{INSTALL, READY, SYNC};
use shturval_api::{Blocker, Reason, Repo, RepoStatus, Service, has_finalizer};
use shturval_artifacts::Repository;
use shturval_cluster::{ApiResult, Reads};
use shturval_policy::backoff;
use shturval_util::text::did_you_mean;
use shturval_util::yaml;
use tokio::sync::Notify;

use super::actor::{Actor, unless_changed};
use super::context::{Context, Registration};
use super::intake::CustomKind;
use super::status::{StatusWriter, finalizers, patch_metadata, stamp};
use super::store::Store;

/// Installs wait for a repository, so one that is back must be noticed soon.
const LONGEST_RETRY: Duration = Duration::from_secs(30);

impl Context {
    pub(super) fn repository(&self, name: &str) -> Result<Arc<Repository>, Blocker> {
        let Some(object) = self.repos.get(name).filter(|repo| repo.metadata.deletion_timestamp.is_none()) else {
            let known: Vec<_> =
                self.repos.all().iter().map(|repo| repo.name_any()).filter(|known| known != name).collect();
            let hint = did_you_mean(name, known.iter().map(String::as_str));
            return Err(Blocker::new(
                Reason::RuntimeRepositoryNotReady,
                format!("there is no ShturvalRepoConfig {name}{hint}"),
            ));
        };
        let not_ready = |reason, cause: &str| Blocker::new(reason, format!("repository {name} is not ready: {cause}"));
        match self.registrations.read().get(name).filter(|it| it.generation == object.metadata.generation) {
            Some(Registration { repository: Some(repository), fault: None, .. }) => Ok(repository.clone()),
            Some(Registration { repository: Some(_), fault: Some(fault), .. }) => {
                Err(not_ready(Reason::RepositoryNotUpdated, &fault.message))
            }
            Some(Registration { fault: Some(fault), .. }) => {
                Err(not_ready(Reason::RuntimeRepositoryNotReady, &fault.message))
            }
            _ => Err(not_ready(Reason::RepositoryNotUpdated, "its index is being fetched")),
        }
    }

    /// The newest stable version of the service's chart, as far as its repository has been asked.
    pub(super) fn newest_version(&self, service: &Service) -> Option<String> {
        let repository = self.registrations.read().get(&service.spec.reponame)?.repository.clone()?;
        repository.newest_version(&service.spec.chart)
    }

    /// Whether the repository is there but has not been tried yet.
    pub(super) fn is_registering(&self, name: &str) -> bool {
        let is_known = |repo: Arc<Repo>| {
            self.registrations.read().get(name).is_some_and(|it| it.generation == repo.metadata.generation)
        };
        self.repos.get(name).is_some_and(|repo| repo.metadata.deletion_timestamp.is_none() && !is_known(repo))
    }
}

/// The task of one repository.
pub struct RepoActor {
    context: Arc<Context>,
    wake: Arc<Notify>,
    name: String,
    status: RepoStatus,
    writer: StatusWriter,
    /// Follows the Secrets.
    reads: Option<Reads>,
    due: Instant,
    failures: u32,
}

impl CustomKind for Repo {
    const SHAPES_SERVICES: bool = false;

    fn store(context: &Context) -> &Store<Repo> {
        &context.repos
    }

    fn changed(context: &Context, old: Option<&Repo>, new: Option<&Repo>) {
        new.or(old).inspect(|repo| wake_services(context, &repo.name_any()));
    }
}

impl Actor for RepoActor {
    type Object = Repo;

    fn new(context: Arc<Context>, repo: &Repo, wake: Arc<Notify>) -> Self {
        let status = repo.status.clone().unwrap_or_default();
        let writer = StatusWriter::new(repo.status.as_ref(), &status.conditions);
        Self { context, wake, name: repo.name_any(), status, writer, reads: None, due: Instant::now(), failures: 0 }
    }

    fn pass(&mut self, repo: Arc<Repo>) -> BoxFuture<'_, ApiResult<Option<Duration>>> {
        Box::pin(async move {
            let is_deleted = repo.metadata.deletion_timestamp.is_some();
            if is_deleted && let Err(error) = self.register(None) {
                let blocker = Blocker::new(Reason::ErrorRemoveHelmRepo, error);
                self.schedule(false);
                self.conclude(&repo, Ok(()), Err(blocker));
            } else if is_deleted == has_finalizer(&*repo) {
                patch_metadata(&self.context, &*repo, json!({"finalizers": finalizers(&*repo, !is_deleted)})).await?;
                return Ok(Some(Duration::ZERO));
            } else if is_deleted {
                return Ok(None);
            } else if unless_changed(&self.context.clone(), &*repo, &self.wake.clone(), self.refresh(&repo))
                .await
                .is_none()
            {
                return Ok(Some(Duration::ZERO));
            }
            self.writer.write(&self.context, &*repo, &self.status, &self.status.conditions).await?;
            unless_changed(&self.context, &*repo, &self.wake, self.list_versions()).await;
            Ok(Some(self.due.saturating_duration_since(Instant::now())))
        })
    }

    fn retire(&mut self) {
        let _ = self.register(None);
    }
}

fn wake_services(context: &Context, repo: &str) {
    context.services.wake_matching(|service| service.spec.reponame == repo);
}

impl RepoActor {
    async fn refresh(&mut self, repo: &Repo) {
        let known = self
            .context
            .registrations
            .read()
            .get(&self.name)
            .filter(|it| it.generation == repo.metadata.generation)
            .cloned();
        let is_due = known.is_none() || self.due <= Instant::now();
        if !is_due && !self.reads.as_ref().is_some_and(Reads::are_stale) {
            return;
        }
        let reads = Reads::followed(&self.context.watches.queries, &self.wake);
        let opened = shturval_engine::repository::open(&self.name, &repo.spec, &reads).await;
        self.reads = Some(reads);
        let mut old = known.and_then(|known| known.repository);
        // A key that has been removed must not count while the index is fetched.
        if old.take_if(|old| opened.as_ref().is_ok_and(|new| new.keys != old.keys)).is_some() {
            self.context.registrations.write().remove(&self.name);
        }
        // The old one has the index, which need not be fetched again.
        let old = old.filter(|old| opened.as_ref().is_ok_and(|new| new.credentials == old.credentials));
        if old.is_some() && !is_due {
            return;
        }
        let opened = old.map_or(opened.map(Arc::new), Ok).map_err(Reason::ErrorAddHelmRepo.because());
        let synced = match &opened {
            Ok(repository) => {
                repository.refresh(&self.context.engine.charts).await.map_err(Reason::ErrorCheckHelmRepo.because())
            }
            Err(blocker) => Err(Blocker { reason: Reason::ErrorCheckHelmRepo, ..blocker.clone() }),
        };
        let registration = Registration {
            generation: repo.metadata.generation,
            repository: opened.clone().ok(),
            fault: synced.clone().err(),
        };
        let listed = self.register(Some(registration)).map_err(Reason::ErrorAddHelmRepo.because());
        self.schedule(synced.is_ok() && listed.is_ok());
        self.conclude(repo, opened.and(listed), synced);
    }

    /// A registry has no index, so it is asked about each chart that a service has.
    async fn list_versions(&self) {
        let Ok(repository) = self.context.repository(&self.name) else { return };
        for service in self.context.services.matching(|service| service.spec.reponame == self.name) {
            if repository.list_versions(&service.spec.chart).await {
                wake_services(&self.context, &self.name);
            }
        }
    }

    fn schedule(&mut self, has_worked: bool) {
        self.failures = if has_worked { 0 } else { self.failures.saturating_add(1) };
        let resync = self.context.settings.resync;
        self.due = Instant::now() + if has_worked { resync } else { backoff::delay(self.failures).min(LONGEST_RETRY) };
    }

    fn register(&self, registration: Option<Registration>) -> Result<()> {
        let mut all = self.context.registrations.write();
        match registration {
            Some(registration) => all.insert(self.name.clone(), registration),
            None => all.remove(&self.name),
        };
        let mut repositories: Vec<_> =
            all.iter().filter_map(|(name, it)| Some((name, it.repository.as_deref()?))).collect();
        repositories.sort_by_key(|(name, _)| *name);
        let written = write_helm_config(&self.context.settings.repo_config, &repositories);
        drop(all);
        wake_services(&self.context, &self.name);
        written
    }

    fn conclude(&mut self, repo: &Repo, registered: Result<(), Blocker>, synced: Result<String, Blocker>) {
        let (status, generation) = (&mut self.status, repo.metadata.generation.unwrap_or_default());
        let both = registered.as_ref().and(synced.as_deref());
        status.conditions.report(
            INSTALL,
            registered.as_ref().map(|()| (Reason::Registered, "the repository is registered")),
            stamp(repo),
        );
        status.conditions.report(SYNC, synced.as_deref().map(|found| (Reason::IndexFetched, found)), stamp(repo));
        status.conditions.report(READY, both.map(|found| (Reason::Ready, found)), stamp(repo));
        (status.ready, status.observed_generation) = (both.is_ok(), generation);
    }
}

/// For people who run `helm` in the Pod. The operator itself never reads it.
fn write_helm_config(folder: &Path, repositories: &[(&String, &Repository)]) -> Result<()> {
    let entry = |(name, repository): &(&String, &Repository)| {
        let Repository { url, credentials, insecure, .. } = repository;
        json!({"name": name, "url": url.as_str(), "username": credentials.username, "password": credentials.password, "insecure_skip_tls_verify": insecure})
    };
    let entries: Vec<_> =
        repositories.iter().filter(|(_, repository)| repository.url.scheme() != "oci").map(entry).collect();
    let (path, text) =
        (folder.join("repositories.yaml"), yaml::print(&json!({"apiVersion": "", "repositories": entries}))?);
    let write = || {
        // A temporary file is created with mode 0600.
        let file = tempfile::NamedTempFile::new_in(shturval_util::folder::ensure(folder)?)?;
        std::fs::write(&file, text)?;
        file.persist(&path).map(drop).map_err(|error| error.error)
    };
    write()
        .map_err(|error| std::io::Error::from(error.kind()))
        .with_context(|| format!("cannot write {}", path.display()))
}
