//! The release's namespace: created if it is missing, labelled, and never deleted.

use std::time::Instant;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;
use shturval_api::condition::UPDATE_NAMESPACE;
use shturval_api::names::SYSTEM_NAMESPACE_LABEL;
use shturval_api::{Address, Blocker, Kind, Reason};
use shturval_engine::{Situation, health};

use super::ServiceActor;

fn address(namespace: &str) -> Address {
    Kind::of::<Namespace>(false).at("", namespace)
}

impl ServiceActor {
    pub(super) async fn create_namespace(&mut self, namespace: &str) -> Result<()> {
        let (cluster, address) = (&self.context.cluster, address(namespace));
        let found = match cluster.get(&address).await? {
            Some(found) => found,
            None => match cluster
                .create(
                    &address.kind,
                    "",
                    &json!({"metadata": {"name": namespace, "labels": {SYSTEM_NAMESPACE_LABEL: "true"}}}),
                )
                .await
            {
                Err(error) if error.code == 409 => return Ok(()),
                other => other.with_context(|| format!("cannot create {address}"))?,
            },
        };
        self.labelled =
            found["metadata"]["labels"].get(SYSTEM_NAMESPACE_LABEL).map(|_| (namespace.into(), Instant::now()));
        Ok(())
    }

    /// In doubt, it has.
    pub(super) async fn has_namespace(&self, namespace: &str) -> bool {
        let found = self.context.cluster.get(&address(namespace)).await;
        found.map_or(true, |found| found.is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null()))
    }

    pub(super) async fn label_namespace(&mut self, situation: &Situation) {
        let namespace = &situation.release.namespace;
        let is_known = self
            .labelled
            .as_ref()
            .is_some_and(|(known, when)| known == namespace && when.elapsed() < self.context.settings.resync);
        let outcome = if is_known { Ok(()) } else { self.write_label(&address(namespace)).await };
        if outcome.is_ok() && !is_known {
            self.labelled = Some((namespace.clone(), Instant::now()));
        }
        let message = format!("namespace {namespace} has the label {SYSTEM_NAMESPACE_LABEL}");
        self.note(
            situation,
            UPDATE_NAMESPACE,
            outcome.map(|()| (Reason::NamespaceLabelled, &*message)).map_err(|it| it.retry_in(health::RETRY)),
        );
    }

    async fn write_label(&self, address: &Address) -> Result<(), Blocker> {
        let cluster = &self.context.cluster;
        let found = cluster
            .get(address)
            .await
            .map_err(anyhow::Error::from)
            .and_then(|found| found.context("it does not exist"));
        let found =
            found.with_context(|| format!("cannot read {address}")).map_err(Reason::GetNamespaceFailed.because())?;
        if found["metadata"]["labels"].get(SYSTEM_NAMESPACE_LABEL).is_none() {
            let patched =
                cluster.patch(address, &json!({"metadata": {"labels": {SYSTEM_NAMESPACE_LABEL: "true"}}})).await;
            patched
                .with_context(|| format!("cannot label {address}"))
                .map_err(Reason::UpdateNamespaceFailed.because())?;
        }
        Ok(())
    }
}
