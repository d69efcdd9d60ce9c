//! What passes between a service's pass and its monitor.

use std::sync::Arc;
use std::time::Instant;

use kube::ResourceExt;
use shturval_api::Identity;
use shturval_policy::action::Monitoring;
use shturval_policy::findings::{Check, Findings, Health};
use shturval_policy::history;
use shturval_policy::snapshot::Snapshot;
use shturval_sandbox::Selection;
use tokio::sync::{Mutex, watch};

/// What a monitor is to follow.
pub struct Assignment {
    /// The service and its release.
    pub snapshot: Snapshot,
    /// The plugins that judge it.
    pub selection: Selection,
    /// What to do about its objects.
    pub monitoring: Monitoring,
}

impl Assignment {
    /// Whether what was found under one holds under the other.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        let (a, b) = (&self.snapshot, &other.snapshot);
        (self.monitoring, &self.selection.id) == (other.monitoring, &other.selection.id)
            && (a.sources(), &a.release) == (b.sources(), &b.release)
            && (a.service.labels(), a.service.annotations()) == (b.service.labels(), b.service.annotations())
            && history::same_revisions(&a.history.records, &b.history.records)
    }
}

#[derive(Clone, Default)]
pub(super) struct Orders {
    /// Grows whenever earlier findings cease to apply.
    pub number: u64,
    pub assignment: Option<Arc<Assignment>>,
    /// When our Helm began, while it runs.
    pub changing_since: Option<Instant>,
    /// Counts those runs. After one, the watches may lag, and make a broken upgrade look healthy.
    pub changes: u64,
    pub resets: u64,
    /// The objects that a hook has deleted for a change that has yet to be made.
    pub spared: Vec<Identity>,
}

/// A monitor's latest findings, each with the number of the assignment that it was made under.
#[derive(Clone, Default)]
pub struct Report {
    findings: Findings,
    sync_number: u64,
    health_number: u64,
}

impl Report {
    /// Whether all has been looked at under this assignment or a later one.
    pub fn is_whole(&self, number: u64) -> bool {
        self.sync_number.min(self.health_number) >= number
    }

    /// The findings that are no older than this assignment. The others count as skipped.
    pub fn since(&self, number: u64) -> Findings {
        let mut findings = self.findings.clone();
        if self.sync_number < number {
            (findings.sync, findings.namespace) = Default::default();
        }
        if self.health_number < number {
            findings.health.check = Check::Skipped;
        }
        findings
    }
}

#[derive(Default)]
pub(super) struct Channels {
    pub orders: watch::Sender<Orders>,
    pub report: watch::Sender<Report>,
    /// Held during the write of a repair.
    pub repair: Mutex<()>,
}

impl Channels {
    pub fn report_sync(&self, number: u64, sync: Check, namespace: Check) {
        self.report.send_if_modified(|Report { findings, sync_number, .. }| {
            let is_news = number > *sync_number
                || (number == *sync_number && (&sync, &namespace) != (&findings.sync, &findings.namespace));
            if is_news {
                (*sync_number, findings.sync, findings.namespace) = (number, sync, namespace);
            }
            is_news
        });
    }

    pub fn report_health(&self, number: u64, mut health: Health) {
        self.report.send_if_modified(|Report { findings, health_number, .. }| {
            if health.check == Check::Skipped {
                health.is_rolling_out = findings.health.is_rolling_out;
            }
            let is_news = number > *health_number || (number == *health_number && health != findings.health);
            if is_news {
                (*health_number, findings.health) = (number, health);
            }
            is_news
        });
    }
}
