//! Watches in, statuses out. Every object has an `actor`: a task of its own that makes a pass when it is woken, so
//! that one slow or waiting object never holds up another. Only changes to releases queue.

mod actor;
mod context;
mod events;
mod intake;
mod news;
mod notifier;
mod patch;
mod peers;
mod plugin;
mod plugin_warnings;
mod queue;
mod repo;
mod service;
mod status;
mod store;
mod watch;

use std::sync::Arc;

use shturval_engine::{Authority, Engine};
use shturval_sandbox::Runtime;
use tokio_util::sync::CancellationToken;

use self::context::Context;

pub use self::context::Settings;

/// Runs until `stopping` is cancelled and every change has ended.
pub async fn run(
    engine: Engine,
    authority: Authority,
    runtime: Arc<Runtime>,
    settings: Settings,
    stopping: CancellationToken,
) {
    let context = Arc::new(Context::new(engine, authority, runtime, settings, stopping));
    let watches = async {
        tokio::join!(
            watch::follow::<service::ServiceActor>(&context),
            watch::follow::<patch::PatchActor>(&context),
            watch::follow::<repo::RepoActor>(&context),
            watch::follow::<plugin::PluginActor>(&context),
            context.watches.releases.run(
                &context.engine.cluster,
                |release| context.wake_holder(release),
                |state| context.note_watch("Secret", &state),
            ),
            notifier::run(&context),
            async {
                context.synced().await;
                tracing::info!(services = context.services.all().len(), "the controllers have started");
            },
        )
    };
    context.stopping.run_until_cancelled(watches).await;
    context.helm_work.close();
    context.helm_work.wait().await;
}
