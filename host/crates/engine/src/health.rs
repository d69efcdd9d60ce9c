//! Asks the health plugins in turn. The rules themselves are theirs.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use shturval_api::{Enforcement, FailurePolicy, Judged, ObjectRef, Opinion, Status, Verdict, group_of, names};
use shturval_policy::action::RECHECK;
use shturval_policy::checks::Line;
use shturval_policy::findings::Attributed;
use shturval_sandbox::{CallError, NamedCheck, Plugin, Selection, Subject, Target};
use shturval_util::units::sooner;

/// A plugin that may be skipped is asked about no further objects once it has run out of time on this many. Any other
/// has failed the service with the first.
const MAX_SKIPPED_TIMEOUTS: usize = 3;
/// Each time-out costs a core for its whole length, so the delay before the next try doubles up to this.
const LONGEST_AFTER_TIMEOUT: Duration = Duration::from_secs(2 * 60);
/// A verdict that has read the clock is made again after this long, and so shows within ten seconds.
pub(crate) const CLOCK_INTERVAL: Duration = Duration::from_secs(9);
/// The name under which a plugin is listed whose checks cannot be planned.
pub const PLAN: &str = "plan";
/// The same for one that does not load.
pub const LOAD: &str = "load";

/// The first opinion, and whose it is.
#[derive(Clone, Debug, Default)]
pub struct Assessment {
    /// None if no plugin has an opinion.
    pub verdict: Option<Verdict>,
    /// The plugin that gave the verdict.
    pub plugin: Option<Arc<str>>,
    /// The soonest that any plugin that was asked wants to be asked again.
    pub recheck: Option<Duration>,
    /// Whether the object is a workload with a Pod that has failed.
    pub has_failing_pod: bool,
    /// The calls that have run out of time, and were skipped.
    pub timeouts: Vec<CallError>,
    /// The opinions of the plugins that are observed or have a `for`, in order.
    pub remarks: Vec<Remark>,
    /// What holds if none of those counts, and whose verdict it is.
    pub(crate) fallback: Option<(Verdict, Arc<str>)>,
}

/// An opinion that may not count, or not yet.
#[derive(Clone, Debug)]
pub struct Remark {
    /// Whose it is.
    pub plugin: Arc<str>,
    /// False if the plugin is only observed.
    pub is_enforced: bool,
    /// The plugin's `for`.
    pub grace: Duration,
    /// None if the plugin has no opinion.
    pub verdict: Option<Verdict>,
}

impl Assessment {
    pub(crate) fn attributed(&self) -> Option<Attributed<'_>> {
        self.verdict.as_ref().zip(self.plugin.as_deref())
    }

    /// The verdict of a call that has failed.
    pub fn of_failure(error: CallError) -> Self {
        let (plugin, verdict) = (Arc::<str>::from(&*error.plugin), unknown(error));
        let fallback = Some((verdict.clone(), plugin.clone()));
        Self { verdict: Some(verdict), plugin: Some(plugin), fallback, ..Self::default() }
    }

    /// Whether the two differ in nothing but messages and delays.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let statuses = |it: &Self| -> Vec<_> {
            let remarks = it.remarks.iter().map(|remark| remark.verdict.as_ref());
            let own = [it.verdict.as_ref(), it.fallback.as_ref().map(|(verdict, _)| verdict)];
            remarks.chain(own).map(|verdict| verdict.map(|it| it.status)).collect()
        };
        self.plugin == other.plugin && statuses(self) == statuses(other)
    }

    /// Picks the verdict anew. `counting` says what each remark of an enforced plugin counts as.
    pub(crate) fn settle(&mut self, counting: impl Fn(&Remark) -> Option<Verdict>) {
        let mut enforced = self.remarks.iter().filter(|remark| remark.is_enforced);
        let first = enforced.find_map(|remark| Some((counting(remark)?, remark.plugin.clone())));
        (self.verdict, self.plugin) = first.or_else(|| self.fallback.clone()).unzip();
    }

    /// Returns whether the question is settled.
    fn record(&mut self, plugin: &Plugin, answer: Result<Opinion, CallError>) -> Result<bool, CallError> {
        let timeout = answer.as_ref().err().filter(|error| error.is_timeout).cloned();
        // After a time-out, the caller backs off.
        let skipped = Opinion { verdict: None, recheck: timeout.is_none().then_some(RECHECK) };
        self.timeouts.extend(timeout);
        let Opinion { verdict, recheck } = match plugin.tolerate(answer) {
            Err(error) if !counts_at_once(plugin) => Opinion { verdict: Some(unknown(error)), ..skipped },
            other => other?.unwrap_or(skipped),
        };
        self.recheck = sooner(self.recheck, recheck);
        let is_settled = if counts_at_once(plugin) {
            self.fallback = verdict.map(|verdict| (verdict, plugin.name.clone()));
            self.fallback.is_some()
        } else {
            let is_good = verdict.as_ref().is_some_and(|verdict| verdict.status.allows_readiness());
            let Plugin { name, is_enforced, grace, .. } = plugin;
            self.remarks.push(Remark { plugin: name.clone(), is_enforced: *is_enforced, grace: *grace, verdict });
            is_good && *is_enforced
        };
        self.settle(|remark| remark.verdict.clone());
        Ok(is_settled)
    }
}

