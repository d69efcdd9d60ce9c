//! What the run has asked for and done, and what its checks have found.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::cast::{Content, Folder, Role};

/// A revision may be stored this long after the operator's last look at the inputs.
const HELM_LAG: Duration = Duration::from_secs(45);
/// A finding is printed with this many of its service's last lines in the journal.
const CONTEXT_LINES: usize = 25;

/// A folder as it has stood in the cluster for some time.
struct Asked {
    content: Option<Content>,
    is_leaving: bool,
    request: usize,
    since: Instant,
    until: Option<Instant>,
}

impl Asked {
    fn has_stood(&self, lag: Duration) -> bool {
        self.since <= self.until.unwrap_or_else(Instant::now) && self.until.is_none_or(|until| until.elapsed() <= lag)
    }
}

/// Shared by the user, the faults and the checks.
pub struct Ledger {
    began: Instant,
    asked: Mutex<HashMap<&'static str, Vec<Asked>>>,
    /// Until when the operator cannot know of ill health, or cannot report it.
    excused_until: Mutex<Instant>,
    journal: Mutex<Vec<(String, String)>>,
    pub faults: Mutex<BTreeMap<&'static str, usize>>,
    /// What the operator has done, which shows that the checks had something to look at.
    pub seen: Mutex<BTreeMap<&'static str, usize>>,
    pub findings: Mutex<BTreeMap<&'static str, usize>>,
}

impl Ledger {
    pub fn new() -> Self {
        Self {
            began: Instant::now(),
            asked: Mutex::default(),
            excused_until: Instant::now().into(),
            journal: Mutex::default(),
            faults: Mutex::default(),
            seen: Mutex::default(),
            findings: Mutex::default(),
        }
    }

    /// Notes a folder that is about to stand. It counts once `delay` has passed, unless it is replaced before that.
    /// `request` tells an edit or a retry from a restore, which asks for nothing new.
    pub fn ask(&self, role: &Role, folder: &Folder, request: usize, delay: Duration) {
        let (content, is_leaving) = (folder.content(role), folder.is_leaving());
        let asked = Asked { content, is_leaving, request, since: Instant::now() + delay, until: None };
        self.asked.lock().entry(role.name).or_default().push(asked);
    }

    /// Notes that the last folder stands now, and so the earlier ones no longer do.
    pub fn confirm(&self, role: &Role) {
        for earlier in self.asked.lock().entry(role.name).or_default().iter_mut().rev().skip(1) {
            earlier.until.get_or_insert_with(Instant::now);
        }
    }

    /// The last request for this content, if it is recent enough for an install or upgrade to have it.
    pub fn request_for(&self, service: &str, content: &Content) -> Option<usize> {
        let asked = self.asked.lock();
        let found = asked[service].iter().rfind(|it| it.content.as_ref() == Some(content) && it.has_stood(HELM_LAG));
        found.map(|it| it.request)
    }

    pub fn was_ever_asked(&self, service: &str, content: &Content) -> bool {
        self.asked.lock()[service].iter().any(|it| it.content.as_ref() == Some(content) && it.has_stood(Duration::MAX))
    }

    pub fn is_uninstall_asked(&self, service: &str) -> bool {
        self.asked.lock()[service].iter().any(|it| it.is_leaving && it.has_stood(HELM_LAG))
    }

    pub fn excuse_for(&self, time: Duration) {
        let mut until = self.excused_until.lock();
        *until = (Instant::now() + time).max(*until);
    }

    pub fn is_excused(&self) -> bool {
        Instant::now() < *self.excused_until.lock()
    }

    /// Adds a line to the journal. `service` is empty for what concerns all.
    pub fn note(&self, service: &str, what: impl std::fmt::Display) {
        let line = format!("{:7.1} s  {service:8}  {what}", self.began.elapsed().as_secs_f64());
        self.journal.lock().push((service.into(), line));
    }

    pub fn count(&self, what: &'static str) {
        *self.seen.lock().entry(what).or_default() += 1;
    }

    pub fn journal(&self) -> String {
        self.journal.lock().iter().map(|(_, line)| format!("{line}\n")).collect()
    }

    /// Reports a fault of the operator. The first of each kind is printed with what has led to it.
    pub fn find(&self, kind: &'static str, service: &str, details: impl std::fmt::Display) {
        self.note(service, format!("FOUND {kind}: {details}"));
        let mut findings = self.findings.lock();
        let count = findings.entry(kind).or_default();
        *count += 1;
        let journal = self.journal.lock();
        let related = journal.iter().rev().filter(|(about, _)| about.is_empty() || about == service);
        let lines: Vec<_> = related.take(if *count == 1 { CONTEXT_LINES } else { 1 }).collect();
        lines.iter().rev().for_each(|(_, line)| println!("{line}"));
    }
}
