//! Watches that never end.

use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::runtime::{WatchStreamExt, watcher};
use serde::de::DeserializeOwned;

/// A late event means a late repair, so a broken watch is retried far sooner than kube's default of up to 30 s.
const FIRST_RETRY: Duration = Duration::from_millis(300);
/// The delay doubles with each failure, up to this.
const LONGEST_RETRY: Duration = Duration::from_secs(3);

/// The events of a watch that starts again after every error.
pub fn watch<K>(
    api: kube::Api<K>,
    config: watcher::Config,
) -> impl Stream<Item = watcher::Result<watcher::Event<K>>> + Unpin
where
    K: kube::Resource + Clone + DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let delays =
        backon::ExponentialBuilder::new().with_min_delay(FIRST_RETRY).with_max_delay(LONGEST_RETRY).without_max_times();
    watcher(api, config).backoff(watcher::ExponentialBackoff::from(delays)).boxed()
}
