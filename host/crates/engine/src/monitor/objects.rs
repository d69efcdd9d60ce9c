//! Brings the watched objects up to date.

use std::sync::Arc;
use std::time::Instant;

use shturval_api::ObjectRef;
use shturval_policy::action::RECHECK;
use shturval_policy::release::Release;

use super::round::Round;
use super::watched::Watched;

impl Round<'_> {
    /// The deployed revision's objects as they are now. With `must_fetch`, the watches are not believed.
    pub async fn watch(&mut self, mut previous: Option<Watched>, deployed: Arc<Release>, must_fetch: bool) -> Watched {
        let (cluster, namespace) = (&self.pass.engine.cluster, &self.pass.snapshot.release.namespace);
        let is_current =
            |old: &mut Watched| (old.release.revision, old.release.since) == (deployed.revision, deployed.since);
        // That of another revision is dropped only at the end, so that its watches pass to the new one without
        // stopping.
        let mut watched = previous.take_if(is_current).unwrap_or_else(|| Watched::new(deployed.clone(), namespace));
        let must_fetch = must_fetch || previous.is_some();
        let is_poll_due = watched.polled.elapsed() >= self.watches.resync;
        if is_poll_due {
            watched.polled = Instant::now();
        }
        for tracked in watched.objects.iter_mut().filter(|tracked| tracked.interest.is_none()) {
            let located = cluster.locate(&tracked.parse_declared(&deployed), namespace).await;
            tracked.failure = located.as_ref().err().map(ToString::to_string);
            if let Ok(Some(address)) = located {
                tracked.reference = ObjectRef::at(&address);
                tracked.interest = Some(self.watches.objects.follow(address, self.wake));
            }
        }
        for tracked in &mut watched.objects {
            if let Some(interest) = &tracked.interest {
                let live = match must_fetch || (is_poll_due && !tracked.has_helms_label()) {
                    true => interest.fetch(cluster).await,
                    false => interest.live(cluster).await,
                };
                tracked.failure = live.as_ref().err().map(ToString::to_string);
                tracked.live = live.ok().flatten();
            }
            // Nothing announces that a kind is served again.
            self.recheck_in((tracked.interest.is_none() || tracked.failure.is_some()).then_some(RECHECK));
        }
        watched.release = deployed;
        watched
    }
}
