//! The functions of the interface `notify`.

use anyhow::{Context, Result, anyhow, bail, ensure};
use shturval_api::{Reason, Service};
use shturval_util::text::{self, did_you_mean};
use shturval_util::units::Bytes;

use crate::bindings::notify::{Event, Message, Receiver, SecretRef, Subscription};
use crate::calls::{Answer, describe, invoke};
use crate::plugin::{Call, CallError, Plugin, Reach};
use crate::targets::{check_url, is_name};

const MAX_MESSAGE: Bytes = Bytes(256 << 10);
/// Of a misspelt reason, in a message.
const MAX_QUOTED: usize = 100;

impl Plugin {
    pub(super) async fn load_receiver(&mut self) -> Answer<()> {
        let subscription = self.call("load", Reach::Nothing(None), invoke!(notify.call_load()), Ok).await?;
        check(&subscription).map_err(|error| CallError {
            plugin: self.name.to_string(),
            cause: format!("settings: {error:#}"),
            is_timeout: false,
        })?;
        self.receiver = Some(subscription.receiver);
        Ok(())
    }

    /// Where its messages about this service go. Fails if its grants do not allow that.
    pub fn receiver(&self, service: &Service) -> Result<&Receiver> {
        let (receiver, access) =
            (self.receiver.as_ref().context("it does not export notify")?, self.access(Some(service)));
        let allowed = match receiver {
            // A built-in's receiver is the one that its settings name.
            _ if self.is_builtin => Ok(()),
            Receiver::Url(url) => access.check_url(url),
            Receiver::Secret(SecretRef { namespace, name }) => {
                access.check_listed_secret(&format!("{namespace}/{name}"))
            }
        };
        allowed.map(|()| receiver).map_err(|refusal| anyhow!(refusal))
    }

    /// What to send for an event. None if it is not to be told. The call can reach nothing.
    pub async fn compose(&self, service: &Service, event: Event) -> Answer<Option<Message>> {
        let about = describe(service);
        let check = |message: Option<Message>| {
            let headers = |it: &Message| it.headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
            let size = message.as_ref().map_or(0, |it| it.path.len() + it.body.len() + headers(it));
            ensure!(size as u64 <= MAX_MESSAGE.0, "the message is larger than the limit of {MAX_MESSAGE}");
            Ok(message)
        };
        self.call("compose", Reach::Nothing(Some(service)), invoke!(notify.call_compose(&about, &event)), check).await
    }
}

/// The error does not quote the URL, which may be a secret.
fn check(Subscription { receiver, reasons }: &Subscription) -> Result<()> {
    match receiver {
        Receiver::Url(url) => check_url(url)?,
        Receiver::Secret(SecretRef { namespace, name }) => {
            ensure!(is_name(namespace) && is_name(name), "secret: it must have the namespace and the name of a Secret");
        }
    }
    if let Some(passing) = Reason::PASSING.iter().find(|passing| reasons.contains(&passing.to_string())) {
        bail!("reasons: {passing} sends no Event; name the reason of its result, such as Upgraded");
    }
    if let Some(unknown) = reasons.iter().find(|reason| Reason::named(reason).is_none()) {
        let unknown = text::one_line(unknown, MAX_QUOTED);
        let hint = did_you_mean(&unknown, Reason::names().iter().map(String::as_str));
        bail!("reasons: no Event has the reason {unknown}{hint}");
    }
    Ok(())
}