/// False for a plugin that is observed or has a `for`. The plugins after it are asked too.
pub(crate) fn counts_at_once(plugin: &Plugin) -> bool {
    plugin.is_enforced && plugin.grace.is_zero()
}

/// Judges one object. `object` is JSON: the live object if it `exists`, or else the declared one.
/// `timeouts` are those on the service's other objects: a plugin that loops must not cost its time limit for each.
pub async fn of_object(
    selection: &Selection,
    subject: &Subject<'_>,
    reference: &ObjectRef,
    object: &str,
    exists: bool,
    timeouts: &[CallError],
) -> Result<Assessment, CallError> {
    let mut assessment = Assessment::default();
    if is_exempt(object) {
        return Ok(assessment);
    }
    for plugin in selection.plugins.iter().chain([&selection.defaults.health]).filter(|it| it.judges_objects()) {
        let answer = match reason_to_spare(plugin, timeouts) {
            Some(error) => Err(error),
            None => plugin.check_object(subject, reference, object, exists).await,
        };
        if assessment.record(plugin, answer)? {
            break;
        }
    }
    Ok(assessment)
}

/// Judges the service as a whole. Without a verdict here, the worst among the objects stands.
pub async fn of_service(
    selection: &Selection,
    subject: &Subject<'_>,
    objects: &[Judged<'_>],
) -> Result<Assessment, CallError> {
    let mut assessment = Assessment::default();
    for plugin in &selection.plugins {
        if plugin.judges_services() && assessment.record(plugin, plugin.check_service(subject, objects).await)? {
            break;
        }
    }
    Ok(assessment)
}

/// A check's result as it counts without `for`.
pub fn line(plugin: &Plugin, name: &str, verdict: &Verdict) -> Line {
    let mut line = Line::new(&plugin.name, name, verdict);
    line.shown.enforced = plugin.is_enforced;
    line.is_skipped = verdict.status == Status::Unknown && plugin.failure_policy == FailurePolicy::Ignore;
    line
}

/// One line for each plugin that has failed to load, so that its checks do not just vanish. Whether that holds the
/// service up is the selection's to say.
pub(crate) fn unloaded(selection: &Selection) -> impl Iterator<Item = Line> {
    selection.unloaded.iter().map(|(object, cause)| {
        let verdict = Verdict { status: Status::Unknown, message: format!("the plugin does not load: {cause}") };
        let mut line = Line::new(&object.name_any(), LOAD, &verdict);
        (line.shown.enforced, line.is_skipped) = (object.spec.enforcement == Enforcement::Enforce, true);
        line
    })
}

/// A call that has failed as a verdict.
pub fn unknown(error: CallError) -> Verdict {
    Verdict { status: Status::Unknown, message: error.cause }
}

/// Whether one of these checks is on objects of this kind, which is then not left unjudged.
pub fn covers<'a>(mut checks: impl Iterator<Item = &'a NamedCheck>, object: &ObjectRef) -> bool {
    checks.any(|check| match &check.target {
        Target::Objects(query) => {
            (group_of(&query.api_version), &query.kind) == (group_of(&object.api_version), &object.kind)
                && query.name.as_ref().is_none_or(|name| *name == object.name)
        }
        _ => false,
    })
}

/// How long to wait after this many time-outs in a row. None if there has been none.
pub(crate) fn backoff(timeouts: u32) -> Option<Duration> {
    Some(RECHECK.saturating_mul(2_u32.saturating_pow(timeouts.checked_sub(1)?)).min(LONGEST_AFTER_TIMEOUT))
}

/// The time-outs in an answer.
pub fn timeouts(answer: &Result<Assessment, CallError>) -> &[CallError] {
    match answer {
        Ok(assessment) => &assessment.timeouts,
        Err(error) if error.is_timeout => std::slice::from_ref(error),
        Err(_) => &[],
    }
}

fn reason_to_spare(plugin: &Plugin, timeouts: &[CallError]) -> Option<CallError> {
    let limit = if plugin.failure_policy == FailurePolicy::Ignore { MAX_SKIPPED_TIMEOUTS } else { 1 };
    let last = timeouts.iter().filter(|error| *error.plugin == *plugin.name).nth(limit - 1)?;
    let cause = format!("was not asked, because on another object it {}", last.cause);
    Some(CallError { plugin: last.plugin.clone(), cause, is_timeout: false })
}

/// Whether the object's health is to be ignored.
pub fn is_exempt(object: &str) -> bool {
    let annotated = |object: serde_json::Value| object["metadata"]["annotations"][names::HEALTH] == "ignore";
    object.contains(names::HEALTH) && serde_json::from_str(object).is_ok_and(annotated)
}
