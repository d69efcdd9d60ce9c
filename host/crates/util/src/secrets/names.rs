//! Finds where a message only names an object or gives an everyday verdict. A password may be spelt like a word there,
//! and a mask in such a place would tell it.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::Value;

use super::mask::extended;
use crate::json::{self, text};

/// What a verdict says in a rollout or an everyday outage. A chart's scripts and alert rules often have the same words.
pub const STATUS_WORDS: &str = "Healthy Progressing Degraded Missing Suspended Unknown plugin default health \
    container service Pod Pods Job it is in are of the has after exit code cannot pull its image failed restarted \
    pending ready updated available not yet all more objects healthy does exist being deleted controller seen latest \
    spec old still to be replaced finished rollout exceeded progress deadline paused no load balancer address claim's \
    phase Pending Failed CrashLoopBackOff ErrImagePull ImagePullBackOff CreateContainerConfigError OOMKilled Error \
    CreateContainerError Unschedulable ContainerCreating PodInitializing ContainersNotInitialized";
/// The words that a name follows, besides the kinds.
const BEFORE_NAMES: [&str; 8] =
    ["container", "namespace", "plugin", "release", "service", "Pod", "Secret", "existingSecret"];
/// A longer secret in a name has been put there by the chart.
const LONGEST_WORD: usize = 13;
/// The signs that end a clause.
const CLAUSE_ENDS: &str = ":;,()\n";

/// What anybody sees who lists a release's objects and Pods.
#[derive(Clone, Default)]
pub struct Names {
    /// Those of the release, its namespace, its objects and their containers.
    names: BTreeSet<String>,
    kinds: BTreeSet<String>,
    images: BTreeSet<String>,
}

