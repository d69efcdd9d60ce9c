//! A change that has not begun: its target, what the release has had, and the dry runs of its plan. `plan` and the
//! operator share all of it.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use shturval_api::{ExtraArgs, ObjectRef};
use shturval_cluster::trial;
use shturval_cluster::write::Written;
use shturval_helm::{Storage, StoredRevision, manifest, redact};
use shturval_policy::deletion::Purpose;
use shturval_policy::history::History;
use shturval_policy::plan::{
    self, Action, ChartHook, Fault, Found, Hook, Inventory, Live, Objection, Operation, Phase, Plan, Progress, Step,
    Target, Write,
};
use shturval_policy::release::Release;
use shturval_util::json::Values;

use crate::crds::ChartCrds;
use crate::shared::Sharing;
use crate::survey::{Survey, in_parallel};

/// All that a plan is made from, but for the live objects.
pub(crate) struct Draft<'a> {
    pub target: Target,
    inventory: Inventory,
    sharing: Sharing<'a>,
    survey: Survey<'a>,
}

/// The dry run of one write.
pub struct Trial {
    /// What has been tried.
    pub write: Write,
    /// The position of its object in the target. None for a hook.
    pub position: Option<usize>,
    /// Why the API server does not take it as things are.
    pub objection: Option<Objection>,
    /// Whether it may all the same, once the steps before it have been taken.
    pub may_be_cured: bool,
    /// Why it would be written another way.
    pub fallback: Option<String>,
    /// Whether it has turned out to change nothing.
    pub is_needless: bool,
}

impl<'a> Draft<'a> {
    /// A change that leaves the release with no objects. `crds` are those of the chart that is being deployed.
    pub fn new(sharing: Sharing<'a>, crds: Option<&'a ChartCrds<'a>>, operation: Operation, extra: &ExtraArgs) -> Self {
        let target = Target {
            release: sharing.release.clone(),
            operation,
            extra: extra.clone().with_implied_wait(),
            purpose: if operation == Operation::Uninstall { Purpose::Uninstall } else { Purpose::Change },
            prune: sharing.service.prune_policy().unwrap_or_default(),
            ..Target::default()
        };
        Self { target, inventory: Inventory::default(), sharing, survey: Survey::new(sharing, crds) }
    }

    /// The same with these objects, which a chart has rendered from these values.
    pub fn with_objects(mut self, objects: Vec<Arc<Value>>, values: &Values) -> Self {
        (self.target.objects, self.target.value_keys) = (objects, plan::value_keys(values).into());
        self
    }

    /// The same with those hooks that are for its operation, of the revision that has or gets this number.
    pub fn with_hooks(self, hooks: &[Hook], revision: u32) -> Result<Self> {
        self.with_salted_hooks(hooks, revision, "")
    }

    /// The same, for a revision whose number may have been used before.
    pub fn with_salted_hooks(mut self, hooks: &[Hook], revision: u32, salt: &str) -> Result<Self> {
        let events = [Phase::Before, Phase::After].map(|phase| self.target.operation.event(phase));
        for (position, hook) in hooks.iter().enumerate() {
            if events.iter().flatten().any(|event| hook.is_for(event)) {
                let mut objects = manifest::rendered_objects(&format!("# Source: {}\n{}", hook.path, hook.manifest))?;
                for (item, object) in objects.iter_mut().enumerate() {
                    let occasion = json!([self.target.release.name, revision, salt, events, position, item]);
                    plan::name_generated(object, &occasion);
                }
                let chart_hook = |object: Value| ChartHook { position, hook: hook.clone(), object: object.into() };
                self.target.hooks.extend(objects.into_iter().map(chart_hook));
            }
        }
        Ok(self)
    }

    /// The same after these revisions, of which `worked` was the last to work.
    pub fn after(mut self, revisions: &[Arc<Release>], worked: Option<&Arc<Release>>) -> Self {
        self.inventory = Inventory::new(revisions, worked.map(|it| it.revision), &self.target.release.namespace);
        self
    }

