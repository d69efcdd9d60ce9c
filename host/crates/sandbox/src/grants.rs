//! What a plugin may reach. Every refusal says which grant would allow it.

use std::sync::Arc;

use serde_json::Value;
use shturval_api::urls::{address_of, parse_address, parse_http_url};
use shturval_api::{Grants, KindGrant, ObjectRef, Service, group_of, names};
use shturval_util::{json, secrets};

use crate::confinement::{self, Precedents, TRUST_ADVICE};
use crate::outside::Outside;

/// How the name of each Secret starts in which Helm stores a revision, with its values.
const RELEASE_SECRET: &str = "sh.helm.release.";

/// A plugin's grants for one service.
#[derive(Clone)]
pub struct Access {
    grants: Arc<Grants>,
    /// For a confined plugin, the grants of the cluster's own.
    precedents: Option<Vec<Arc<Grants>>>,
    pub service: String,
    pub namespace: String,
}

/// A kind as a request names it.
#[derive(Clone, Copy, PartialEq)]
pub struct GroupKind<'a>(&'a str, &'a str);

const SECRET: GroupKind = GroupKind("", "Secret");
const REPOSITORY: GroupKind = GroupKind("ops.shturval.tech", "ShturvalRepoConfig");

impl<'a> GroupKind<'a> {
    pub fn new(api_version: &'a str, kind: &'a str) -> Self {
        Self(group_of(api_version), kind)
    }

    fn grants(self, all: &'a [KindGrant]) -> impl Iterator<Item = &'a KindGrant> {
        all.iter().filter(move |grant| GroupKind(&grant.group, &grant.kind) == self)
    }

    fn is_release(self, name: &str) -> bool {
        self == SECRET && name.starts_with(RELEASE_SECRET)
    }
}

impl Access {
    pub fn new(grants: Arc<Grants>, service: Option<&Service>) -> Self {
        let (name, namespace) = service.map(|it| (it.name(), it.location())).unwrap_or_default();
        Self { grants, precedents: None, service: name.into(), namespace: namespace.into() }
    }

    /// The same for a plugin that may be confined.
    pub fn confined(grants: Arc<Grants>, service: Option<&Service>, precedents: Option<&Precedents>) -> Self {
        Self { precedents: precedents.map(|all| all.of(service)), ..Self::new(grants, service) }
    }

    pub(super) fn is_confined(&self) -> bool {
        self.precedents.is_some()
    }

    /// Whether a confined plugin may use this address and this Secret together.
    pub fn check_precedent(&self, address: Option<&str>, secret: Option<&str>) -> Result<(), String> {
        let Some((precedents, wanted)) = self.precedents.as_ref().zip(address.or(secret)) else { return Ok(()) };
        let allows = |grants: &Arc<Grants>| {
            let known = Self { grants: grants.clone(), precedents: None, ..self.clone() };
            address.is_none_or(|it| known.check_address(it).is_ok())
                && secret.is_none_or(|it| known.check_secret(it).is_ok())
        };
        let refusal = || format!("it is not run, because only the files use {wanted} like this; {TRUST_ADVICE}");
        precedents.iter().any(allows).then_some(()).ok_or_else(refusal)
    }

    /// An object as JSON, from which a confined plugin learns no secret.
    pub fn without_secrets(&self, object: String, outside: &dyn Outside) -> String {
        if !self.is_confined() {
            return object;
        }
        confinement::hide(&serde_json::from_str(&object).unwrap_or_default(), outside).to_string()
    }

    fn fill(&self, text: &str) -> String {
        text.replace("${name}", &self.service).replace("${namespace}", &self.namespace)
    }

    fn names(&self, grants: &[KindGrant], kind: GroupKind, name: &str) -> bool {
        kind.grants(grants).flat_map(|grant| grant.names.iter().flatten()).any(|granted| self.fill(granted) == name)
    }

    fn covers(&self, grants: &[KindGrant], kind: GroupKind, name: &str) -> bool {
        self.names(grants, kind, name) || (!kind.is_release(name) && kind.grants(grants).any(|it| it.names.is_none()))
    }

