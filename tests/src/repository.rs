//! An HTTP chart repository whose content a test can change while it is served.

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
    /// A repository that has these charts.
    pub fn of(charts: impl IntoIterator<Item = Chart>) -> Self {
        let repository = Self::default();
        charts.into_iter().for_each(|chart| repository.add(&chart));
        repository
    }

    /// Publishes a chart, under a URL that is relative to the index.
    pub fn add(&self, chart: &Chart) {
        self.add_at(chart, &chart.file_name());
    }

    /// Publishes a chart, for which the index gives this `url`.
    pub fn add_at(&self, chart: &Chart, url: &str) {
        self.add_archive(chart, url, chart.archive());
    }

    /// The same with these bytes for its archive.
    pub fn add_archive(&self, chart: &Chart, url: &str, archive: Vec<u8>) {
        let mut content = self.0.lock();
        let entry = json!({"apiVersion": "v2", "name": chart.name, "version": chart.version, "urls": [url], "digest": sha256(&archive)});
        content.entries.entry(chart.name.clone()).or_default().push(entry);
        content.archives.insert(chart.file_name(), archive);
    }

    /// Adds or replaces a file, and leaves the index as it is.
    pub fn put(&self, file: &str, content: Vec<u8>) {
        self.0.lock().archives.insert(file.into(), content);
    }

    /// Gives this reply to every request, or none to work again.
    pub fn set_outage(&self, outage: Option<Reply>) {
        self.0.lock().outage = outage;
    }

    /// The index, an archive, 404 or the outage, for a test that wraps it in a handler of its own.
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

    /// Starts a plain HTTP server for it, which also sees later changes.
    pub fn serve(&self) -> Server {
        let repository = self.clone();
        Server::start(move |request| repository.reply(request))
    }
}
