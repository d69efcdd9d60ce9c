//! Takes objects off a service's list of kept ones once they have gone or come back.

use std::sync::Arc;

use serde_json::json;
use shturval_api::{Identity, KeptObject, Service};
use shturval_cluster::{ApiResult, Interest};
use shturval_engine::Tracker;
use shturval_policy::release::{ReleaseName, State};
use shturval_util::json::text;
use tokio::sync::Notify;

use crate::controller::context::Context;
use crate::controller::status::patch_metadata;

/// Follows the objects on the list.
#[derive(Default)]
pub struct KeptList(Vec<Interest>);

impl KeptList {
    /// Returns the service with its list up to date. An object that cannot be read stays on it.
    pub async fn tidy(
        &mut self,
        context: &Context,
        wake: &Arc<Notify>,
        service: Arc<Service>,
        tracker: &Tracker,
    ) -> ApiResult<Arc<Service>> {
        let (release, history) = (tracker.release(), tracker.history());
        let (listed, cluster) = (service.kept_objects(), &context.engine.cluster);
        let (mut kept, mut interests) = (Vec::new(), Vec::new());
        // Until a revision has succeeded, the one before it still has what is about to leave.
        let settled = history.newest.iter().filter(|newest| newest.state == State::Deployed && !listed.is_empty());
        let present = settled.flat_map(|newest| newest.known_objects());
        let present: Vec<_> = present.flat_map(|object| Identity::possible(&object, &release.namespace)).collect();
        for object in &listed {
            let address = match cluster.kind_in_any_version(&object.api_version, &object.kind).await {
                Ok(Some(kind)) => kind.at(&object.namespace, &object.name),
                Ok(None) => continue,
                Err(_) => {
                    kept.push(object.clone());
                    continue;
                }
            };
            if present.contains(&address.identity()) {
                continue;
            }
            let interest = context.watches.objects.follow(address, wake);
            let is_over = interest.live(cluster).await.is_ok_and(|live| {
                let live = live.map(|live| live.parse()).unwrap_or_default();
                let is_taken = ReleaseName::owning(&live).is_some_and(|owner| owner != *release);
                is_taken || text(&live["metadata"]["uid"]) != object.uid
            });
            kept.extend((!is_over).then(|| object.clone()));
            interests.push(interest);
        }
        self.0 = interests;
        if kept == listed {
            return Ok(service);
        }
        patch_metadata(context, &*service, json!({"annotations": KeptObject::annotations(&kept)})).await
    }
}