    /// The same after all revisions that may have objects, other than one that is `pending` for this very change.
    pub async fn after_history(mut self, history: &History, pending: Option<u32>) -> Result<Self> {
        let Sharing { cluster, release, .. } = self.sharing;
        let mut revisions = Storage::new(cluster, release).inventory(history).await?;
        revisions.retain(|revision| Some(revision.revision) != pending);
        self = self.after(&revisions, history.deployed.as_ref());
        let has_new_hooks = self.target.operation == Operation::Upgrade && !self.target.hooks.is_empty();
        if let Some(worked) = history.deployed.as_ref().filter(|_| has_new_hooks) {
            let stored = StoredRevision::fetch(cluster, &release.secret(worked.revision)).await?;
            self.inventory = self.inventory.with_hooks(stored.payload.hook_objects());
        }
        Ok(self)
    }

    /// Reads the cluster.
    pub async fn survey(&self, progress: &Progress) -> Live {
        Box::pin(self.survey.live(&self.target, &self.inventory, progress)).await
    }

    /// The steps that are left, given what a survey has found.
    pub fn plan_from(&self, live: &Live, progress: &Progress) -> Plan {
        plan::plan(&self.target, &self.inventory, live, progress)
    }

    /// The steps that are left, as the cluster is now.
    pub async fn plan(&self, progress: &Progress) -> Plan {
        self.plan_from(&self.survey(progress).await, progress)
    }

    /// Whether a change that has come this far has left the release as it was.
    pub fn has_changed_nothing(&self, progress: &Progress) -> bool {
        plan::has_changed_nothing(&self.target, &self.inventory, progress)
    }

    /// The steps that stop a hook of an earlier change, of which these objects are left.
    pub async fn plan_stop(&self, running: &[ObjectRef]) -> Result<Plan, Fault> {
        let outline = |ObjectRef { api_version, kind, namespace, name }: &ObjectRef| json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}});
        let (objects, mut known): (Vec<_>, _) = (running.iter().map(outline).collect(), Vec::new());
        for found in self.survey.places_of_hooks(&self.target, objects.iter().collect()).await {
            match found {
                Found::Known(object) => known.push(object),
                Found::Unserved => {}
                Found::Unreadable(fault) => return Err(fault),
            }
        }
        Ok(plan::stop(&self.target, &known))
    }

    /// Tries the writes that are `wanted`. `crds` are applied before the plan.
    pub async fn try_out(&self, plan: &Plan, crds: &[Value], wanted: impl Fn(&Write) -> bool) -> Vec<Trial> {
        let attempt = async |step: &Step, write: &Write| {
            let (position, result) = match step.action {
                Action::Apply(position, _) => (Some(position), trial::attempt(self.sharing.cluster, write).await),
                _ => (None, trial::attempt_anew(self.sharing.cluster, write).await),
            };
            let changes_nothing = |Written { object, .. }: &Written| {
                let is_same =
                    |field: &String| write.live.as_ref().is_some_and(|it| it.pointer(field) == object.pointer(field));
                !write.suspects.is_empty() && write.suspects.iter().all(is_same)
            };
            Trial {
                write: write.clone(),
                position,
                is_needless: result.as_ref().is_ok_and(changes_nothing),
                may_be_cured: result.as_ref().is_err_and(|it| plan::may_be_cured(write, it, &self.target, plan, crds)),
                fallback: result.as_ref().ok().and_then(|written| written.fallback.clone()),
                objection: result.err(),
            }
        };
        let writes = plan.steps().filter_map(|step| Some((step, step.write()?)));
        let due = writes.filter(|(_, write)| wanted(write));
        in_parallel(due.map(|(step, write)| attempt(step, write)).collect()).await
    }
}

impl Trial {
    /// Why the change had better not begin. It may quote a secret.
    pub fn refusal(&self) -> Option<String> {
        let objection = self.objection.as_ref().filter(|_| !self.may_be_cured)?;
        Some(format!("the API server refuses {}: {}", self.write.address, redact::without_dumps(&objection.message)))
    }
}
