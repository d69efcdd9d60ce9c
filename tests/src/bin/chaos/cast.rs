//! The services of the run, and the folder of manifests that a user keeps for each.

use fastrand::Rng;
use shturval_tests::*;

pub const SERVICE: &str = "ShturvalServiceConfig";
pub const PATCH: &str = "ShturvalServicePatch";
/// A ClusterRole that several releases render.
pub const SHARED: &str = "shared-by-all";
/// Every password starts with this.
pub const PASSWORD: &str = "hunter2-";
pub const CRD: &str = "things.example.com";
/// The chart version that has the CRD in `crds/`. The others have it among their templates.
const WITH_CRDS_FOLDER: &str = "3.0.0";
const VERSIONS: [&str; 4] = ["1.0.0", "1.1.0", "2.0.0", WITH_CRDS_FOLDER];

/// What sets a service apart. Each has a Deployment and a claim.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trait {
    /// Its user asks for an uninstall now and then, which has to be refused.
    Critical,
    /// It is `manual` once it is installed.
    Manual,
    /// It depends on the critical service.
    Dependent,
    /// Its user makes it absent, or deletes it.
    Leaves,
    /// It brings a CRD, of which a user has an object.
    Crd,
    /// It renders the shared object. Such services take turns at Helm.
    Shares,
    Atomic,
    ChartHooks,
    JobHook,
    Probe,
    SecretValues,
    Rollouts,
}

/// One service.
pub struct Role {
    pub name: &'static str,
    traits: Vec<Trait>,
}

impl Role {
    pub fn has(&self, wanted: Trait) -> bool {
        self.traits.contains(&wanted)
    }

    /// `namespace/name` of its Deployment and ConfigMap.
    pub fn own(&self) -> String {
        format!("{0}/{0}", self.name)
    }
}

/// Without `has_extensions`, it leaves out the features that the first release lacks.
pub fn cast(has_extensions: bool) -> Vec<Role> {
    use Trait::*;
    let roles: [(_, &[_]); 10] = [
        ("network", &[Critical, ChartHooks, Shares]),
        ("manual", &[Manual]),
        ("database", &[Atomic, SecretValues]),
        ("things", &[Crd]),
        ("backup", &[JobHook, SecretValues, Leaves]),
        ("shop", &[Probe, Rollouts, SecretValues]),
        ("ingress", &[Rollouts, ChartHooks]),
        ("metrics", &[Rollouts, Shares]),
        ("guest", &[Leaves, Dependent, ChartHooks]),
        ("visitor", &[Leaves, Shares]),
    ];
    let is_usable = |it: &Trait| has_extensions || ![JobHook, Probe, SecretValues, Rollouts].contains(it);
    roles.map(|(name, traits)| Role { name, traits: traits.iter().copied().filter(is_usable).collect() }).into()
}

pub fn chart_with_crds_folder() -> Chart {
    Chart::app(WITH_CRDS_FOLDER).file("crds/things.yaml", crd().to_string())
}

fn crd() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "example.com",
        "scope": "Cluster",
        "names": {"kind": "Thing", "plural": "things"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": CRD}, "spec": spec})
}

/// What a ShturvalServiceConfig says.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub mode: &'static str,
    pub version: &'static str,
    /// Tells this spec from all others.
    pub serial: usize,
    /// False stands for a misspelt key, with which the chart renders neither its claim nor its CRD.
    pub renders_data: bool,
    /// Its Pods never become ready.
    pub is_bad: bool,
    pub retries: usize,
}

/// A service's manifests. Each is None if it is not there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Folder {
    pub spec: Option<Spec>,
    /// The value that the patch sets.
    pub patch: Option<usize>,
    /// The number in the Secret's password.
    pub password: Option<usize>,
}

/// The chart version and the values of a revision.
#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    pub version: String,
    pub values: Value,
}

impl std::fmt::Display for Content {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [serial, site, password, image] = ["serial", "site", "password", "image"].map(|key| &self.values[key]);
        write!(out, "{} with serial {serial}, site {site}, password {password} and image {image}", self.version)
    }
}

impl Folder {
    pub fn first(role: &Role) -> Self {
        let spec =
            Spec { mode: "auto", version: VERSIONS[0], serial: 0, renders_data: true, is_bad: false, retries: 0 };
        Self { spec: Some(spec), patch: Some(0), password: role.has(Trait::SecretValues).then_some(0) }
    }

