//! Notifications: each new warning goes to a URL as one line of text.

use shturval_plugin_sdk::notify::{Event, Message, Notify, Phase, Receiver, Subscription};
use shturval_plugin_sdk::{Result, Service, export_notify};

/// The ShturvalPlugin's `spec.settings`.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// `grants.http` has to cover it.
    url: String,
}

impl Notify for Settings {
    fn subscribe(&self) -> Result<Subscription> {
        Ok(Subscription { receiver: Receiver::Url(self.url.clone()), reasons: Vec::new() })
    }

    fn compose(&self, service: &Service, event: &Event) -> Result<Option<Message>> {
        let is_news = event.warning && event.phase == Phase::Happened;
        let line = format!("{}: {}", service.name, event.message);
        let headers = vec![("content-type".into(), "text/plain; charset=utf-8".into())];
        Ok(is_news.then(|| Message { path: String::new(), headers, body: line.into() }))
    }
}

export_notify!(Settings);
