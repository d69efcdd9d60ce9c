//! Any merge plugin can be explained without its help: it is run with no patch, then with one more each time, and
//! whatever changes is that patch's doing.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};
use shturval_api::{Interface, ValuesReference};
use shturval_cluster::Connection;
use shturval_engine::merge_patches;
use shturval_policy::snapshot::{patches_of, with_lost_nulls};
use shturval_policy::values_from::Layer;
use shturval_util::json::{self, Values};

use super::exit::Exit;
use super::input;
use super::inventory::{self, Inventory, Loader};
use super::output::{Colour, Output, note, plain};
use super::table::table;

/// The characters of a value that the table shows.
const MAX_VALUE: usize = 60;

/// Show a service's merged mode and values, and which patch set or removed each
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shturval-operator explain ingress\n  shturval-operator explain ingress -f services/ -o json"
)]
pub struct Arguments {
    /// The service
    name: String,
    /// Files, folders, or -. If they have the service, no cluster is needed; if not, they are laid over the cluster
    #[arg(short = 'f', long = "filename", num_args = 1.., value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Serialize)]
struct Origin {
    path: String,
    /// `set` or `removed`.
    action: &'static str,
    /// None for the service's own values.
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Value>,
}

/// An entry of `valuesFrom`. What it holds is not read.
#[derive(Serialize)]
struct Source {
    #[serde(flatten)]
    reference: ValuesReference,
    /// None for the service's own entry.
    patch: Option<String>,
}

impl Source {
    fn row(&self) -> ([String; 3], Option<Colour>) {
        let Self { reference, patch } = self;
        let place = if reference.target_path.is_empty() { "(under all these)" } else { &reference.target_path };
        let value = format!("(key {} of {})", reference.key(), reference.object());
        ([place.into(), value, patch.clone().unwrap_or("(the service)".into())], Some(Colour::Dim))
    }
}

pub async fn run(arguments: Arguments) -> Result<Exit> {
    let items = input::read(&arguments.files)?;
    let (name, alone) = (&arguments.name, Inventory::default().apply(&items)?);
    let cluster =
        match inventory::named(&alone.services, name) {
            Ok(_) => None,
            Err(missing) => Some(arguments.connection.open().await.map_err(|error| {
                if items.is_empty() { error } else { anyhow!("in the files, {missing} ({error})") }
            })?),
        };
    let inventory = match &cluster {
        Some(cluster) => Inventory::of(cluster).await?.apply(&items)?,
        None => alone,
    };
    let (service, patches) =
        (inventory::named(&inventory.services, name)?, patches_of(name, inventory.patches.values()));
    let (service, patches) = with_lost_nulls(service, &patches).unwrap_or((service.clone(), patches));
    let service = &*service;
    let selection = Loader::new(&inventory, cluster.as_ref()).await?.selection(service).await;
    selection.require(Interface::Merge).map_err(|blocker| anyhow!(blocker.message))?;

    let (merged, skipped) = merge_patches(service, &patches, &selection).await?;
    let mut origins = BTreeMap::new();
    for count in 0..=patches.len() {
        // A plugin may refuse a part of the patches. Then the next patch gets the credit.
        if let Ok((step, _)) = merge_patches(service, &patches[..count], &selection).await {
            let patch = count.checked_sub(1).map(|index| &patches[index]);
            trace(&mut origins, &step.values, patch.map(|patch| (patch.name_any(), &patch.spec.customvalues)));
        }
    }
    let skipped = selection.skipped(Interface::Merge).map(String::from).or(skipped.map(|error| error.to_string()));
    skipped.into_iter().for_each(|warning| note(&format!("warning: {warning}")));

    let origins: Vec<_> = origins.into_values().collect();
    let layers = Layer::all_of(service, &patches).into_iter();
    let layers = layers.filter(|layer| layer.patch.as_ref().is_none_or(|patch| merged.applied.contains(patch)));
    let sources: Vec<_> = layers.map(|Layer { reference, patch, .. }| Source { reference, patch }).collect();
    let report = json!({"name": name, "mode": merged.mode, "modeSetBy": merged.mode_set_by, "values": merged.values, "patches": merged.applied, "origins": origins, "valuesFrom": sources});
    arguments.output.print(&report, || {
        let by = merged.mode_set_by.as_ref().map(|patch| format!(" (set by {patch})")).unwrap_or_default();
        let applied = if merged.applied.is_empty() { "none".into() } else { merged.applied.join(", ") };
        let heading = (["KEY", "VALUE", "FROM"].map(String::from), None);
        let rows: Vec<_> =
            [heading].into_iter().chain(origins.iter().map(row)).chain(sources.iter().map(Source::row)).collect();
        Ok(plain(&format!("mode: {}{by}\npatches: {applied}\n\n", merged.mode)) + &table(&rows, 1, 1))
    })?;
    Ok(Exit::Fine)
}

fn row(origin: &Origin) -> ([String; 3], Option<Colour>) {
    let value = origin.value.as_ref().map_or("(removed)".into(), beginning);
    (
        [origin.path.clone(), value, origin.patch.clone().unwrap_or("(the service)".into())],
        origin.value.is_none().then_some(Colour::Red),
    )
}

/// A value may be a whole file, and the JSON has all of it.
fn beginning(value: &Value) -> String {
    let text = value.to_string();
    text.char_indices().nth(MAX_VALUE).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
}

fn trace(origins: &mut BTreeMap<Vec<String>, Origin>, values: &Values, patch: Option<(String, &Values)>) {
    let owned = |values| {
        json::leaves(values)
            .into_iter()
            .map(|(path, value)| (path.iter().map(|key| key.to_string()).collect::<Vec<_>>(), value))
    };
    let (now, spelt): (BTreeMap<_, _>, BTreeMap<_, _>) =
        (owned(values).collect(), patch.iter().flat_map(|(_, values)| owned(values)).collect());
    let patch = patch.map(|(name, _)| name);
    // What has become a map with entries, or lies under what is a plain value now, was replaced and not removed.
    origins.retain(|path, _| {
        let has_children = now
            .range(path.clone()..)
            .find(|(other, _)| *other != path)
            .is_some_and(|(other, _)| other.starts_with(path));
        !has_children
            && !(1..path.len()).any(|length| now.get(&path[..length]).is_some_and(|parent| !parent.is_object()))
    });
    for (_, origin) in origins.iter_mut().filter(|(path, origin)| origin.value.is_some() && !now.contains_key(*path)) {
        (origin.action, origin.patch, origin.value) = ("removed", patch.clone(), None);
    }
    for (path, value) in now {
        // A patch that repeats a value owns it: dropping the earlier one would change nothing.
        if origins.get(&path).is_none_or(|old| old.value.as_ref() != Some(value)) || spelt.get(&path) == Some(&value) {
            let dotted = json::dotted(&path.iter().map(String::as_str).collect::<Vec<_>>());
            origins
                .insert(path, Origin { path: dotted, action: "set", patch: patch.clone(), value: Some(value.clone()) });
        }
    }
}
