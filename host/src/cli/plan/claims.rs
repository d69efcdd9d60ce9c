//! Which objects the other releases have. That decides what a change may delete.

use shturval_api::Service;
use shturval_engine::Sharing;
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
    pub async fn read_claims(&self, sharing: Sharing<'_>) {
        let read = async || {
            for service in &self.staying {
                // The operator can read what this user may not.
                let _ = sharing.read_claims_of(service).await;
            }
        };
        self.read.get_or_init(read).await;
    }
}
