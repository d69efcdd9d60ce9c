//! What people have added to an object, which `drift: strict` removes.

use serde_json::Value;
use shturval_api::names;
use shturval_util::json::{self, child, entries, items};

use super::declared::ignored_fields;
use crate::managers::{self, Author};

/// What people and their scripts write in order to operate an object, and not to configure it.
const OPERATING_KEYS: [&str; 6] = [
    "caBundle",
    "kubectl.kubernetes.io/restartedAt",
    "kubernetes.io/change-cause",
    names::LAST_APPLIED,
    names::RESOURCE_POLICY,
    "deployment.kubernetes.io/revision",
];
/// Removing these would delete, resume or rescale something.
const OPERATING_FIELDS: [&str; 6] =
    ["/metadata/finalizers", "/metadata/ownerReferences", "/spec/paused", "/spec/replicas", "/spec/suspend", "/status"];

/// The JSON pointers of the fields and list items that `declared` lacks, and that only people have written.
/// `live` has its `managedFields`. Later items come first, so that removing one does not move the next.
pub fn additions(declared: &Value, live: &Value, ignored: &[String]) -> Vec<String> {
    let sets = managers::of(live).iter().map(|entry| (Author::of(entry), &entry["fieldsV1"])).collect();
    let operating = OPERATING_FIELDS.map(String::from).into();
    let spared = [ignored_fields(declared), ignored_fields(live), ignored.into(), operating].concat();
    let mut search = Search { spared, found: Vec::new() };
    search.visit(&Field { declared, live, pointer: String::new(), sets });
    search.found.reverse();
    search.found
}

/// One place in the object.
struct Field<'a> {
    /// Null if it is not declared.
    declared: &'a Value,
    live: &'a Value,
    pointer: String,
    /// What each manager owns here and below.
    sets: Vec<(Author, &'a Value)>,
}

impl<'a> Field<'a> {
    fn children(&self) -> Vec<Field<'a>> {
        let below = |is_it: &dyn Fn(&str) -> bool| -> Vec<_> {
            let owned =
                |(author, set): &(Author, &'a Value)| Some((*author, entries(set).find(|(key, _)| is_it(key))?.1));
            self.sets.iter().filter_map(owned).collect()
        };
        let fields = entries(self.live).map(|(key, live)| {
            let name = format!("f:{key}");
            let sets = self.sets.iter().filter_map(|(author, set)| Some((*author, set.get(&name)?))).collect();
            Field { declared: &self.declared[key], live, pointer: child(&self.pointer, key), sets }
        });
        let list_items = items(self.live).iter().enumerate().filter_map(|(index, live)| {
            let (key, _) = self.sets.iter().flat_map(|(_, set)| entries(set)).find(|(key, _)| is_item(key, live))?;
            let declared = items(self.declared).iter().find(|item| is_item(key, item)).unwrap_or(&Value::Null);
            Some(Field { declared, live, pointer: format!("{}/{index}", self.pointer), sets: below(&|it| it == key) })
        });
        fields.chain(list_items).collect()
    }
}

/// Whether a key of a field set, such as `k:{"name":"a"}` or `v:"a"`, stands for this item.
/// A manifest may leave a part of the key, such as a port's protocol, to the server's default.
fn is_item(key: &str, item: &Value) -> bool {
    let Some((form, Ok(identity))) = key.split_once(':').map(|(form, it)| (form, serde_json::from_str::<Value>(it)))
    else {
        return false;
    };
    match form {
        "k" => entries(&identity).all(|(name, value)| match item.get(name).filter(|it| !it.is_null()) {
            Some(found) => json::same(found, value),
            None => value == "TCP" || value == "",
        }),
        _ => form == "v" && json::same(&identity, item),
    }
}

struct Search {
    spared: Vec<String>,
    found: Vec<String>,
}

impl Search {
    /// Returns whether something at or below the field is spared.
    fn visit(&mut self, field: &Field) -> bool {
        if self.is_spared(&field.pointer) {
            return true;
        }
        if !field.sets.iter().any(|(author, _)| *author == Author::Person) {
            return false;
        }
        let before = self.found.len();
        let has_spared = field.children().iter().fold(false, |has_any, child| self.visit(child) | has_any);
        let is_peoples = field.sets.iter().all(|(author, _)| *author == Author::Person);
        if field.declared.is_null()
            && is_peoples
            && !has_spared
            && self.is_whole(field)
            && !self.is_on_the_way(&field.pointer)
        {
            self.found.truncate(before);
            self.found.push(field.pointer.clone());
        }
        has_spared
    }

