//! From a probe's settings to what the operator is to look at for one service.

use std::collections::BTreeMap;

use shturval_cel::References;
use shturval_plugin_sdk::Service;
use shturval_plugin_sdk::probing::{HttpRequest, ObjectQuery, Target};

use crate::expressions::RESPONSE;
use crate::prometheus;
use crate::settings::{Http, Kind, Objects, Prometheus};

/// The text with the service's name and namespace. Neither has a character that could end a string or a segment.
pub fn fill(text: &str, service: &Service) -> String {
    text.replace("${name}", &service.name).replace("${namespace}", &service.namespace)
}

/// `used` says which parts of a reply the probe needs.
pub fn of(kind: &Kind, service: &Service, used: &[References]) -> Result<Target, String> {
    let fill = |text: &String| fill(text, service);
    let reads = |field: &str| used.iter().any(|used| used.may_read(RESPONSE, field));
    // A body, a header or a query may mean something by `${`. In a name it is a mistake.
    let fill_name = |text: &String| match fill(text) {
        filled if filled.contains("${") => Err("only ${name} and ${namespace} can be filled in".to_owned()),
        filled => Ok(filled),
    };
    let request = |url: String, headers: &BTreeMap<String, String>, secret: &Option<String>, insecure: bool| {
        let headers = headers.iter().map(|(name, value)| (name.clone(), fill(value))).collect();
        let secret = secret.as_ref().filter(|name| !name.is_empty()).map(fill_name).transpose()?;
        Ok::<_, String>(HttpRequest { headers, secret, insecure, ..HttpRequest::get(url) })
    };
    Ok(match kind {
        Kind::Http(Http { url, method, headers, body, secret, insecure }) => Target::Http(HttpRequest {
            method: method.as_deref().unwrap_or("GET").to_ascii_uppercase(),
            body: fill(body).into(),
            wants_headers: reads("headers"),
            wants_body: reads("body") || reads("json"),
            wants_duration: reads("duration"),
            ..request(fill_name(url)?, headers, secret, *insecure)?
        }),
        Kind::Prometheus(Prometheus { query, .. }) if query.trim().is_empty() => return Err("`query` is empty".into()),
        Kind::Prometheus(Prometheus { url, query, headers, secret, insecure }) => {
            Target::Http(request(prometheus::query_url(&fill_name(url)?, &fill(query)), headers, secret, *insecure)?)
        }
        Kind::Tcp { address } => Target::Tcp(fill_name(address)?),
        Kind::Certificate { secret: Some(secret), address: None } => Target::StoredCertificate(fill_name(secret)?),
        Kind::Certificate { secret: None, address: Some(address) } => Target::ServedCertificate(fill_name(address)?),
        Kind::Certificate { .. } => return Err("`certificate` takes either `secret` or `address`".into()),
        Kind::Objects(Objects { name: Some(_), labels: Some(_), .. }) => {
            return Err("`objects` takes `name` or `labels`, not both".into());
        }
        Kind::Objects(Objects { api_version, kind, name, labels }) => Target::Objects(ObjectQuery {
            api_version: api_version.clone(),
            kind: kind.clone(),
            name: name.as_ref().map(fill_name).transpose()?,
            label_selector: labels.as_ref().map(fill_name).transpose()?.unwrap_or_default(),
        }),
    })
}
