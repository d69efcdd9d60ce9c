//! Takes the news of all services to the notify plugins that select them. Each plugin has a courier for each service,
//! so a receiver that is down holds up nothing but its own messages.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use shturval_api::Service;
use shturval_api::condition::MAX_MESSAGE;
use shturval_engine::outside::{Undelivered, deliver};
use shturval_metrics::METRICS;
use shturval_policy::herald::{Bulletin, Herald, Phase};
use shturval_policy::outbox::{LIFETIME, Next, Outbox};
use shturval_sandbox::{Candidate, Event};
use shturval_util::text;
use tokio::sync::{Semaphore, mpsc};
use tracing::Instrument;

use super::context::Context;
use super::news::News;

/// How often the warnings that stand are told again, which keeps their alerts from resolving.
const REMINDER_INTERVAL: Duration = Duration::from_secs(60);
/// The requests of one plugin at a time.
const MAX_REQUESTS: usize = 8;

type Post = (Arc<Service>, Bulletin);

/// The deliveries of one plugin.
struct Channel {
    requests: Arc<Semaphore>,
    /// By service. A courier that has nothing left to do ends.
    couriers: HashMap<String, mpsc::UnboundedSender<Post>>,
}

/// Runs for ever.
pub async fn run(context: &Arc<Context>) -> Infallible {
    let mut feed = context.news.receiver.lock().await;
    let (mut heralds, mut channels) = (HashMap::<String, (Arc<Service>, Herald)>::new(), HashMap::new());
    let mut reminders = tokio::time::interval(REMINDER_INTERVAL);
    reminders.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some((service, news)) = feed.recv() => {
                let (_, mut herald) = heralds.remove(service.name()).unwrap_or_else(|| (service.clone(), Herald::default()));
                let is_gone = matches!(news, News::Gone);
                dispatch(context, &mut channels, &service, bulletins(&mut herald, news));
                heralds.extend((!is_gone).then(|| (service.name_any(), (service, herald))));
            }
            _ = reminders.tick() => {
                for (service, herald) in heralds.values() {
                    dispatch(context, &mut channels, service, herald.standing(Phase::Ongoing, Timestamp::now()));
                }
                channels.values_mut().for_each(|channel| channel.couriers.retain(|_, courier| !courier.is_closed()));
                channels.retain(|_, channel| !channel.couriers.is_empty());
            }
        }
    }
}

fn bulletins(herald: &mut Herald, news: News) -> Vec<Bulletin> {
    let now = Timestamp::now();
    match news {
        News::Found(status) => {
            herald.update(&status, now);
            herald.standing(Phase::Ongoing, now)
        }
        News::Status(status) => herald.update(&status, now),
        News::Event(notice) => vec![herald.event(notice, now)],
        News::Gone => herald.standing(Phase::Ended, now),
    }
}

/// `channels` are by the plugin's name.
fn dispatch(
    context: &Arc<Context>,
    channels: &mut HashMap<String, Channel>,
    service: &Arc<Service>,
    bulletins: Vec<Bulletin>,
) {
    if bulletins.is_empty() {
        return;
    }
    let is_subscribed = |it: &Candidate| it.notifies() && it.object.spec.selector.matches(service);
    for plugin in context.candidates().into_iter().filter(is_subscribed).map(|it| it.object.name_any()) {
        let Channel { requests, couriers } = channels
            .entry(plugin.clone())
            .or_insert_with(|| Channel { requests: Arc::new(Semaphore::new(MAX_REQUESTS)), couriers: HashMap::new() });
        for bulletin in &bulletins {
            let post = || (service.clone(), bulletin.clone());
            if couriers.get(service.name()).is_none_or(|courier| courier.send(post()).is_err()) {
                let (sender, inbox) = mpsc::unbounded_channel();
                let courier = Courier { context: context.clone(), plugin: plugin.clone(), requests: requests.clone() };
                let span = tracing::error_span!("notify", plugin, service = service.name());
                tokio::spawn(courier.run(post(), inbox).instrument(span));
                couriers.insert(service.name_any(), sender);
            }
        }
    }
}

