//! Tells a webhook, Slack or Alertmanager what happens to services.

mod body;
mod formats;

use serde::Deserialize;
use shturval_plugin_sdk::notify::{Event, Message, Notify, Phase, Receiver, SecretRef, Subscription};
use shturval_plugin_sdk::{Error, Result, Service, export_notify};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: Option<String>,
    secret: Option<Secret>,
    format: Option<Format>,
    body: Option<String>,
    reasons: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Secret {
    namespace: String,
    name: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    Json,
    Slack,
    Alertmanager,
}

impl Notify for Settings {
    fn subscribe(&self) -> Result<Subscription> {
        let receiver = match (&self.url, &self.secret) {
            (Some(url), None) => Receiver::Url(url.clone()),
            (None, Some(Secret { namespace, name })) => {
                Receiver::Secret(SecretRef { namespace: namespace.clone(), name: name.clone() })
            }
            _ => return Err(Error::invalid_settings("give either `url`, or a `secret` that has the key `url`")),
        };
        if self.format.is_some() && self.body.is_some() {
            return Err(Error::invalid_settings("give `format` or `body`, not both"));
        }
        if self.reasons.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid_settings("`reasons` is empty; leave it out for every warning"));
        }
        self.body.as_deref().map(body::check).transpose()?;
        Ok(Subscription { receiver, reasons: self.reasons.clone().unwrap_or_default() })
    }

    fn compose(&self, service: &Service, event: &Event) -> Result<Option<Message>> {
        let is_wanted = self.reasons.as_ref().map_or(event.warning || event.recovery, |it| it.contains(&event.reason));
        Ok(match (self.format, &self.body) {
            _ if !is_wanted => None,
            (Some(Format::Alertmanager), _) => formats::alert(service, event)?,
            // Only Alertmanager keeps track of what still stands.
            _ if event.phase != Phase::Happened => None,
            (_, Some(source)) => Some(Message::json(&body::evaluate(source, &formats::fields(&service.name, event)?)?)),
            (Some(Format::Slack), None) => Some(formats::slack(service, event)),
            (Some(Format::Json) | None, None) => Some(Message::json(&formats::fields(&service.name, event)?)),
        })
    }
}

export_notify!(Settings);
