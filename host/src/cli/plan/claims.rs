//! Which objects the other releases have. That decides what a change may delete.

use shturval_api::Service;
use shturval_cluster::ApiError;
use shturval_engine::Engine;
use shturval_helm::Storage;
use shturval_policy::release::ReleaseName;
use tokio::sync::OnceCell;

/// Reads the other releases, once that is needed.
pub struct OtherReleases<'a> {
    /// The uninstall of any other may come first, and a plan must never promise to keep what then goes.
    staying: Vec<&'a Service>,
    read: OnceCell<()>,
}

impl<'a> OtherReleases<'a> {
    pub fn new(staying: Vec<&'a Service>) -> Self {
        Self { staying, read: OnceCell::new() }
    }

    /// Makes the engine know their objects.
    pub async fn read_claims(&self, engine: &Engine) {
        self.read.get_or_init(|| self.publish(engine)).await;
    }

    async fn publish(&self, engine: &Engine) {
        for service in &self.staying {
            let release = &ReleaseName::of(service);
            match Storage::new(&engine.cluster, release).history().await {
                Ok(history) => {
                    let (claims, _) = engine.sharing(service, release).claims_of(&history).await;
                    engine.claims.publish(service.name(), Some(claims));
                }
                // The operator can read what this user may not.
                Err(error) if error.is::<ApiError>() => {}
                Err(_) => engine.claims.mark_unreadable(service.name()),
            }
        }
    }
}