/// Delivers what one plugin has to say about one service, in order.
struct Courier {
    context: Arc<Context>,
    plugin: String,
    requests: Arc<Semaphore>,
}

impl Courier {
    async fn run(self, first: Post, mut inbox: mpsc::UnboundedReceiver<Post>) {
        let (mut service, mut outbox, mut arrived) = (first.0.clone(), Outbox::default(), Some(first));
        loop {
            while let Some((newer, bulletin)) = arrived.take().or_else(|| inbox.try_recv().ok()) {
                service = newer;
                outbox.post(bulletin, Instant::now());
            }
            let next = outbox.next(Instant::now());
            if outbox.dropped > 0 {
                tracing::warn!(
                    count = outbox.dropped,
                    "notifications are given up; each is tried for at most {LIFETIME:?}"
                );
            }
            METRICS.notifications_were(&self.plugin, "dropped", std::mem::take(&mut outbox.dropped));
            let delay = match next {
                Next::Send(letter) => {
                    match self.send(&service, &letter.bulletin).await {
                        Err(Undelivered { may_pass: true, .. }) => outbox.put_back(letter, Instant::now()),
                        _ => outbox.note_sent(letter, Instant::now()),
                    }
                    continue;
                }
                Next::Wait(delay) => delay,
                Next::Rest if outbox.is_idle(Instant::now()) => {
                    // What has come in before this is still received.
                    inbox.close();
                    Duration::ZERO
                }
                Next::Rest => REMINDER_INTERVAL,
            };
            match tokio::time::timeout(delay, inbox.recv()).await {
                Ok(Some(post)) => arrived = Some(post),
                Ok(None) if outbox.is_idle(Instant::now()) => return,
                Ok(None) => tokio::time::sleep(delay).await,
                Err(_) => {}
            }
        }
    }

    /// Makes one try, and shows how it went in the metrics and in the plugin's status.
    async fn send(&self, service: &Service, bulletin: &Bulletin) -> Result<(), Undelivered> {
        let Some(object) = self.context.plugins.get(&self.plugin) else { return Ok(()) };
        let running = self.context.candidate(object).load.and_then(|load| load.running);
        let not_loaded = || Undelivered { cause: "the plugin is not loaded".into(), may_pass: true };
        let (plugin, _) = running.ok_or_else(not_loaded)?;
        let attempt = async {
            let composed = plugin.compose(service, event(bulletin)).await;
            let composed = composed.map_err(|error| Undelivered { may_pass: error.is_timeout, cause: error.cause })?;
            let Some(message) = composed else { return Ok(false) };
            let receiver = plugin.receiver(service);
            let receiver = receiver.map_err(|refusal| Undelivered { cause: refusal.to_string(), may_pass: false })?;
            let _turn = self.requests.acquire().await;
            deliver(&self.context.engine.cluster, receiver, message).await.map(|()| true)
        };
        let result = attempt.await;
        let (counted, report) = match &result {
            Ok(false) => return Ok(()),
            Ok(true) => ("delivered", String::new()),
            Err(Undelivered { cause, may_pass }) => {
                (if *may_pass { "failed" } else { "dropped" }, format!("cannot notify: {cause}"))
            }
        };
        METRICS.notifications_were(&self.plugin, counted, 1);
        let is_news = plugin.last_error.send_if_modified(|last| std::mem::replace(last, report.clone()) != report);
        if is_news && result.is_err() {
            tracing::warn!("{report}");
        }
        result.map(drop)
    }
}

fn event(Bulletin { notice, phase, is_recovery, time, version, revision, repeats, .. }: &Bulletin) -> Event {
    Event {
        reason: notice.reason.to_string(),
        warning: notice.is_warning,
        recovery: *is_recovery,
        phase: match phase {
            Phase::Happened => shturval_sandbox::Phase::Happened,
            Phase::Ongoing => shturval_sandbox::Phase::Ongoing,
            Phase::Ended => shturval_sandbox::Phase::Ended,
        },
        message: text::one_line(&notice.message, MAX_MESSAGE),
        time_ms: time.as_millisecond().try_into().unwrap_or_default(),
        version: version.clone(),
        revision: *revision,
        repeats: *repeats,
    }
}
