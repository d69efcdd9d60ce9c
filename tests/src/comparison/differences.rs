//! Where two objects or two release records differ, other than in what no two clusters have alike.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value, json};

use crate::{items, text};

/// What the cluster makes up, or its controllers add. A `*` stands for any one key or index.
const THE_CLUSTERS: [&str; 17] = [
    "/status",
    "/metadata/uid",
    "/metadata/resourceVersion",
    "/metadata/creationTimestamp",
    "/metadata/generation",
    "/metadata/managedFields",
    "/metadata/annotations/deployment.kubernetes.io~1revision",
    "/metadata/labels/batch.kubernetes.io~1controller-uid",
    "/metadata/labels/controller-uid",
    "/spec/clusterIP",
    "/spec/clusterIPs",
    "/spec/healthCheckNodePort",
    "/spec/ports/*/nodePort",
    "/spec/selector/matchLabels/batch.kubernetes.io~1controller-uid",
    "/spec/template/metadata/labels/batch.kubernetes.io~1controller-uid",
    "/spec/template/metadata/labels/controller-uid",
    "/spec/template/metadata/creationTimestamp",
];
/// The times in a release record. Only whether they are there counts.
const TIMES: [&str; 4] =
    ["/info/first_deployed", "/info/last_deployed", "/hooks/*/last_run/started_at", "/hooks/*/last_run/completed_at"];
/// What stands for the kind of a difference in a text that a chart has rendered.
const TEXT: &str = "text";

/// One field that differs.
pub struct Difference {
    kind: String,
    name: String,
    pointer: String,
    /// Ours first.
    values: [Value; 2],
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [ours, helms] = self.values.each_ref().map(Value::to_string);
        write!(out, "{} {} {}: {ours:.200}, but Helm has {helms:.200}", self.kind, self.name, self.pointer)
    }
}

impl Difference {
    fn is_at(&self, pattern: &str) -> bool {
        let mut keys = self.pointer.split('/');
        pattern.split('/').all(|wanted| keys.next().is_some_and(|key| wanted == "*" || wanted == key))
    }
}

/// The fields in which no two renderings of a chart agree, such as passwords and certificates, each with its kind.
pub struct Volatile(BTreeSet<(String, String)>);

impl Volatile {
    /// Compares the output of two calls, in different seconds.
    pub fn between(render: impl Fn() -> String) -> Self {
        let (first, ended) = (render(), std::time::Instant::now());
        crate::until("a second has passed", || ended.elapsed().as_secs() > 0);
        let found = compare_manifests([&first, &render()]).into_iter();
        let in_both_forms =
            |it: Difference| [it.pointer.replace("/stringData/", "/data/"), it.pointer].map(|at| (it.kind.clone(), at));
        Self(found.flat_map(in_both_forms).collect())
    }

    pub fn covers(&self, difference: &Difference) -> bool {
        let is_there = |(kind, pointer): &(String, String)| *kind == difference.kind && difference.is_at(pointer);
        self.0.iter().any(is_there) || (difference.kind == TEXT && !self.0.is_empty())
    }
}

/// The objects of a manifest.
pub fn documents(manifest: &str) -> Vec<Value> {
    let options = serde_saphyr::options! { budget: None, duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(manifest, options).unwrap();
    documents.into_iter().filter(Value::is_object).collect()
}

/// Two live objects, each none if it is not there. The operator's own annotations do not count.
pub fn compare_objects(objects: [Option<Value>; 2]) -> Vec<Difference> {
    let objects = objects.map(|object| {
        let mut object = object.filter(|it| it["metadata"]["deletionTimestamp"].is_null())?;
        let is_helms = |entry: &&Value| entry["manager"] == "helm";
        object["managedByHelm"] = items(&object["metadata"]["managedFields"]).iter().any(|it| is_helms(&it)).into();
        object["metadata"]["annotations"] = without_ours(&object["metadata"]["annotations"]);
        Some(object)
    });
    let mut found = compare(objects.map(Option::unwrap_or_default));
    found.retain(|difference| !THE_CLUSTERS.iter().any(|pattern| difference.is_at(pattern)));
    found
}

/// The revisions in each cluster, each with its Secret.
pub fn compare_releases(histories: [Vec<(Value, Value)>; 2]) -> Vec<Difference> {
    let records = histories.map(|history| {
        let record = |(mut release, secret): (Value, Value)| {
            let mut labels = without_ours(&secret["metadata"]["labels"]);
            labels.as_object_mut().unwrap().retain(|key, _| !["createdAt", "modifiedAt"].contains(&key.as_str()));
            release["secret"] = json!({"labels": labels, "type": secret["type"]});
            (release["kind"], release["metadata"]) = ("release".into(), json!({"name": secret["metadata"]["name"]}));
            release
        };
        history.into_iter().map(record).collect::<Vec<_>>()
    });
    let is_time = |it: &Difference| TIMES.iter().any(|time| it.is_at(time)) && it.values.iter().all(Value::is_string);
    let in_detail = |difference: Difference| match difference.values.each_ref().map(Value::as_str) {
        [Some(ours), Some(helms)] if difference.pointer.ends_with("/manifest") => compare_manifests([ours, helms])
            .into_iter()
            .chain([Difference { kind: TEXT.into(), ..difference }])
            .collect(),
        _ if ["/info/notes", "/hooks/*/name"].iter().any(|it| difference.is_at(it)) => {
            vec![Difference { kind: TEXT.into(), ..difference }]
        }
        _ => vec![difference],
    };
    compare_lists(records).into_iter().filter(|difference| !is_time(difference)).flat_map(in_detail).collect()
}

fn without_ours(map: &Value) -> Value {
    let entries = map.as_object().into_iter().flatten().filter(|(key, _)| !key.starts_with("ops.shturval.tech/"));
    entries.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn compare_manifests(manifests: [&str; 2]) -> Vec<Difference> {
    compare_lists(manifests.map(documents))
}

fn compare_lists(mut lists: [Vec<Value>; 2]) -> Vec<Difference> {
    let length = lists[0].len().max(lists[1].len());
    lists.iter_mut().for_each(|list| list.resize(length, Value::Null));
    let [ours, helms] = lists;
    ours.into_iter().zip(helms).flat_map(|pair| compare(pair.into())).collect()
}

fn compare(objects: [Value; 2]) -> Vec<Difference> {
    let (any, mut found) = (&objects[usize::from(objects[0].is_null())], Vec::new());
    walk(&objects[0], &objects[1], "", &mut |pointer, values| {
        let (kind, name) = (text(&any["kind"]).into(), text(&any["metadata"]["name"]).into());
        found.push(Difference { kind, name, pointer: pointer.into(), values });
    });
    found
}

fn walk(ours: &Value, helms: &Value, pointer: &str, report: &mut impl FnMut(&str, [Value; 2])) {
    match (ours, helms) {
        _ if ours == helms => {}
        (Value::Object(a), Value::Object(b)) => {
            for key in a.keys().chain(b.keys()).collect::<BTreeSet<_>>() {
                walk(&ours[key], &helms[key], &format!("{pointer}/{}", key.replace('/', "~1")), report);
            }
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).enumerate().for_each(|(index, (a, b))| walk(a, b, &format!("{pointer}/{index}"), report));
        }
        _ => report(pointer, [ours.clone(), helms.clone()]),
    }
}
