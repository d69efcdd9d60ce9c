//! Looks at a target on a plugin's behalf, within its grants.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::bindings::probing::{Failure, HttpResponse, ObjectQuery, Observation, Target};
use crate::grants::{Access, GroupKind};
use crate::outside::{Outside, Selected};

/// `timeout` is for a server. The API server has its own.
pub(super) async fn observe(access: &Access, outside: &dyn Outside, target: &Target, timeout: Duration) -> Observation {
    look(access, outside, target, timeout).await.unwrap_or_else(Observation::Failed)
}

async fn look(
    access: &Access,
    outside: &dyn Outside,
    target: &Target,
    timeout: Duration,
) -> Result<Observation, Failure> {
    target.address().map_or(Ok(()), |address| access.check_address(&address)).map_err(Failure::Denied)?;
    target.secret().map_or(Ok(()), |name| access.check_secret(name)).map_err(Failure::Denied)?;
    access.check_precedent(target.address().as_deref(), target.secret()).map_err(Failure::NotAsked)?;
    let namespace = &access.namespace;
    Ok(match target {
        Target::None => Observation::Nothing,
        Target::Http(request) => {
            let reply = outside.http(request, namespace, timeout).await?;
            Observation::Http(HttpResponse { headers: joined(reply.headers), ..reply })
        }
        Target::Tcp(address) => outside.connect(address, timeout).await.map(|()| Observation::Nothing)?,
        Target::ServedCertificate(address) => {
            Observation::Certificate(outside.served_certificate(address, timeout).await?)
        }
        Target::StoredCertificate(name) => Observation::Certificate(outside.stored_certificate(namespace, name).await?),
        Target::Objects(query) => Observation::Objects(read(access, outside, query, None).await?),
    })
}

fn joined(headers: Vec<(String, String)>) -> Vec<(String, String)> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    headers.into_iter().for_each(|(name, value)| values.entry(name.to_lowercase()).or_default().push(value));
    values.into_iter().map(|(name, values)| (name, values.join(", "))).collect()
}

/// The objects that match and that the plugin may see. `namespace` is the one that it has asked for, if any.
pub(super) async fn read(
    access: &Access,
    outside: &dyn Outside,
    ObjectQuery { api_version, kind, name, label_selector }: &ObjectQuery,
    namespace: Option<&str>,
) -> Result<Vec<String>, Failure> {
    let (wanted, name) = (GroupKind::new(api_version, kind), name.as_deref());
    access.check_read(wanted, namespace, name).map_err(Failure::Denied)?;
    let selected = Selected { api_version, kind, namespace: &access.namespace, name, labels: label_selector };
    let objects = outside.objects(selected).await.map_err(|error| Failure::NotAsked(format!("{error:#}")))?;
    Ok(access.sift(wanted, objects).into_iter().map(|object| access.without_secrets(object, outside)).collect())
}
