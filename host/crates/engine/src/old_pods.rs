//! A Pod can outlive the revision that has made it, and with that every other trace of its passwords. The kubelet
//! quotes its command all the same. So a Pod that a verdict names is compared with the revisions that are left.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use shturval_api::Kind;
use shturval_cluster::Cluster;
use shturval_util::json::{entries, items};
use shturval_util::secrets::{Names, PrivateWords, WeakPasswords, surplus};

use crate::survey::in_parallel;

/// What the containers of a release's revisions are started with.
pub(crate) struct Commands {
    /// The result of [`commands_of`] for each object that has containers.
    known: Vec<Value>,
    names: Names,
}

impl Commands {
    pub fn of<'a>(objects: impl Iterator<Item = &'a Value>, names: Names) -> Self {
        let known = objects.map(commands_of).filter(|commands| !items(&commands["texts"]).is_empty());
        Self { known: known.collect(), names }
    }

    /// The words that only the Pods have which these messages name.
    pub async fn of_other_pods(&self, cluster: &Cluster, namespace: &str, messages: &[&str]) -> PrivateWords {
        let unusual = messages.iter().filter(|message| !self.names.explain_all_of(message));
        let named = unusual.flat_map(|message| message.split("Pod ").skip(1)).filter_map(|rest| rest.split_once(": "));
        let named: BTreeSet<_> = named.map(|(name, _)| name).filter(|name| Names::may_exist(name)).collect();
        let places: Vec<_> = named.into_iter().map(|name| Kind::of::<Pod>(true).at(namespace, name)).collect();
        let pods = in_parallel(places.iter().map(|address| cluster.get(address)).collect()).await;
        let commands: Vec<_> = pods.iter().flatten().flatten().map(commands_of).collect();

        let mut words = PrivateWords::default();
        words.weak = WeakPasswords::beside(self.names.clone());
        words.weak.add(surplus(&commands, &self.known).into_iter().map(|found| found.text));
        words
    }
}

/// The commands, arguments and variables of an object's containers, as an object that can be compared with any other.
fn commands_of(object: &Value) -> Value {
    let mut texts = Vec::new();
    collect(&object["spec"], &mut texts);
    json!({"texts": texts})
}

fn collect<'a>(tree: &'a Value, texts: &mut Vec<&'a Value>) {
    if tree["image"].is_string() {
        let variables = items(&tree["env"]).iter().map(|variable| &variable["value"]);
        texts.extend(items(&tree["command"]).iter().chain(items(&tree["args"])).chain(variables));
    }
    entries(tree).map(|(_, field)| field).chain(items(tree)).for_each(|inner| collect(inner, texts));
}
