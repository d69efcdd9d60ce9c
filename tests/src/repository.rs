use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Chart, Reply, Request, Server, sha256};

#[derive(Default)]
struct Content {
    entries: BTreeMap<String, Vec<Value>>,
    archives: BTreeMap<String, Vec<u8>>,
    outage: Option<Reply>,
}

/// The files of a chart repository. They are served under any path.
#[derive(Clone, Default)]
pub struct Repository(Arc<Mutex<Content>>);

impl Repository {
    pub fn of(charts: impl IntoIterator<Item = Chart>) -> Self {
        let repository = Self::default();
        charts.into_iter().for_each(|chart| repository.add(&chart));
        repository
    }

    pub fn add(&self, chart: &Chart) {
        self.add_at(chart, &chart.file_name());
    }

    /// `url` is what the index says.
    pub fn add_at(&self, chart: &Chart, url: &str) {
        let (mut content, archive) = (self.0.lock(), chart.archive());
        let entry = json!({"apiVersion": "v2", "name": chart.name, "version": chart.version, "urls": [url], "digest": sha256(&archive)});
        content.entries.entry(chart.name.clone()).or_default().push(entry);
        content.archives.insert(chart.file_name(), archive);
    }

    /// Gives this reply to every request, or none to work again.
    pub fn set_outage(&self, outage: Option<Reply>) {
        self.0.lock().outage = outage;
    }

    pub fn reply(&self, request: &Request) -> Reply {
        let (content, file) = (self.0.lock(), request.path.rsplit('/').next().unwrap_or_default());
        match (&content.outage, content.archives.get(file)) {
            (Some(outage), _) => outage.clone(),
            (_, Some(archive)) => Reply::ok(archive.clone()),
            _ if file == "index.yaml" => {
                Reply::ok(serde_saphyr::to_string(&json!({"apiVersion": "v1", "entries": content.entries})).unwrap())
            }
            _ => Reply::status(404),
        }
    }

    pub fn serve(&self) -> Server {
        let repository = self.clone();
        Server::start(move |request| repository.reply(request))
    }
}
