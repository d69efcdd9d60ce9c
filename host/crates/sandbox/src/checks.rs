//! The functions of the interface for named checks.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use shturval_api::{Service, Status, Verdict};
use shturval_util::text;

use crate::bindings::checks;
use crate::bindings::probing::{Observation, Target};
use crate::calls::{Answer, describe, invoke, message};
use crate::grants::Access;
use crate::observe::observe;
use crate::plugin::{Call, CallError, Plugin, Reach, Subject};

/// The checks of one plugin for one service.
const MAX_CHECKS: usize = 1000;
const MAX_PATHS: usize = 100;
const MAX_NAME: usize = 63;
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(60);

/// One check that a plugin has planned for a service.
#[derive(Clone, PartialEq)]
pub struct NamedCheck {
    /// Unique within the plugin.
    pub name: String,
    /// What to look at.
    pub target: Target,
    /// How often to poll it.
    pub every: Duration,
    /// How long it may take.
    pub timeout: Duration,
    /// What the plugin judges it with, in place of its own settings.
    settings: Option<Arc<String>>,
    /// The paths in a JSON body that decide its status. None if all of the body may.
    pub(super) decisive: Option<Vec<Vec<String>>>,
}

impl NamedCheck {
    fn new(check: checks::Check) -> Result<Self> {
        let checks::Check { name, target, every_ms, timeout_ms, settings, decisive } = check;
        let [every, timeout] = [every_ms, timeout_ms].map(|millis| Duration::from_millis(millis.into()));
        let is_name = (1..=MAX_NAME).contains(&name.len()) && !name.contains(char::is_control);
        ensure!(is_name, "name: it must be one line of 1 to {MAX_NAME} bytes");
        ensure!(every >= SHORTEST_INTERVAL, "every: it must be at least {SHORTEST_INTERVAL:?}");
        ensure!(
            !timeout.is_zero() && timeout <= LONGEST_TIMEOUT,
            "timeout: it must be above 0 and at most {LONGEST_TIMEOUT:?}"
        );
        target.validate()?;
        // Without them, the plugin is only called more often.
        let decisive = decisive.filter(|paths| paths.len() <= MAX_PATHS);
        Ok(Self { name, target, every, timeout, settings: settings.map(Arc::from), decisive })
    }

    fn all(planned: Vec<checks::Check>) -> Result<Vec<Self>> {
        ensure!(planned.len() <= MAX_CHECKS, "there are more than the limit of {MAX_CHECKS} checks");
        let mut names = HashSet::new();
        let read = |check: checks::Check| {
            let place = format!("check {}", text::one_line(&check.name, MAX_NAME));
            ensure!(names.insert(check.name.clone()), "{place}: an earlier check has the same name");
            Self::new(check).context(place)
        };
        planned.into_iter().map(read).collect()
    }
}

impl Plugin {
    /// Whether it exports `checks`.
    pub fn has_checks(&self) -> bool {
        self.component.checks.is_some()
    }

    pub(super) async fn load_checks(&self) -> Answer<()> {
        self.call("load", Reach::Nothing(None), invoke!(checks.call_load()), Ok).await?;
        if !self.is_builtin {
            return Ok(());
        }
        // A built-in plans alike for every service, and leaves the limits to us.
        let about = describe(&Service::example(None));
        let planned = self.call("load", Reach::Nothing(None), invoke!(checks.call_plan(&about)), Ok).await?;
        NamedCheck::all(planned).map(drop).map_err(|error| CallError {
            plugin: self.name.to_string(),
            cause: format!("settings: {error:#}"),
            is_timeout: false,
        })
    }

    /// The plugin's checks of a service. The call can reach nothing.
    pub async fn plan(&self, service: &Service) -> Answer<Vec<NamedCheck>> {
        let about = describe(service);
        self.call("plan", Reach::Nothing(Some(service)), invoke!(checks.call_plan(&about)), NamedCheck::all).await
    }

    /// Whether another plugin would come to the same verdict on this check.
    pub fn judges_like(&self, other: &Self, check: &NamedCheck) -> bool {
        (&self.component.digest, &self.grants) == (&other.component.digest, &other.grants)
            && (check.settings.is_some() || self.settings == other.settings)
    }

    /// Looks at a check's target. No instance runs meanwhile, so a slow server holds nothing up.
    pub async fn observe(&self, subject: &Subject<'_>, check: &NamedCheck) -> Observation {
        // A built-in's targets are those that its settings name.
        let grants = if self.is_builtin { Arc::new(check.target.grants()) } else { self.grants.clone() };
        let access = Access::confined(grants, Some(subject.service), self.precedents.as_deref());
        observe(&access, &*subject.outside, &check.target, check.timeout).await
    }

    /// Judges what was found for a check.
    pub async fn judge(&self, subject: &Subject<'_>, check: &NamedCheck, found: Arc<Observation>) -> Answer<Verdict> {
        let (about, name) = (describe(subject.service), check.name.clone());
        let mut plugin = self.clone();
        plugin.settings = check.settings.clone().unwrap_or(plugin.settings);
        let read = |verdict: checks::Verdict| {
            let status = match verdict.status {
                checks::Status::Healthy => Status::Healthy,
                checks::Status::Suspended => Status::Suspended,
                checks::Status::Progressing => Status::Progressing,
                checks::Status::Missing => Status::Missing,
                checks::Status::Degraded => Status::Degraded,
                checks::Status::Unknown => Status::Unknown,
            };
            // A message that quotes a large reply must not cost the verdict.
            let masked = subject.outside.mask(verdict.message);
            Ok(Verdict { status, message: message(masked[..masked.floor_char_boundary(4096)].into(), Some(subject))? })
        };
        plugin.call("judge", Reach::Full(subject), invoke!(checks.call_judge(&about, &name, &found)), read).await
    }
}
