//! The operator's rights, of which single ones can be withdrawn.

use parking_lot::Mutex;
use shturval_tests::*;

const NAME: &str = "limited";
const READING: &[&str] = &["get", "list", "watch"];
pub const WATCHING: &[&str] = &["list", "watch"];
const WRITING: &[&str] = &["create", "update", "patch"];
const DELETING: &[&str] = &["delete"];
const FOR_ROLES: &[&str] = &["bind", "escalate"];

/// What is withdrawn together.
pub const VERBS: [&[&str]; 4] = [READING, WATCHING, WRITING, DELETING];
/// The resources that the operator or its Helm use in the run.
pub const RESOURCES: [&str; 14] = [
    "secrets",
    "configmaps",
    "persistentvolumeclaims",
    "namespaces",
    "pods",
    "events",
    "deployments",
    "jobs",
    "clusterroles",
    "customresourcedefinitions",
    "shturvalserviceconfigs",
    "shturvalserviceconfigs/status",
    "shturvalservicepatches",
    "shturvalplugins",
];

/// A resource, with the verbs that may not be used on it.
pub type Withdrawal = (&'static str, &'static [&'static str]);

/// A ClusterRole that allows all but what is withdrawn.
pub struct Permissions {
    api: Api,
    /// RBAC cannot forbid, so the role has to name every resource.
    resources: Vec<String>,
    withdrawn: Mutex<Vec<Withdrawal>>,
}

impl Permissions {
    pub fn grant(api: &Api) -> Self {
        let groups = api.read("/apis").unwrap();
        let versions = items(&groups["groups"]).iter().flat_map(|group| items(&group["versions"]));
        let paths = versions.map(|it| format!("/apis/{}", text(&it["groupVersion"]))).chain(["/api/v1".into()]);
        let served = paths.flat_map(|path| items(&api.read(&path).unwrap()["resources"]).to_vec());
        let resources = served.map(|resource| text(&resource["name"]).into()).chain(["things".into()]).collect();
        let permissions = Self { api: api.clone(), resources, withdrawn: Mutex::default() };
        permissions.edit(|_| ());
        api.apply(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": NAME},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": NAME},
            "subjects": [{"kind": "User", "name": NAME}],
        }));
        permissions
    }

    /// Takes a right away for as long as `meanwhile` runs.
    pub fn without(&self, withdrawal: Withdrawal, meanwhile: impl FnOnce()) {
        self.edit(|withdrawn| withdrawn.push(withdrawal));
        meanwhile();
        self.edit(|withdrawn| _ = withdrawn.remove(withdrawn.iter().position(|it| *it == withdrawal).unwrap()));
    }

    fn edit(&self, change: impl FnOnce(&mut Vec<Withdrawal>)) {
        let mut withdrawn = self.withdrawn.lock();
        change(&mut withdrawn);
        let rule = |verb: &&str| {
            let is_allowed = |name: &&String| !withdrawn.iter().any(|(it, verbs)| it == name && verbs.contains(verb));
            let resources: Vec<_> = self.resources.iter().filter(is_allowed).collect();
            json!({"apiGroups": ["*"], "resources": resources, "verbs": [verb]})
        };
        let verbs = [READING, WRITING, DELETING, FOR_ROLES].concat();
        let role = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": NAME},
            "rules": verbs.iter().map(rule).collect::<Value>(),
        });
        eventually("the role is applied", || self.api.try_apply(&role));
    }
}
