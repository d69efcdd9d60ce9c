//! Who has written which fields of an object, as its `managedFields` say.

use serde_json::{Value, json};
use shturval_api::names;
use shturval_util::json::{entries, items, map_at, text};

/// The field managers of the tools with which people edit objects. Each may go on, as in `kubectl-edit`.
/// A browser's requests have the name `Mozilla`.
const PEOPLES_TOOLS: [&str; 6] = ["kubectl", "oc", "k9s", "dashboard", "headlamp", "Mozilla"];
/// The name under which Flux runs Helm.
const FLUX: &str = "helm-controller";
/// Argo CD's, which has applied the same manifest before a release took the object over.
const ARGO: [&str; 2] = ["argocd-controller", "argocd-application-controller"];
/// Gets the fields of an object whose `managedFields` were cleared, whoever had written them.
const NOBODY: &str = "before-first-apply";
/// Owns a Secret's `data` as such, and none of its keys.
const DATA_KEEPER: &str = "shturval-operator-data";

/// What is behind a field manager.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Author {
    /// Helm, also inside Flux, or the operator in Helm's name.
    Helm,
    /// Somebody's kubectl, or a tool like it.
    Person,
    /// Any other program.
    Controller,
    /// There is no telling.
    Unknown,
}

impl Author {
    /// The author behind an entry of `managedFields`.
    pub fn of(entry: &Value) -> Self {
        let manager = text(&entry["manager"]);
        let is_tool = |tool: &&str| {
            manager.strip_prefix(*tool).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.']))
        };
        match manager {
            names::HELM_MANAGER | FLUX => Self::Helm,
            NOBODY => Self::Unknown,
            _ if PEOPLES_TOOLS.iter().any(is_tool) => Self::Person,
            _ => Self::Controller,
        }
    }
}

/// The entries of an object's `managedFields`.
pub fn of(object: &Value) -> &[Value] {
    items(&object["metadata"]["managedFields"])
}

/// Whether Helm has applied the object server-side, and owns the field at this pointer into its `fieldsV1`.
pub fn is_applied_by_helm(object: &Value, field: &str) -> bool {
    of(object).iter().any(|it| is_helms(it) && it["operation"] == "Apply" && it["fieldsV1"].pointer(field).is_some())
}

/// Whether Helm has written any field of the object, in any way.
pub(crate) fn is_written_by_helm(object: &Value) -> bool {
    of(object).iter().any(|entry| Author::of(entry) == Author::Helm)
}

/// Whether Helm owns the field at this pointer into its `fieldsV1`, however it has written it.
pub(crate) fn is_owned_by_helm(object: &Value, field: &str) -> bool {
    of(object).iter().any(|entry| is_helms(entry) && entry["fieldsV1"].pointer(field).is_some())
}

/// Whether a person or another program has written that field.
pub(crate) fn has_other_author(object: &Value, field: &str) -> bool {
    let is_others = |entry: &&Value| matches!(Author::of(entry), Author::Person | Author::Controller);
    of(object).iter().filter(is_others).any(|entry| entry["fieldsV1"].pointer(field).is_some())
}

fn is_helms(entry: &Value) -> bool {
    Author::of(entry) == Author::Helm && entry["subresource"].is_null()
}

/// The `managedFields` in which Helm's apply owns all that Helm has written, and `more`. None if it does already.
///
/// To the API server `helm` by Apply and `helm` by Update are two owners, and an apply removes only the fields that
/// it alone has. So Argo CD also gives up those that it shares with Helm.
pub fn united(object: &Value, more: Option<Value>) -> Option<Vec<Value>> {
    let (helms, mut united): (Vec<_>, Vec<_>) = of(object).iter().cloned().partition(is_helms);
    let mut one = helms.iter().max_by_key(|entry| (entry["operation"] == "Apply", text(&entry["time"])))?.clone();
    (one["manager"], one["operation"]) = (names::HELM_MANAGER.into(), "Apply".into());
    // Fields cannot be carried from one version of an API to another.
    let alike = helms.iter().filter(|entry| entry["apiVersion"] == one["apiVersion"]);
    let sets: Vec<_> = alike.map(|entry| &entry["fieldsV1"]).chain(&more).collect();
    sets.into_iter().for_each(|fields| add_fields(&mut one["fieldsV1"], fields));
    let others = united.clone();
    let is_former_owner =
        |entry: &&mut Value| ARGO.contains(&text(&entry["manager"])) && entry["apiVersion"] == one["apiVersion"];
    united.iter_mut().filter(is_former_owner).for_each(|entry| remove_fields(&mut entry["fieldsV1"], &one["fieldsV1"]));
    let keeper = data_keeper(object, &one, &united);
    let is_changed = helms != [one.clone()] || united != others || keeper.is_some();
    united.extend([one].into_iter().chain(keeper));
    is_changed.then_some(united)
}

