//! Whole plans for small releases, written as one line each.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use shturval_api::{Address, Kind, PrunePolicy};
use shturval_util::json::text;

use super::write::marked;
use super::*;
use crate::deletion::{self, ObjectFacts, Purpose};
use crate::release::{Release, ReleaseName, State};

/// A release, its cluster, and a change to it.
struct Scene {
    target: Target,
    /// The objects of the revision that has worked.
    former: Vec<Value>,
    cluster: Vec<Value>,
    progress: Progress,
}

/// `Kind/name`, or `Kind/name=content`.
fn object(description: &str) -> Value {
    let (place, content) = description.split_once('=').unwrap_or((description, ""));
    let (kind, name) = place.split_once('/').unwrap();
    let api_version = match kind {
        "Job" => "batch/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "Widget" => "example.org/v1",
        _ => "v1",
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "data": {"content": content}})
}

fn objects(descriptions: &str) -> Vec<Value> {
    descriptions.split_whitespace().map(object).collect()
}

fn address(object: &Value) -> Address {
    let [api_version, name] = ["apiVersion", "kind"].map(|key| text(&object[key]).to_owned());
    let kind = Kind { api_version, plural: name.to_lowercase(), name, namespaced: true };
    Address { kind: kind.into(), namespace: "shop".into(), name: text(&object["metadata"]["name"]).into() }
}

fn facts(address: &Address) -> ObjectFacts {
    ObjectFacts { holds_data: deletion::holds_data(&address.kind), ..ObjectFacts::default() }
}

impl Scene {
    /// The cluster has just what the former revision has declared.
    fn new(operation: Operation, former: &str, wanted: &str) -> Self {
        let (release, former) = (ReleaseName::new("shop", "web"), objects(former));
        let cluster = former.iter().map(|object| marked(object, &address(object), &release)).collect();
        let purpose = if operation == Operation::Uninstall { Purpose::Uninstall } else { Purpose::Change };
        let objects = objects(wanted).into_iter().map(Arc::new).collect();
        let target = Target { release, operation, objects, purpose, ..Target::default() };
        Self { target, former, cluster, progress: Progress::default() }
    }

    fn upgrade(former: &str, wanted: &str) -> Self {
        Self::new(Operation::Upgrade, former, wanted)
    }

    fn hook(mut self, description: &str, events: &str, weight: i64, policy: Option<&str>) -> Self {
        let mut object = object(description);
        object["metadata"]["annotations"] = json!({
            "helm.sh/hook": events,
            "helm.sh/hook-weight": weight.to_string(),
            "helm.sh/hook-delete-policy": policy,
        });
        let (hook, position) = (Hook::of(&object, "hook.yaml", String::new()).unwrap(), self.target.hooks.len());
        self.target.hooks.push(ChartHook { position, hook, object: object.into() });
        self
    }

    /// Adds an object to the cluster that is no release's.
    fn beside(mut self, description: &str) -> Self {
        self.cluster.push(object(description));
        self
    }