    /// Whether a person has written the field itself, and not only something in it.
    fn is_whole(&self, field: &Field) -> bool {
        field.sets.iter().any(|(_, set)| set.get(".").is_some() || entries(set).next().is_none())
    }

    /// Whether a spared pointer leads through this field, or to a later item of its list, which a removal would move.
    fn is_on_the_way(&self, pointer: &str) -> bool {
        let (parent, key) = pointer.rsplit_once('/').unwrap_or_default();
        let index = |key: &str| key.parse::<usize>().ok();
        let mut siblings =
            self.spared.iter().filter_map(|spared| spared.strip_prefix(parent)?.strip_prefix('/')?.split('/').next());
        siblings.any(|sibling| sibling == key || index(sibling).zip(index(key)).is_some_and(|(other, own)| other > own))
    }

    fn is_spared(&self, pointer: &str) -> bool {
        let key = pointer.rsplit('/').next().unwrap_or_default().replace("~1", "/");
        let is_ours = key.split_once('/').is_some_and(|(prefix, _)| prefix.ends_with("shturval.tech"));
        is_ours || OPERATING_KEYS.contains(&&*key) || self.spared.iter().any(|spared| spared == pointer)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use shturval_util::yaml;

    use super::*;

    #[test]
    fn only_what_people_alone_have_added_counts() {
        let declared = yaml::parse("{spec: {a: 1, ports: [{port: 80}]}}").unwrap();
        let live = "{metadata: {annotations: {note: x, helm.sh/resource-policy: keep}}, \
            spec: {a: 2, b: {c: 1, d: 1}, replicas: 3, ports: [{port: 80, protocol: TCP, name: n}, {port: 81, protocol: TCP}, {port: 82, protocol: TCP}]}}";
        let port = |number| format!(r#"'k:{{"port":{number},"protocol":"TCP"}}'"#);
        let ports = format!(
            "f:spec: {{f:ports: {{{}: {{.: {{}}, f:name: {{}}}}, {}: {{.: {{}}}}, {}: {{}}}}}}",
            port(80),
            port(81),
            port(82)
        );
        let annotations = "f:metadata: {f:annotations: {.: {}, f:note: {}, f:helm.sh/resource-policy: {}}}";
        let cases: [(&str, &str, &[&str]); 7] = [
            ("f:spec: {f:a: {}, f:replicas: {}}", "{}", &[]),
            ("f:spec: {f:b: {.: {}, f:c: {}, f:d: {}}}", "{}", &["/spec/b"]),
            ("f:spec: {f:b: {f:c: {}}}", "{}", &["/spec/b/c"]),
            ("f:spec: {f:b: {.: {}, f:c: {}, f:d: {}}}", "f:spec: {f:b: {f:d: {}}}", &["/spec/b/c"]),
            ("{}", "f:spec: {f:b: {.: {}, f:c: {}}}", &[]),
            (&ports, "{}", &["/spec/ports/2", "/spec/ports/1", "/spec/ports/0/name"]),
            (annotations, "{}", &["/metadata/annotations/note"]),
        ];
        for (by_person, by_controller, expected) in cases {
            let mut live = yaml::parse(live).unwrap();
            let entry = |manager, fields| json!({"manager": manager, "fieldsV1": yaml::parse(fields).unwrap()});
            live["metadata"]["managedFields"] =
                json!([entry("kubectl-edit", by_person), entry("robot", by_controller)]);
            assert_eq!(additions(&declared, &live, &[]), expected, "{by_person} and {by_controller}");
        }
    }

    #[test]
    fn an_ignored_item_is_neither_removed_with_its_list_nor_moved() {
        let owned = "f:spec: {f:whole: {}, f:set: {.: {}, v:1: {}, v:2: {}, v:3: {}}}";
        let cases: [(&str, &[&str]); 3] = [
            ("/spec/whole/0", &["/spec/set"]),
            ("/spec/set/1", &["/spec/whole", "/spec/set/2"]),
            ("/spec/set/2,/spec/whole/0/a", &[]),
        ];
        for (ignored, expected) in cases {
            let metadata = json!({
                "annotations": {names::DRIFT_IGNORE_FIELDS: ignored},
                "managedFields": [{"manager": "kubectl", "fieldsV1": yaml::parse(owned).unwrap()}],
            });
            let live = json!({"metadata": metadata, "spec": {"set": [1, 2, 3], "whole": [{"a": 1}]}});
            assert_eq!(additions(&json!({"spec": {}}), &live, &[]), expected, "{ignored}");
        }
    }
}
