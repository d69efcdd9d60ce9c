use std::collections::BTreeMap;
use std::path::Path;

use crate::*;

fn verdicts(table: &Path) -> BTreeMap<String, String> {
    let row =
        |line: &str| line.split_once('\t').map(|(file, rest)| (file.into(), rest.split('\t').next().unwrap().into()));
    std::fs::read_to_string(table)
        .unwrap()
        .lines()
        .filter_map(row)
        .filter(|(file, _): &(String, _)| file.ends_with(".yaml"))
        .collect()
}

fn judged(folder: &str, plugins: &[String], expected: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mut check = cli(&["plugin", "check", "-o=json"]);
    let lines = run(check.args(plugins).args(expected.keys()).current_dir(corpus(folder)), "").json_lines();
    lines.iter().map(|line| (text(&line["file"]).into(), text(&line["status"]).into())).collect()
}

#[test]
fn default_health_gives_every_expected_verdict() {
    let expected = verdicts(&corpus("health/core/expected.tsv"));
    assert_eq!((expected.len(), judged("health/core", &[], &expected)), (35, expected));
}

#[test]
fn the_recipes_give_the_expected_verdicts_or_say_why_not() {
    let mut expected = verdicts(&corpus("health/crds/expected.tsv"));
    expected.extend(verdicts(&source("plugins/recipes/differences.tsv")));
    let recipes = std::fs::read_dir(source("plugins/recipes"))
        .unwrap()
        .flatten()
        .map(|recipe| format!("--plugin={}", recipe.path().display()));
    let recipes: Vec<_> = recipes.filter(|recipe| recipe.ends_with(".yaml")).collect();
    assert_eq!((expected.len(), judged("health/crds", &recipes, &expected)), (83, expected));
}