    fn with(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    fn has_run(mut self, hook: usize, phase: Phase) -> Self {
        let run = HookRun::new(hook, phase, Timestamp::UNIX_EPOCH);
        self.progress.has_reached_hooks = true;
        self.progress.runs.push(HookRun { completed: Some(Timestamp::UNIX_EPOCH), ..run });
        self.with(|it| it.progress.phase = phase)
    }

    fn running(self, hook: usize) -> Self {
        let run = HookRun { is_made: true, ..HookRun::new(hook, Phase::Before, Timestamp::UNIX_EPOCH) };
        self.with(|it| it.progress.runs.push(run))
    }

    fn withdrawn(self, phase: Phase) -> Self {
        self.with(|it| (it.progress.is_withdrawn, it.progress.phase) = (true, phase))
    }

    fn inventory(&self) -> Inventory {
        let objects = self.former.iter().map(|object| object.to_string().into()).collect();
        let revision = Release { revision: 1, state: State::Deployed, objects, ..Release::default() };
        Inventory::new(&[revision.into()], Some(1), "shop")
    }

    /// What a survey would find.
    fn live(&self) -> Live {
        let find = |place: &Address| self.cluster.iter().find(|live| address(live) == *place);
        let sighting = |object: &Arc<Value>| {
            let (address, live) = (address(object), find(&address(object)));
            let is_foreign = live.is_some_and(|live| ReleaseName::owning(live).is_none());
            let ownership = is_foreign.then(|| Ownership::Foreign("it has no marks".into()));
            let live = live.cloned().map(Arc::new);
            Found::Known(Sighting { ownership, ..Sighting::new(address, live) })
        };
        let leaving = |declared: &Value| Leaving {
            declared: declared.clone().into(),
            has_worked: true,
            address: Some(address(declared)),
            uid: Ok(find(&address(declared)).map(|_| "uid".into())),
            created: Timestamp::UNIX_EPOCH,
            is_marked: true,
            is_going: false,
            is_pinned: false,
            facts: facts(&address(declared)),
        };
        let hook = |(index, hook): (usize, &ChartHook)| {
            let address = address(&hook.object);
            let (facts, is_foreign) = (find(&address).map(|_| facts(&address)), find(&address).is_some());
            (
                index,
                Found::Known(HookObject {
                    live: find(&address).cloned().map(Arc::new),
                    address,
                    facts,
                    stored: Ok(Vec::new()),
                    is_foreign,
                }),
            )
        };
        let is_leaving = |former: &&Value| self.target.objects.iter().all(|it| address(it) != address(former));
        Live {
            objects: self.target.objects.iter().map(sighting).collect(),
            leaving: self.former.iter().filter(is_leaving).map(leaving).collect(),
            hooks: self.target.hooks.iter().enumerate().map(hook).collect(),
        }
    }

    fn plan_with(&self, edit: impl FnOnce(&mut Live)) -> Plan {
        let mut live = self.live();
        edit(&mut live);
        plan(&self.target, &self.inventory(), &live, &self.progress)
    }

    fn plan(&self) -> Plan {
        self.plan_with(|_| {})
    }
}

/// The steps, with a bar between stages.
fn outline(plan: &Plan) -> String {
    let step = |step: &Step| match step.action {
        Action::Blocked(_) => format!("blocked {}", step.object.name),
        _ => format!("{} {}", step.verb(), step.object.name),
    };
    let stage = |stage: &Stage| stage.steps.iter().map(step).collect::<Vec<_>>().join(", ");
    plan.stages.iter().map(stage).collect::<Vec<_>>().join(" | ")
}

fn migration() -> Scene {
    Scene::upgrade("ConfigMap/a ConfigMap/old", "ConfigMap/a=2")
        .hook("Job/seed", "post-upgrade", 0, None)
        .hook("Job/migrate", "pre-upgrade,pre-install", 5, Some("hook-succeeded"))
        .hook("Secret/key", "pre-upgrade", -1, Some("hook-succeeded"))
        .hook("Job/backup", "pre-upgrade", 5, None)
        .hook("Job/farewell", "pre-delete", 0, None)
}

#[test]
fn the_steps_are_helms_without_the_needless_and_the_harmful() {
    let rest = "apply a | delete old | hook seed";
    let claim = || Scene::upgrade("", "").hook("PersistentVolumeClaim/data", "pre-upgrade", 0, Some("hook-succeeded"));
    let job = |policy| Scene::upgrade("", "").hook("Job/it", "pre-upgrade", 0, Some(policy));
    let uninstall = "Namespace/n Widget/w ConfigMap/c PersistentVolumeClaim/p Pod/d Service/s";
    for (scene, expected) in [
        (Scene::new(Operation::Install, "", "Secret/s ConfigMap/c"), "apply s, apply c".to_owned()),
        (Scene::upgrade("ConfigMap/a ConfigMap/b", "ConfigMap/a ConfigMap/b"), "".into()),
        (Scene::upgrade("ConfigMap/a ConfigMap/b", "ConfigMap/a ConfigMap/b=2"), "apply b".into()),
        (Scene::upgrade("ConfigMap/a", "ConfigMap/a").with(|it| it.cluster.clear()), "apply a".into()),
        (Scene::upgrade("ConfigMap/a", "ConfigMap/a").with(|it| it.cluster[0]["data"] = json!({})), "apply a".into()),
        (Scene::upgrade("", "ConfigMap/a=1 ConfigMap/b ConfigMap/a=2"), "apply b, apply a".into()),
        (Scene::upgrade("ConfigMap/a", "").with(|it| it.cluster.clear()), "".into()),
        (Scene::upgrade("PersistentVolumeClaim/p Secret/s", "Secret/t"), "apply t | keep p, delete s".into()),
        (
            Scene::upgrade("PersistentVolumeClaim/p", "").with(|it| it.target.prune = PrunePolicy::All),
            "delete p".into(),
        ),
        (Scene::upgrade("", "ConfigMap/a ConfigMap/b").beside("ConfigMap/a"), "blocked a, apply b".into()),
        (
            Scene::upgrade("Pod/a Pod/b", "Pod/a Pod/b=2").with(|it| it.target.extra.wait = Some("watcher")),
            "apply b | wait a, wait b".into(),
        ),
        (
            Scene::new(Operation::Uninstall, uninstall, ""),
            "delete s, delete d, delete p, delete c, delete n, delete w".into(),
        ),
        (migration(), format!("hook key | hook backup | hook migrate | delete migrate, delete key | {rest}")),
        (migration().with(|it| it.target.extra.no_hooks = true), "apply a | delete old".into()),
        (
            migration().has_run(2, Phase::Before).has_run(3, Phase::Before),
            format!("hook migrate | delete migrate, delete key | {rest}"),
        ),
        (migration().with(|it| it.progress.phase = Phase::Objects), rest.into()),
        (migration().has_run(0, Phase::After), "".into()),
        (migration().withdrawn(Phase::Before), "delete migrate, delete key | blocked key".into()),
        (
            migration().has_run(2, Phase::Before).running(3).withdrawn(Phase::Before),
            "hook backup | delete migrate, delete key | blocked migrate".into(),
        ),
        (job("hook-failed").has_run(0, Phase::Before).withdrawn(Phase::Before), "blocked it".into()),
        (migration().withdrawn(Phase::Objects), "blocked a".into()),
        (migration().withdrawn(Phase::After), "hook seed".into()),
        (Scene::upgrade("", "Job/a Job/b").with(|it| it.progress.made = [0].into()), "apply b".into()),
        (claim(), "hook data | delete data".into()),
        (claim().beside("PersistentVolumeClaim/data"), "keep data".into()),
        (job("before-hook-creation").beside("Job/it"), "hook it".into()),
        (job("hook-failed").beside("Job/it"), "blocked it".into()),
        (job("hook-failed").beside("Job/it").running(0), "hook it".into()),
    ] {
        assert_eq!(outline(&scene.plan()), expected);
    }
}

#[test]
fn an_object_that_cannot_be_read_holds_up_no_other() {
    let fault = FaultKind::Passing.because("the conversion webhook does not answer");
    let plan = Scene::upgrade("Widget/w Widget/old Pod/p", "Widget/w=2 Pod/p=2").plan_with(|live| {
        live.objects[0] = Found::Unreadable(fault.clone());
        live.leaving[0].uid = Err(fault.clone());
    });
    assert_eq!(outline(&plan), "blocked w, apply p | keep old");
    assert_eq!(plan.refusals().count(), 0);
}

#[test]
fn a_written_object_that_cannot_be_read_is_not_taken_for_ready() {
    let scene = Scene::upgrade("", "Pod/p")
        .with(|it| (it.target.extra.wait, it.progress.written) = (Some("watcher"), [0].into()));
    let plan =
        scene.plan_with(|live| live.objects[0] = Found::Unreadable(FaultKind::Passing.because("too many requests")));
    assert_eq!(outline(&plan), "blocked p");
}

#[test]
fn a_kind_that_is_not_served_is_refused_unless_the_change_brings_it() {
    let refusals = |scene: Scene| scene.plan_with(|live| live.objects[1] = Found::Unserved).refusals().count();
    assert_eq!(refusals(Scene::upgrade("", "ConfigMap/c Widget/w")), 1);
    assert_eq!(refusals(Scene::upgrade("", "CustomResourceDefinition/c Widget/w").with(defines_widgets)), 0);
}

#[test]
fn a_hook_cannot_wait_for_a_kind_that_comes_after_it() {
    let scene = Scene::upgrade("", "CustomResourceDefinition/c").with(defines_widgets);
    let plan =
        scene.hook("Widget/w", "pre-upgrade", 0, None).plan_with(|live| _ = live.hooks.insert(0, Found::Unserved));
    assert_eq!(plan.refusals().count(), 1);
}

fn defines_widgets(scene: &mut Scene) {
    let spec = json!({"group": "example.org", "names": {"kind": "Widget"}, "versions": [{"name": "v1"}]});
    Arc::make_mut(&mut scene.target.objects[0])["spec"] = spec;
}

#[test]
fn a_failed_hook_takes_those_that_have_succeeded_along() {
    let plan = migration().plan();
    let clean_up = |step: &Step| match &step.action {
        Action::Hook(hook) => Some(hook.clean_up.iter().map(|it| it.name.clone()).collect::<Vec<_>>().join(" ")),
        _ => None,
    };
    assert_eq!(plan.steps().filter_map(clean_up).collect::<Vec<_>>(), ["", "key", "key", ""]);
}

#[test]
fn a_refusal_counts_unless_another_step_may_cure_it() {
    use ObjectionKind::*;
    let alone = |wanted: &str| Scene::upgrade("", wanted);
    let after_job = || alone("Pod/x").hook("Job/prepare", "pre-upgrade", 0, None);
    let missing_account = "pods \"x\" is forbidden: serviceaccount \"runner\" not found";
    for (scene, kind, message, may_pass) in [
        (alone("Pod/x"), Untried(500), "", true),
        (alone("Pod/x"), Invalid, "", false),
        (after_job(), Invalid, "", false),
        (alone("Pod/x"), Immutable, "", false),
        (after_job(), Immutable, "", true),
        (alone("Pod/x").hook("Job/tidy", "post-upgrade", 0, None), Immutable, "", false),
        (alone("Pod/x"), NoNamespace, "", false),
        (alone("Namespace/shop Pod/x"), NoNamespace, "", true),
        (alone("Namespace/other Pod/x"), NoNamespace, "", false),
        (alone("ConfigMap/c Widget/x"), InvalidForCrd, "", false),
        (alone("CustomResourceDefinition/c Widget/x").with(defines_widgets), InvalidForCrd, "", true),
        (alone("ServiceAccount/runner Pod/x"), Denied, missing_account, true),
        (alone("ServiceAccount/other Pod/x"), Denied, missing_account, false),
        (alone("ConfigMap/x Pod/x"), Denied, "pods \"x\" is forbidden", false),
        (Scene::upgrade("ResourceQuota/q", "ResourceQuota/q=more Pod/x"), Denied, "exceeded quota", true),
        (Scene::upgrade("ResourceQuota/q", "ResourceQuota/q Pod/x"), Denied, "exceeded quota", false),
        (Scene::upgrade("Service/a", "Service/a=2 Service/x"), Invalid, "port is already allocated", true),
        (alone("Service/x"), Invalid, "port is already allocated", false),
        (alone("").hook("Service/x", "pre-upgrade", 0, None), Invalid, "port is already allocated", true),
        (alone("").hook("Job/x", "post-upgrade", 0, None), Denied, "exceeded quota", true),
        (alone("").hook("Job/x", "post-upgrade", 0, None), Denied, "violates PodSecurity", false),
    ] {
        let plan = scene.plan();
        let write = plan.steps().filter_map(Step::write).filter(|write| write.address.name == "x").last().unwrap();
        let objection = Objection { kind, message: message.into() };
        assert_eq!(
            may_be_cured(write, &objection, &scene.target, &plan, &[]),
            may_pass,
            "{kind:?}: {}",
            outline(&plan)
        );
    }
}
