//! Answers a plugin from what a test case or some files say.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::BoxFuture;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use shturval_artifacts::{ChartFile, ChartFolder};
use shturval_sandbox::{Certificate, Failure, HttpRequest, HttpResponse, Looking, Outside, Selected};
use shturval_util::json;
use shturval_util::secrets::Secrets;
use url::Url;

use super::certificate;
use super::live::{for_plugin, real_time};

/// A world that is written down.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Canned {
    /// The time that the plugin is told. None for the real time.
    pub now: Option<Timestamp>,
    /// What the cluster holds. A read picks from them by kind, name and labels, whatever their namespace.
    pub objects: Vec<Value>,
    /// The replies to HTTP requests, by URL. A request to any other fails.
    pub http: BTreeMap<String, HttpReply>,
    /// The addresses, as `host:port`, that take a connection.
    pub tcp: Vec<String>,
    /// The certificates that servers show, by `host:port`, and that Secrets hold, by name.
    pub certificates: BTreeMap<String, GivenCertificate>,
    /// The text of the chart's files, by path.
    pub chart: BTreeMap<String, String>,
    #[serde(skip)]
    secrets: Secrets,
    #[serde(skip)]
    folder: tokio::sync::OnceCell<ChartFolder>,
}

/// The reply to a request.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HttpReply {
    status: u16,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    body: String,
    #[serde(default)]
    duration_ms: u32,
}

/// What a certificate says.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct GivenCertificate {
    not_before: Timestamp,
    not_after: Timestamp,
    subject: String,
    issuer: String,
    dns_names: Vec<String>,
}

fn silence() -> Failure {
    Failure::NoAnswer("nothing answers there".into())
}

impl Canned {
    /// A world with only these objects: no chart, no servers, and the real time.
    pub fn with_objects(objects: Vec<Value>) -> Self {
        Self { objects, ..Self::default() }
    }

    /// An empty world, in whose messages these are masked.
    pub(crate) fn hiding(secrets: Secrets) -> Self {
        Self { secrets, ..Self::default() }
    }

    fn certificate(&self, place: &str) -> Option<Certificate> {
        self.certificates.get(place).map(|given| Certificate {
            not_before: given.not_before.as_second(),
            not_after: given.not_after.as_second(),
            subject: given.subject.clone(),
            issuer: given.issuer.clone(),
            dns_names: given.dns_names.clone(),
        })
    }

    async fn chart(&self) -> Result<&ChartFolder> {
        let files =
            self.chart.iter().map(|(path, text)| ChartFile { path: path.clone(), content: text.clone().into() });
        self.folder.get_or_try_init(|| async { ChartFolder::create(&std::env::temp_dir(), files.collect()) }).await
    }
}

impl Outside for Canned {
    fn now(&self) -> Duration {
        self.now.map_or_else(real_time, |now| now.as_duration().unsigned_abs())
    }

    fn chart_paths(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(async move { Ok(self.chart().await?.paths.clone()) })
    }

    fn chart_file<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<std::io::Result<Vec<u8>>>> {
        Box::pin(async move { Ok(self.chart().await?.read(path)) })
    }

    fn objects<'a>(&'a self, selected: Selected<'a>) -> BoxFuture<'a, Result<Vec<String>>> {
        Box::pin(async move {
            let mut found = Vec::new();
            for object in
                self.objects.iter().filter(|it| it["apiVersion"] == selected.api_version && it["kind"] == selected.kind)
            {
                let is_named = selected.name.is_none_or(|name| object["metadata"]["name"] == name);
                if is_named && has_labels(&object["metadata"]["labels"], selected.labels)? {
                    found.push(for_plugin(object.clone()));
                }
            }
            Ok(found)
        })
    }

    fn http<'a>(&'a self, request: &'a HttpRequest, _: &'a str, _: Duration) -> Looking<'a, HttpResponse> {
        Box::pin(async move {
            // A case need not spell out an encoded query.
            let wanted = Url::parse(&request.url).ok();
            let without_query = request.url.split('?').next().and_then(|bare| Url::parse(bare).ok());
            let find = |url: &Option<Url>| self.http.iter().find(|(known, _)| Url::parse(known).ok() == *url);
            let (_, reply) = find(&wanted).or_else(|| find(&without_query)).ok_or_else(silence)?;
            Ok(HttpResponse {
                status: reply.status,
                headers: reply.headers.clone().into_iter().filter(|_| request.wants_headers).collect(),
                body: if request.wants_body { reply.body.clone().into() } else { Vec::new() },
                duration_us: if request.wants_duration { u64::from(reply.duration_ms) * 1000 } else { 0 },
            })
        })
    }

    fn connect<'a>(&'a self, address: &'a str, _: Duration) -> Looking<'a, ()> {
        Box::pin(async move { self.tcp.iter().any(|open| open == address).then_some(()).ok_or_else(silence) })
    }

    fn served_certificate<'a>(&'a self, address: &'a str, _: Duration) -> Looking<'a, Certificate> {
        Box::pin(async move { self.certificate(address).ok_or_else(silence) })
    }

    fn stored_certificate<'a>(&'a self, namespace: &'a str, name: &'a str) -> Looking<'a, Certificate> {
        let secret = self.objects.iter().find(|it| it["kind"] == "Secret" && it["metadata"]["name"] == name);
        Box::pin(async move { self.certificate(name).map_or_else(|| certificate::stored(secret, namespace, name), Ok) })
    }

    fn mask(&self, text: String) -> String {
        self.secrets.mask(&text)
    }

    fn mask_values(&self, values: &mut Value) {
        self.secrets.mask_places(values);
    }
}

fn has_labels(labels: &Value, selector: &str) -> Result<bool> {
    if selector.contains('(') {
        bail!("without a cluster, a label selector cannot use `in` or `notin`");
    }
    Ok(selector.split(',').map(str::trim).filter(|term| !term.is_empty()).all(|term| match term.split_once('=') {
        Some((key, value)) if key.ends_with('!') => labels[key.trim_end_matches('!')] != value,
        Some((key, value)) => labels.get(key).is_some_and(|found| json::text(found) == value.trim_start_matches('=')),
        None => labels.get(term.trim_start_matches('!')).is_some() != term.starts_with('!'),
    }))
}