/// An apply of `stringData` leaves `data` out. If Helm alone owns something in that, the API server removes it whole,
/// with the keys that nobody owns: those that others have applied as `stringData`. Another owner prevents that.
fn data_keeper(object: &Value, helms: &Value, others: &[Value]) -> Option<Value> {
    let owned = helms["fieldsV1"].get("f:data").filter(|_| object["kind"] == "Secret")?;
    let has_other_keys = entries(&object["data"]).any(|(key, _)| owned.get(format!("f:{key}")).is_none());
    let has_other_owner = others.iter().any(|entry| entry["fieldsV1"].get("f:data").is_some());
    (has_other_keys && !has_other_owner).then(|| {
        json!({"manager": DATA_KEEPER, "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": {"f:data": {}}})
    })
}

/// In a field set, an empty map stands for the field itself, and so does the key `.` beside others.
fn add_fields(set: &mut Value, more: &Value) {
    let is_leaf = |fields: &Value| entries(fields).next().is_none();
    for (key, more) in entries(more) {
        let fields = map_at(set, &[]).entry(key).or_insert_with(|| more.clone());
        if is_leaf(fields) != is_leaf(more) {
            map_at(fields, &[]).insert(".".into(), json!({}));
        }
        add_fields(fields, more);
    }
}

fn remove_fields(set: &mut Value, less: &Value) {
    map_at(set, &[]).retain(|key, fields| {
        let Some(less) = less.get(key) else { return true };
        remove_fields(fields, less);
        entries(fields).next().is_some()
    });
}

#[cfg(test)]
mod tests {
    use shturval_util::yaml;

    use super::*;

    fn object(entries: &[(&str, &str, &str)]) -> Value {
        let entry = |(manager, operation, fields): &(&str, &str, &str)| json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": yaml::parse(fields).unwrap()});
        json!({"metadata": {"managedFields": entries.iter().map(entry).collect::<Value>()}})
    }

    #[test]
    fn people_are_told_from_controllers_by_their_tools() {
        for (manager, author) in [
            ("kubectl", Author::Person),
            ("kubectl-client-side-apply", Author::Person),
            ("kubectl.exe", Author::Person),
            ("oc", Author::Person),
            ("octavia", Author::Controller),
            ("node-fetch", Author::Controller),
            ("pilot-discovery", Author::Controller),
            ("helm", Author::Helm),
            ("before-first-apply", Author::Unknown),
        ] {
            assert_eq!(Author::of(&json!({"manager": manager})), author, "{manager}");
        }
    }

    #[test]
    fn helms_entries_become_one_apply_and_the_others_stay() {
        let (other, applied) = (("other", "Update", "{f:x: {}}"), |fields| ("helm", "Apply", fields));
        for (before, more, after) in [
            (vec![other], None, None),
            (vec![applied("{f:a: {}}"), other], None, None),
            (vec![applied("{f:a: {}}")], Some("{f:a: {}}"), None),
            (vec![("helm", "Update", "{f:a: {}}"), other], None, Some(vec![other, applied("{f:a: {}}")])),
            (
                vec![applied("{f:a: {}}"), ("helm", "Update", "{f:a: {f:b: {}}}")],
                Some("{f:c: {}}"),
                Some(vec![applied("{f:a: {.: {}, f:b: {}}, f:c: {}}")]),
            ),
        ] {
            let found = united(&object(&before), more.map(|more| yaml::parse(more).unwrap()));
            assert_eq!(found, after.map(|after| of(&object(&after)).to_vec()), "{before:?}");
        }
    }
}
