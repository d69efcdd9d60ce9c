//! The ready-made health checks, and `plugin recipe`, which lists or prints them.

use anyhow::{Context, Result};
use serde_json::json;
use shturval_api::{ObjectRef, group_of};
use shturval_util::text::did_you_mean;
use shturval_util::{json, yaml};

use super::exit::Exit;
use super::output::Output;
use super::table::table;

/// The recipe for any custom resource with a `Ready` condition.
pub const READY_CONDITION: &str = "ready-condition";

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../plugins/recipes/", $name, ".yaml")))),*]
    };
}

/// Each name with its manifest, whose first line is a comment that says what it is for.
const RECIPES: &[(&str, &str)] = embed!(
    "cert-manager",
    "cloudnative-pg",
    "cluster-api",
    "external-secrets",
    "gateway-api",
    "keycloak",
    "mariadb",
    "minio",
    "prometheus",
    "rabbitmq",
    "ready-condition",
    "strimzi",
    "victoriametrics",
);

/// List the ready-made health checks, or print one
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shturval-operator plugin recipe\n  shturval-operator plugin recipe cert-manager | kubectl apply -f -"
)]
pub struct Arguments {
    /// The recipe to print
    name: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub fn run(Arguments { name, output }: &Arguments) -> Result<Exit> {
    let Some(name) = name else {
        let about = |manifest: &str| manifest.lines().next().unwrap_or_default().trim_start_matches("# ").to_owned();
        let listed: Vec<_> = RECIPES.iter().map(|(name, text)| json!({"name": name, "about": about(text)})).collect();
        let rows = RECIPES.iter().map(|(name, text)| [name.to_string(), about(text)]);
        let rows = [["RECIPE".into(), "FOR".into()]].into_iter().chain(rows).map(|cells| (cells, None));
        output.print(&json!({"recipes": listed}), || Ok(table(&rows.collect::<Vec<_>>(), 0, 1)))?;
        return Ok(Exit::Fine);
    };
    let (_, manifest) = RECIPES.iter().find(|(known, _)| known == name).with_context(|| {
        let hint = did_you_mean(name, RECIPES.iter().map(|(known, _)| *known));
        format!("there is no recipe {name}{}", if hint.is_empty() { "; `plugin recipe` lists them" } else { &hint })
    })?;
    output.print(&yaml::parse(manifest)?, || Ok(manifest.to_string()))?;
    Ok(Exit::Fine)
}

/// The recipe that is made for this object's kind.
pub fn for_kind(object: &ObjectRef) -> Option<&'static str> {
    let covers = |check: &serde_json::Value| {
        group_of(json::text(&check["apiVersion"])) == group_of(&object.api_version)
            && check["kind"].as_str().is_none_or(|kind| kind == object.kind)
    };
    let fits = |manifest: &str| {
        yaml::parse(manifest).is_ok_and(|plugin| json::items(&plugin["spec"]["settings"]["checks"]).iter().any(covers))
    };
    RECIPES.iter().find(|(_, manifest)| fits(manifest)).map(|(name, _)| *name)
}
