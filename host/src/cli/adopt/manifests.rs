//! Gives the drafts their names, and makes manifests of them that `validate` passes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use shturval_api::rules::{self, MAX_NAME};
use shturval_api::{Builtin, Repo, Service, names, nulls};
use shturval_engine::plugin_source::Places;
use shturval_util::yaml::Document;
use shturval_util::{digest, json};

use super::draft::{Draft, Drafts, Key, LeftOut, Source};
use super::secrets;
use crate::cli::input::Item;
use crate::cli::inventory;

const HELD: &str = "until the warnings of adopt are seen to";

/// The objects of one service, in the order in which to apply them.
pub struct Group {
    pub origin: String,
    /// Each after its severity.
    pub remarks: Vec<(&'static str, String)>,
    pub objects: Vec<Value>,
}

/// The manifests of all drafts, or of those of this `name`. One that is invalid joins those that are left out.
pub async fn of(drafts: &mut Drafts, name: Option<&str>, moves_secrets: bool) -> Result<Vec<Group>> {
    let is_wanted = |found: &str| name.is_none_or(|name| name == found);
    drafts.left_out.retain(|it| it.name.as_deref().is_none_or(is_wanted));
    let (services, names) = (std::mem::take(&mut drafts.services), &mut drafts.taken);
    let named: Vec<_> = service_names(&services, names).into_iter().zip(services).collect();
    let by_key: BTreeMap<Key, String> = named.iter().map(|(name, draft)| (draft.key.clone(), name.clone())).collect();
    let mut named: Vec<_> = named.into_iter().filter(|(_, draft)| is_wanted(&draft.key.1)).collect();
    check_plugins(&mut named).await?;

    let all: Vec<_> = named.iter().map(|(_, draft)| draft.release.clone()).collect();
    let (mut groups, mut repos, mut releases) = (Vec::new(), Vec::new(), Vec::new());
    for (name, mut draft) in named {
        resolve_dependencies(&mut draft, &by_key);
        if draft.holds.is_empty() && all.iter().filter(|release| **release == draft.release).count() > 1 {
            draft.holds.push(format!("the files describe release {} more than once", draft.release));
        }
        let made = match releases.iter().find(|(release, _)| *release == draft.release) {
            Some((release, other)) => Err(anyhow::anyhow!("{other} is for release {release} too")),
            None => objects(&name, &mut draft, &mut repos, moves_secrets),
        };
        match made {
            Ok(objects) => {
                groups.push(Group { origin: draft.origin.clone(), remarks: remarks(&name, &draft), objects });
                releases.push((draft.release, draft.origin));
            }
            Err(error) => {
                drafts.left_out.push(LeftOut { name: Some(name), origin: draft.origin, cause: format!("{error:#}") })
            }
        }
    }
    Ok(groups)
}

/// A text as a name that Kubernetes and Helm take.
pub fn slug(text: &str) -> String {
    if rules::is_release_name(text) {
        return text.into();
    }
    let text = text.to_lowercase();
    let words = text.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    match words.collect::<Vec<_>>().join("-") {
        joined if (1..=MAX_NAME).contains(&joined.len()) => joined,
        joined => {
            let start = &joined[..joined.len().min(MAX_NAME - 9)];
            format!("{start}-{}", &digest::sha256(text.as_bytes())[..8]).trim_start_matches('-').into()
        }
    }
}

/// The first of `NAME`, `NAME-2` and so on that is free.
fn numbered(name: &str, is_free: impl Fn(&str) -> bool) -> String {
    let names = [slug(name)].into_iter().chain((2..).map(|count| slug(&format!("{name}-{count}"))));
    names.into_iter().find(|name| is_free(name)).unwrap_or_default()
}

/// Services are in no namespace, so namesakes each get that of their release in front.
fn service_names(drafts: &[Draft], taken: &mut BTreeSet<String>) -> Vec<String> {
    let is_shared =
        |draft: &Draft| drafts.iter().any(|other| other.name == draft.name && other.release != draft.release);
    let keeps_name =
        |draft: &Draft| !is_shared(draft) && !taken.contains(&draft.name) && slug(&draft.name) == draft.name;
    let kept: Vec<_> = drafts.iter().map(|draft| keeps_name(draft).then(|| draft.name.clone())).collect();
    taken.extend(kept.iter().flatten().cloned());
    let name = |(draft, kept): (&Draft, Option<String>)| {
        let name = kept.unwrap_or_else(|| {
            numbered(&format!("{}-{}", draft.release.namespace, draft.name), |it| !taken.contains(it))
        });
        taken.insert(name.clone());
        name
    };
    drafts.iter().zip(kept).map(name).collect()
}

fn resolve_dependencies(draft: &mut Draft, by_key: &BTreeMap<Key, String>) {
    for key @ (namespace, name) in &draft.dependencies {
        draft.spec.dependency.push(by_key.get(key).unwrap_or(name).clone());
        if !by_key.contains_key(key) {
            let warning =
                format!("its dependency {namespace}/{name} is not converted; changes wait for a service {name}");
            draft.warnings.push(warning);
        }
    }
}

fn manifest(kind: &str, name: &str, spec: Value) -> Value {
    let version = if kind == "ShturvalPlugin" { "v1alpha1" } else { "v1beta2" };
    json!({"apiVersion": format!("{}/{version}", names::GROUP), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn as_item(value: &Value) -> Item {
    Item { file: String::new(), document: Document { value: value.clone(), ..Document::default() } }
}

fn plugins(service: &str, draft: &Draft) -> Vec<Value> {
    let plugin = |(index, (builtin, settings)): (usize, &(Builtin, Value))| {
        let mut spec =
            json!({"source": {"builtin": builtin.name()}, "selector": {"services": [service]}, "settings": settings});
        // Unlike a dash, the dot keeps it apart from the plugins of a service with a longer name.
        let name = match builtin {
            Builtin::Patch => {
                spec["order"] = index.into();
                format!("{service}.patch-{}", index + 1)
            }
            _ => format!("{service}.health"),
        };
        manifest("ShturvalPlugin", &name, spec)
    };
    draft.plugins.iter().enumerate().map(plugin).collect()
}

/// Drops the plugins that would not load, which holds their services. They are loaded together, and compiled once.
async fn check_plugins(named: &mut [(String, Draft)]) -> Result<()> {
    let items: Vec<_> = named.iter().flat_map(|(name, draft)| plugins(name, draft)).map(|it| as_item(&it)).collect();
    let faults =
        inventory::plugin_faults(&items, |item| item.parse().ok(), Places { files: &[], cluster: None }).await?;
    for (name, draft) in named {
        for (index, plugin) in plugins(name, draft).iter().enumerate().rev() {
            if let Some((_, fault)) = faults.iter().find(|(item, _)| item.value() == plugin) {
                let (builtin, _) = draft.plugins.remove(index);
                let what = if builtin == Builtin::Patch { "a post-renderer" } else { "the health checks" };
                draft.holds.push(format!("not carried over: {what}, because of {}", fault.message));
            }
        }
    }
    Ok(())
}

/// `repos` are those that have been printed, by the names that they have got.
fn objects(name: &str, draft: &mut Draft, repos: &mut Vec<Source>, moves_secrets: bool) -> Result<Vec<Value>> {
    let Source { name: wanted, spec } = &draft.source;
    let is_free = |name: &str| repos.iter().all(|known| known.name != name || known.spec == *spec);
    let source =
        Source { name: if spec.is_some() { numbered(wanted, is_free) } else { wanted.clone() }, spec: spec.clone() };
    let new_repo = source.spec.clone().filter(|_| !repos.contains(&source));
    let repo = new_repo.map(|spec| manifest("ShturvalRepoConfig", &source.name, spec));
    (draft.spec.reponame, draft.spec.namespace) = (source.name.clone(), draft.release.namespace.clone());

    let secret = secrets::handle(name, draft, moves_secrets)?;
    draft.warnings.extend(nulls::fragile(&draft.spec.customvalues));
    let service = service(name, draft);
    for object in repo.iter().chain([&service]) {
        check(object)?;
    }
    repos.extend(repo.is_some().then_some(source));
    Ok(repo.into_iter().chain(secret).chain(plugins(name, draft)).chain([service]).collect())
}

fn service(name: &str, draft: &Draft) -> Value {
    let mut annotations = draft.annotations.clone();
    annotations
        .extend((draft.release.name != name).then(|| (names::WANTED_RELEASE.into(), draft.release.name.clone())));
    annotations.extend((!draft.holds.is_empty()).then(|| (names::SUSPEND.into(), HELD.into())));
    let mut service = manifest("ShturvalServiceConfig", name, json!(draft.spec));
    (service["metadata"]["labels"], service["metadata"]["annotations"]) = (json!(draft.labels), json!(annotations));
    let defaults = [json!(null), json!(""), json!(false), json!([]), json!({})];
    for part in ["metadata", "spec"] {
        json::map_at(&mut service, &[part]).retain(|_, field| !defaults.contains(field));
    }
    service
}

/// Fails if the API server or the webhook would refuse a service or a repository.
fn check(object: &Value) -> Result<()> {
    let mut findings = shturval_api::schema::check(object);
    if findings.is_empty() {
        findings = match as_item(object) {
            item if item.kind() == "ShturvalRepoConfig" => rules::repo(&item.parse::<Repo>()?).into_iter().collect(),
            item => rules::service(&item.parse::<Service>()?),
        };
    }
    // Of a service by itself, even a warning says that something would not work.
    match findings.first() {
        Some(finding) => bail!("its {} would be invalid: {finding}", json::text(&object["kind"])),
        None => Ok(()),
    }
}

fn remarks(name: &str, Draft { warnings, holds, needless, .. }: &Draft) -> Vec<(&'static str, String)> {
    let held = format!("so service {name} is suspended; once that is seen to, remove {}", names::SUSPEND);
    let warnings = holds.iter().chain((!holds.is_empty()).then_some(&held)).chain(warnings);
    let note = (!needless.is_empty()).then(|| ("note", format!("of no use here: {}", needless.join(", "))));
    warnings.map(|warning| ("warning", warning.clone())).chain(note).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(shturval_util::seeded!())]

        #[test]
        fn any_text_gives_a_name(text in "(a|B|-|\\.|_|я|aaaaaaaaaaaaaaaaaaaa){0,9}") {
            prop_assert!(rules::is_release_name(&slug(&text)), "{}", slug(&text));
        }
    }
}