    /// The same after an edit to one or more of its files. `serial` has not been used before.
    pub fn edited(&self, role: &Role, serial: usize, random: &mut Rng) -> Self {
        let Some(mut spec) = self.spec.clone() else {
            let first = Self::first(role);
            return Self { patch: Some(serial), password: first.password.and(Some(serial)), ..first };
        };
        let mut one_in = |count| random.usize(..count) == 0;
        let may_be_bad = role.has(Trait::Rollouts) || role.has(Trait::Atomic);
        let may_be_absent = role.has(Trait::Leaves) || role.has(Trait::Critical);
        let patch = match self.patch {
            Some(_) if one_in(8) => None,
            unchanged if one_in(3) => unchanged,
            _ => Some(serial),
        };
        let password = self.password.map(|unchanged| if one_in(2) { serial } else { unchanged });
        if spec.mode == "absent" || !one_in(4) {
            spec.serial = serial;
            spec.renders_data = !one_in(3);
            spec.is_bad = may_be_bad && one_in(if role.has(Trait::Atomic) { 8 } else { 2 });
            if may_be_absent {
                spec.mode = if spec.mode == "auto" && one_in(4) { "absent" } else { "auto" };
            }
            let versions = if role.has(Trait::Crd) { &VERSIONS[..] } else { &VERSIONS[..3] };
            spec.version = versions[random.usize(..versions.len())];
        }
        Self { spec: Some(spec), patch, password }
    }

    /// Whether it asks for the release to be uninstalled.
    pub fn is_leaving(&self) -> bool {
        self.spec.as_ref().is_none_or(|spec| spec.mode == "absent")
    }

    /// What a revision of it has. None if it asks for no release.
    pub fn content(&self, role: &Role) -> Option<Content> {
        let spec = self.spec.as_ref().filter(|spec| spec.mode == "auto")?;
        let mut values = spec.values(role);
        self.patch.iter().for_each(|site| values["site"] = json!(site));
        self.password.iter().for_each(|number| values["password"] = json!(password(*number)));
        Some(Content { version: spec.version.into(), values })
    }
}

fn password(number: usize) -> String {
    format!("{PASSWORD}{number:06}")
}

pub fn secret_manifest(role: &Role, number: usize) -> Value {
    let metadata = json!({"namespace": "default", "name": role.name});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": password(number)}})
}

pub fn patch_manifest(role: &Role, site: usize) -> Value {
    resource(PATCH, role.name, json!({"shturvalServiceConfigName": role.name, "customvalues": {"site": site}}))
}

impl Spec {
    pub fn manifest(&self, role: &Role) -> Value {
        let mut spec = json!({
            "mode": self.mode,
            "version": self.version,
            "iscritical": role.has(Trait::Critical),
            "customvalues": self.values(role),
        });
        let mut annotations = json!({"ops.shturval.tech/retry": self.retries.to_string()});
        if role.has(Trait::Dependent) {
            spec["dependency"] = json!(["network"]);
        }
        if role.has(Trait::Atomic) {
            spec["extraargs"] = json!({"atomic": "true", "timeout": "5s"});
        }
        if role.has(Trait::SecretValues) {
            let source = json!({"kind": "Secret", "namespace": "default", "name": role.name});
            spec["valuesFrom"] = json!([with(source, json!({"valuesKey": "password", "targetPath": "password"}))]);
        }
        if role.has(Trait::Rollouts) {
            for (key, value) in [("rollback", "auto"), ("rollout-timeout", "3s"), ("rollout-soak", "1s")] {
                annotations[format!("ops.shturval.tech/{key}")] = value.into();
            }
        }
        let mut manifest = World::service_manifest(role.name, spec);
        manifest["metadata"]["annotations"] = annotations;
        manifest
    }

    fn values(&self, role: &Role) -> Value {
        let mut objects = Vec::from_iter(role.has(Trait::Shares).then(shared_object));
        if self.renders_data {
            objects.push(claim());
            objects.extend((role.has(Trait::Crd) && self.version != WITH_CRDS_FOLDER).then(crd));
        }
        let image = if self.is_bad { "broken" } else { "app" };
        let mut values = json!({"serial": self.serial, "replicas": 1, "image": image, "objects": objects});
        if role.has(Trait::ChartHooks) {
            values["hooks"] = json!({"pre-upgrade": "hook", "pre-delete": "hook"});
        }
        values
    }
}

fn shared_object() -> Value {
    let metadata = json!({"name": SHARED, "annotations": {"werf.io/ownership": "anyone"}});
    json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata})
}

fn claim() -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec})
}