    /// `verb` names the list in `spec.grants`. Without a `name`, any grant of the kind will do.
    fn check(
        &self,
        (verb, grants): (&str, &[KindGrant]),
        kind: GroupKind,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<(), String> {
        let entry = || format!("group: {:?}, kind: {}", kind.0, kind.1);
        if kind.grants(grants).next().is_none() {
            return Err(format!("grants.{verb} lacks {{{}}}", entry()));
        }
        let home = &self.namespace;
        if let Some(other) = namespace.filter(|namespace| !namespace.is_empty() && namespace != home) {
            return Err(format!("namespace {other} is not granted; a plugin may {verb} only in the service's, {home}"));
        }
        match name.filter(|name| !self.covers(grants, kind, name)) {
            Some(name) => Err(format!("grants.{verb} lacks {{{}, names: [{name}]}}", entry())),
            None => Ok(()),
        }
    }

    pub fn check_read(&self, kind: GroupKind, namespace: Option<&str>, name: Option<&str>) -> Result<(), String> {
        if self.is_confined() && kind.0 == names::GROUP {
            return Err(format!("the inline values and settings of the cluster may be secret; {TRUST_ADVICE}"));
        }
        self.check(("read", &self.grants.read), kind, namespace, name)
    }

    pub fn check_write(&self, object: &ObjectRef) -> Result<(), String> {
        let kind = GroupKind::new(&object.api_version, &object.kind);
        self.check(("write", &self.grants.write), kind, object.namespace.as_deref(), Some(&object.name))
    }

    /// Whether the operator may use this Secret on the plugin's behalf.
    pub fn check_secret(&self, name: &str) -> Result<(), String> {
        if self.covers(&self.grants.read, SECRET, name) { Ok(()) } else { self.check_listed_secret(name) }
    }

    /// The same by `grants.secrets` alone.
    pub fn check_listed_secret(&self, name: &str) -> Result<(), String> {
        match self.grants.secrets.iter().any(|granted| self.fill(granted) == name) {
            true => Ok(()),
            false => Err(format!("grants.secrets lacks {name}")),
        }
    }

    pub fn check_url(&self, url: &str) -> Result<(), String> {
        let address = address_of(&parse_http_url(url).map_err(|error| format!("the URL {error}"))?);
        self.check_address(&address).and(self.check_precedent(Some(&address), None))
    }

    pub fn check_address(&self, address: &str) -> Result<(), String> {
        let wanted = parse_address(address);
        match wanted.is_some() && self.grants.http.iter().any(|granted| parse_address(&self.fill(granted)) == wanted) {
            true => Ok(()),
            false => Err(format!("grants.http lacks {address}")),
        }
    }

    /// What the plugin may see of the answer to a read. Each object is JSON.
    pub fn sift(&self, kind: GroupKind, objects: Vec<String>) -> Vec<String> {
        let is_whole_kind = kind.grants(&self.grants.read).any(|grant| grant.names.is_none());
        if is_whole_kind && ![SECRET, REPOSITORY].contains(&kind) {
            return objects;
        }
        let sift = |text: String| {
            let object: Value = serde_json::from_str(&text).ok()?;
            let name = json::text(&object["metadata"]["name"]);
            self.covers(&self.grants.read, kind, name).then(|| self.visible(kind, name, &text))
        };
        objects.into_iter().filter_map(sift).collect()
    }

    /// The object without the secrets in it that are not granted.
    pub fn visible(&self, kind: GroupKind, name: &str, text: &str) -> String {
        let blank: fn(&mut Value) = match kind {
            SECRET if self.is_confined() || !self.covers(&self.grants.read, kind, name) => {
                |it| secrets::replace_data(it, "")
            }
            REPOSITORY if !self.names(&self.grants.read, kind, name) => blank_repository,
            _ => return text.into(),
        };
        let mut object: Value = serde_json::from_str(text).unwrap_or_default();
        json::remove(&mut object, &json::child("/metadata/annotations", names::LAST_APPLIED));
        blank(&mut object);
        object.to_string()
    }
}

fn blank_repository(repository: &mut Value) {
    if let Some(password) = repository.pointer_mut("/spec/password") {
        *password = "".into();
    }
    // A token may stand in the place of the user.
    if let Some(text) = repository.pointer_mut("/spec/url").filter(|text| json::text(text).contains('@')) {
        let url = url::Url::parse(json::text(text).trim()).ok();
        let bare = url.and_then(|mut url| url.set_password(None).and(url.set_username("")).ok().map(|()| url));
        *text = bare.map(String::from).unwrap_or_default().into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn access(grants: Value) -> Access {
        Access::new(Arc::new(serde_json::from_value(grants).unwrap()), Some(&Service::example(Some("shop"))))
    }

    #[test]
    fn an_address_is_granted_by_its_real_host_and_port() {
        let access = access(json!({"http": ["Kafka.svc:80", "[::1]:8443", "${name}.${namespace}.svc:443"]}));
        for (url, is_granted) in [
            ("http://kafka.svc/metrics", true),
            ("http://KAFKA.svc:80", true),
            ("https://[::1]:8443/", true),
            ("https://example.shop.svc/", true),
            ("https://other.shop.svc/", false),
            ("https://kafka.svc/", false),
            ("http://kafka.svc:81/", false),
            ("http://kafka.svc:80@other.example/", false),
            ("http://kafka.svc.other.example/", false),
            ("file://kafka.svc/etc/passwd", false),
        ] {
            assert_eq!(access.check_url(url).is_ok(), is_granted, "{url}");
        }
    }

    #[test]
    fn only_names_reach_a_release_secret() {
        let release = "sh.helm.release.v1.shop.v1";
        for (names, seen) in [
            (json!(null), vec!["a", "example-b"]),
            (json!(["${name}-b"]), vec!["example-b"]),
            (json!([release]), vec![release]),
            (json!([]), vec![]),
        ] {
            let grant = json!([{"kind": "Secret", "names": names}]);
            let access = access(json!({"read": grant, "write": grant}));
            for name in ["a", "example-b", release] {
                let object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
                let reached = [
                    access.check_read(SECRET, None, Some(name)).is_ok(),
                    access.check_write(&ObjectRef::of(&object)).is_ok(),
                    !access.sift(SECRET, vec![object.to_string()]).is_empty(),
                ];
                assert_eq!(reached, [seen.contains(&name); 3], "{name} under {names}");
            }
        }
    }

    #[test]
    fn only_names_reach_the_password_of_a_repository() {
        let metadata = json!({"name": "main", "annotations": {names::LAST_APPLIED: "hunter2"}});
        let spec = json!({"url": "https://me:hunter2@charts.example/", "password": "hunter2"});
        let repository = json!({"metadata": metadata, "spec": spec}).to_string();
        for (names, count) in [(json!(null), 0), (json!(["main"]), 3)] {
            let access = access(json!({"read": [{"group": REPOSITORY.0, "kind": REPOSITORY.1, "names": names}]}));
            let seen = access.sift(REPOSITORY, vec![repository.clone()]).concat();
            assert!(seen.contains("charts.example") && seen.matches("hunter2").count() == count, "{seen}");
        }
    }
}
