//! What writing a release's objects would do to those in the cluster, which need not be as a manifest says.

use std::collections::BTreeMap;

use futures::StreamExt;
use serde_json::Value;
use shturval_api::{IgnoreRules, ObjectRef};
use shturval_cluster::{ApiResult, repair};
use shturval_policy::drift::{self, Declared};
use shturval_policy::replicas;
use shturval_util::json;

use super::earlier::Earlier;
use crate::pass::Pass;
use crate::shared;
use crate::survey::AT_ONCE;

/// One object that is written.
pub struct Write {
    /// As it is now, in the fields that a manifest declares. None if it does not exist.
    pub before: Option<Value>,
    /// As it would be.
    pub after: Value,
    /// Whether it exists, and is new to the release.
    pub is_taken_over: bool,
    /// The status with which the API server has refused to show the live object.
    pub unread: Option<u16>,
}

impl Write {
    fn declared(old: Option<&Value>, new: &Value) -> Self {
        Self { before: old.cloned(), after: new.clone(), is_taken_over: false, unread: None }
    }
}

/// What a revision with the `new` objects does, after one with the `old`, which have to be
/// [distinct](shturval_cluster::Cluster::distinct).
pub async fn writes(pass: &Pass<'_>, old: &[Value], new: &[Value], earlier: &Earlier) -> Vec<Write> {
    let new = &pass.engine.cluster.distinct(new.iter().cloned(), &pass.snapshot.release.namespace).await;
    compare(pass, old, new, Some(earlier)).await
}

/// What the repair of drift does to a release that has these objects.
pub async fn repairs(pass: &Pass<'_>, objects: &[Value]) -> Vec<Write> {
    let objects = &pass.engine.cluster.distinct(objects.iter().cloned(), &pass.snapshot.release.namespace).await;
    compare(pass, objects, objects, None).await
}

async fn compare(pass: &Pass<'_>, old: &[Value], new: &[Value], earlier: Option<&Earlier>) -> Vec<Write> {
    let key = |object: &Value| ObjectRef::of(object).key(&pass.snapshot.release.namespace);
    let old: BTreeMap<_, _> = old.iter().map(|it| (key(it), it)).collect();
    let ignore_rules = pass.snapshot.service.ignore_rules().unwrap_or_default();
    let comparison = Comparison { pass, objects: new, earlier, ignore_rules };
    let one = async |new: &Value| {
        let old = old.get(&key(new)).copied();
        comparison
            .of(old, new)
            .await
            .unwrap_or_else(|error| Write { unread: Some(error.code), ..Write::declared(old, new) })
    };
    futures::stream::iter(new).map(one).buffered(AT_ONCE).collect().await
}

struct Comparison<'a> {
    pass: &'a Pass<'a>,
    /// All that the release is to have.
    objects: &'a [Value],
    /// None for a repair.
    earlier: Option<&'a Earlier>,
    ignore_rules: IgnoreRules,
}

impl Comparison<'_> {
    async fn of(&self, old: Option<&Value>, new: &Value) -> ApiResult<Write> {
        let (Pass { engine, snapshot, .. }, mut write) = (self.pass, Write::declared(old, new));
        let address = engine.cluster.locate(new, &snapshot.release.namespace).await?;
        let Some(address) = address.filter(|address| !address.name.is_empty()) else { return Ok(write) };
        let (live, mut declared) =
            (engine.cluster.get(&address).await?, Declared::new(new.clone(), &address, &snapshot.release));
        let is_repair = self.earlier.is_none();
        let ignored = self.ignore_rules.pointers(&address, new);
        if is_repair && declared.is_spared(live.as_ref(), &ignored) {
            return Ok(write);
        }
        let Some(live) = live.filter(|_| old.is_some() || !self.earlier.is_some_and(|it| it.removes(&address))) else {
            return Ok(Write { before: None, ..write });
        };
        if is_repair {
            declared.yield_to(&live, shared::is_marked(new), &ignored);
            declared.yield_to_controllers(&live);
        }
        // Helm's own marks are no news.
        let marked = if is_repair { live.clone() } else { Declared::new(live.clone(), &address, &snapshot.release).0 };
        let mut fields = drift::suspects(&declared.0, &marked);
        if snapshot.service.spares_data() {
            let left_to_others = declared.empty_keys();
            fields.retain(|pointer| !left_to_others.contains(pointer));
        }
        if old.is_some()
            && fields.iter().any(|it| it == replicas::POINTER)
            && self.pass.sharing().will_be_autoscaled(&address, self.objects.iter().collect()).await?
        {
            fields.retain(|pointer| pointer != replicas::POINTER);
        }
        // Without the right to try, every suspect counts.
        if !fields.is_empty()
            && let Ok((confirmed, _)) = repair::confirm(&engine.cluster, &address, &declared, &live, &fields).await
        {
            fields = confirmed;
        }
        write.is_taken_over = old.is_none();
        let former =
            old.map_or_else(|| declared.0.clone(), |old| Declared::new(old.clone(), &address, &snapshot.release).0);
        let before = with_live_values(former.clone(), &marked, &fields);
        if before != former || write.is_taken_over {
            (write.before, write.after) = (Some(before), declared.0);
        }
        Ok(write)
    }
}

/// The `former` manifest with what the live object has instead, where one of these fields is about to be written.
fn with_live_values(former: Value, live: &Value, fields: &[String]) -> Value {
    let is_within =
        |inner: &str, outer: &str| inner.strip_prefix(outer).is_some_and(|it| it.is_empty() || it.starts_with('/'));
    let mut edited = drift::suspects(&former, live);
    edited.retain(|edit| fields.iter().any(|field| is_within(field, edit) || is_within(edit, field)));
    let mut before = Declared(former);
    edited.iter().for_each(|pointer| before.yield_field(pointer, live));
    // A field that the chart has not declared so far may have a value all the same.
    for (pointer, value) in fields.iter().filter_map(|pointer| Some((pointer, live.pointer(pointer)?))) {
        let Some((parent, key)) = pointer.rsplit_once('/') else { continue };
        if let Some(parent) = before.0.pointer_mut(parent).filter(|parent| parent.is_object()) {
            json::map_at(parent, &[]).entry(json::unescape(key)).or_insert(value.clone());
        }
    }
    before.0
}