impl Names {
    /// Those in these objects, and the `others`.
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a Value>, others: impl IntoIterator<Item = &'a String>) -> Self {
        let mut names = Self { names: others.into_iter().cloned().collect(), ..Self::default() };
        for object in objects {
            names.kinds.insert(text(&object["kind"]).into());
            names.names.insert(text(&object["metadata"]["name"]).into());
            ["spec", "template"].into_iter().for_each(|key| names.add_containers(&object[key]));
        }
        names.names.retain(|name| Self::may_exist(name));
        names.kinds.remove("");
        names
    }

    /// Whether an object can have this name.
    pub fn may_exist(name: &str) -> bool {
        !name.is_empty() && name.chars().all(|it| is_in_name(it) || it == ':')
    }

    fn add_containers(&mut self, tree: &Value) {
        if let (Some(name), Some(image)) = (tree["name"].as_str(), tree["image"].as_str()) {
            self.names.insert(name.into());
            self.images.insert(image.into());
        }
        let inner = json::entries(tree).map(|(_, field)| field).chain(json::items(tree));
        inner.for_each(|tree| self.add_containers(tree));
    }

    /// The names, without kinds and images.
    pub fn all(&self) -> &BTreeSet<String> {
        &self.names
    }

    /// Whether a text is a name, or a part of one.
    pub fn have(&self, text: &str) -> bool {
        self.names.iter().any(|name| name.contains(text))
    }

    /// Whether a secret is an ordinary word that a name has by chance, as with `postgres`.
    pub(super) fn have_word(&self, secret: &str) -> bool {
        is_word(secret) && self.names.iter().chain(&self.images).any(|name| name.contains(secret))
    }

    /// Whether a whole message is an everyday verdict, which quotes nothing.
    pub fn explain_all_of(&self, message: &str) -> bool {
        message.split(|it| CLAUSE_ENDS.contains(it)).all(|clause| clause.trim().is_empty() || self.is_everyday(clause))
    }

    /// Whether the message would have this text in this place, whatever the passwords are.
    pub(super) fn explain(&self, message: &str, place: &Range<usize>) -> bool {
        self.is_within_name(message, place)
            || self.is_introduced(message, place)
            || self.is_within_image(message, place)
            || self.is_everyday(&message[extended(message, place, |it| !CLAUSE_ENDS.contains(it))])
    }

    /// As `postgres` is in `postgresql`, and in the name of the Pod `postgres-0`.
    fn is_within_name(&self, message: &str, place: &Range<usize>) -> bool {
        let word = extended(message, place, is_in_name);
        let spelling = message[word.clone()].trim_end_matches(['.', '-']);
        let covers = |name: &String| spelling.starts_with(name) && word.start + name.len() >= place.end;
        spelling.len() > place.len() && self.names.iter().any(covers)
    }

    /// As in `Deployment shop/web`, `Deployment.apps "web"`, `secrets "web"` and the kubelet's `container: web`.
    fn is_introduced(&self, message: &str, place: &Range<usize>) -> bool {
        let path = extended(message, place, |it| is_in_name(it) || it == '/');
        let is_quoted = message[..path.start].ends_with('"');
        let before = message[..path.start].trim_end_matches(['"', '\\']).strip_suffix(' ').unwrap_or_default();
        let before = if before.ends_with("container:") { "container" } else { before };
        let before = before.rsplit(|it: char| !it.is_alphanumeric() && it != '.').next().unwrap_or_default();
        let is_resource =
            |kind: &str| is_quoted && before.to_lowercase().starts_with(&kind.trim_end_matches('y').to_lowercase());
        let mut kinds = self.kinds.iter().map(String::as_str).chain(BEFORE_NAMES);
        let are_names = message[path].trim_end_matches('.').split('/').all(|part| self.names.contains(part));
        are_names && kinds.any(|kind| before == kind || is_resource(kind))
    }

    fn is_within_image(&self, message: &str, place: &Range<usize>) -> bool {
        let word = &message[extended(message, place, |it| it.is_alphanumeric() || "-_./:@".contains(it))];
        let word = word.trim_end_matches(['.', ':']);
        word.len() > place.len() && self.images.contains(word)
    }

    /// Whether a clause has only names, small numbers and the words of a verdict, and is more than one of them.
    fn is_everyday(&self, clause: &str) -> bool {
        let words = || clause.split([' ', '/']).filter(|word| !word.is_empty());
        let is_wording = |word: &str| self.kinds.contains(word) || is_status_word(word);
        let is_count = |word: &str| word.len() < super::SHORTEST_SECRET && word.chars().all(|it| it.is_ascii_digit());
        // A Pod is named after its workload.
        let is_pod =
            |word: &str| self.names.iter().any(|name| word.strip_prefix(name).is_some_and(|it| it.starts_with('-')));
        let is_named = |word: &str| match clause.trim().split_once(' ') {
            Some(("plugin", name)) => name == word,
            Some(("Pod", name)) => name == word && is_pod(word),
            _ => false,
        };
        let is_name = |word: &str| self.names.contains(word) || (Self::may_exist(word) && is_named(word));
        let is_known = |word: &str| is_wording(word) || is_count(word) || is_name(word);
        // Kubernetes' reasons stand alone in brackets.
        let is_reason = |word: &str| is_status_word(word) && word.starts_with(char::is_uppercase);
        words().all(is_known) && words().any(is_wording) && (words().count() > 1 || words().all(is_reason))
    }
}

/// Whether this place has an ordinary word of a chart's name, as `postgres` is in `postgresql/templates/all.yaml`.
pub(super) fn is_in_path_of_template(message: &str, place: &Range<usize>) -> bool {
    if !is_word(&message[place.clone()]) {
        return false;
    }
    let path = extended(message, place, |it| !it.is_whitespace() && !"\"(".contains(it));
    // Helm's paths are relative, unlike a URL.
    let is_relative = !message[path.start..place.start].contains("//") && !message[path.clone()].starts_with('/');
    let rest = message[place.end..].split(|it| !is_in_name(it) && it != '/').next().unwrap_or_default();
    is_relative && rest.contains("/templates/")
}

pub(super) fn is_word(secret: &str) -> bool {
    (super::SHORTEST_SECRET..=LONGEST_WORD).contains(&secret.len()) && secret.chars().all(|it| it.is_ascii_lowercase())
}

fn is_status_word(word: &str) -> bool {
    STATUS_WORDS.split(' ').any(|status| status == word)
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_lowercase() || character.is_ascii_digit() || "-.".contains(character)
}
