//! What the text of a chart tells about a password: how it may be written, and which templates can see it.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex_lite::Regex;

type Pattern = LazyLock<Option<Regex>>;

/// The group is what is inside the braces, unless that is a comment.
static ACTION: Pattern = LazyLock::new(|| Regex::new(r"(?s)\{\{-?\s*(?:/\*.*?\*/.*?|(.*?))\}\}").ok());
/// The groups are the function, and the dictionary that it changes.
static CHANGE: Pattern =
    LazyLock::new(|| Regex::new(r"\b(set|merge|mergeOverwrite|mustMerge|mustMergeOverwrite)\s+([^\s)]+)").ok());
/// What a merge may get a password from.
static COMPUTED: Pattern = LazyLock::new(|| Regex::new(r#"\$\w+\s*(?:[^\w\s:=]|$)|\bdict\s+"|\binclude\b"#).ok());
/// The call of a template whose name is not spelt out.
static INDIRECT_CALL: Pattern = LazyLock::new(|| Regex::new(r"\binclude\s+[$.(]").ok());
static RANDOM: Pattern =
    LazyLock::new(|| Regex::new(r"\b(rand(Alpha|AlphaNum|Numeric|Ascii|Bytes|Int)|uuidv4|gen[A-Z]\w+)\b").ok());
/// The other functions that charts make passwords with.
static DERIVED: Pattern =
    LazyLock::new(|| Regex::new(r"\b(shuffle|now|derivePassword|htpasswd|bcrypt|encryptAES|decryptAES)\b").ok());

/// Whether a template may make something up, such as a password or a key.
pub fn may_make_up(template: &str) -> bool {
    // A template of CRDs has megabytes of other text.
    let mut actions = template.split("{{").skip(1).filter_map(|rest| rest.split("}}").next());
    actions.any(|action| matches(&RANDOM, action) || matches(&DERIVED, action))
}

/// The texts that a chart may have run as templates.
#[derive(Default)]
pub struct Sources(pub Vec<String>);

/// The actions of a file or of a named template in it, a line for each.
struct Template {
    name: Option<String>,
    code: String,
}

impl Sources {
    /// False if the chart cannot have called this function.
    pub(super) fn mention(&self, function: &str) -> bool {
        self.0.iter().any(|source| source.contains(function))
    }

    /// Whether one file may know what has been made up for another. A variable ends with its template, so that takes a
    /// change to a shared dictionary, by a template that makes something up itself or through those that it calls.
    pub(super) fn may_share(&self) -> bool {
        let templates: Vec<_> = self.0.iter().flat_map(|source| Template::all_in(source)).collect();
        let [sharing, making_up] = [Template::shares, Template::makes_up].map(|does| callers(&templates, does));
        !sharing.is_disjoint(&making_up)
    }
}

/// The positions of the templates that do something, themselves or through those that they call.
fn callers(templates: &[Template], does: fn(&Template) -> bool) -> HashSet<usize> {
    let mut by_text = HashMap::<_, Vec<_>>::new();
    for (position, template) in templates.iter().enumerate() {
        template.code.split('"').for_each(|text| by_text.entry(text).or_default().push(position));
    }
    let calling_any: Vec<_> = (0..templates.len()).filter(|position| templates[*position].may_call_any()).collect();
    let mut pending: Vec<_> = (0..templates.len()).filter(|position| does(&templates[*position])).collect();
    let mut found = HashSet::new();
    while let Some(position) = pending.pop() {
        if let (true, Some(name)) = (found.insert(position), &templates[position].name) {
            pending.extend(by_text.get(name.as_str()).into_iter().flatten().chain(&calling_any));
        }
    }
    found
}

impl Template {
    /// A named one is taken to last until the next begins.
    fn all_in(source: &str) -> Vec<Self> {
        let (mut all, mut current) = (Vec::new(), Self { name: None, code: String::new() });
        for action in ACTION.iter().flat_map(|it| it.captures_iter(source)).filter_map(|groups| groups.get(1)) {
            if action.as_str().starts_with("define") {
                let name = action.as_str().split('"').nth(1).map(String::from);
                all.push(std::mem::replace(&mut current, Self { name, code: String::new() }));
            } else {
                current.code += &(action.as_str().replace('\n', " ") + "\n");
            }
        }
        all.into_iter().chain([current]).collect()
    }

    /// A name with the chart's path in it is that of a file, which is included for its checksum.
    fn may_call_any(&self) -> bool {
        self.code.lines().any(|action| matches(&INDIRECT_CALL, action) && !action.contains(".Template.BasePath"))
    }

    fn makes_up(&self) -> bool {
        matches(&RANDOM, &self.code)
    }

    fn shares(&self) -> bool {
        let is_own = |dictionary: &str| {
            let is_declared = |start| self.code.contains(&format!("{dictionary} := {start}"));
            ["dict", "(dict", "deepCopy", "(deepCopy"].iter().any(|it| dictionary.starts_with(it) || is_declared(it))
        };
        self.code.lines().any(|action| {
            let mut changes = CHANGE.iter().flat_map(|change| change.captures_iter(action));
            // Charts often merge some of their values with others.
            changes.any(|it| !is_own(&it[2]) && (&it[1] == "set" || matches(&COMPUTED, action)))
        })
    }
}

fn matches(pattern: &Pattern, text: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_shared_only_through_a_dictionary_that_others_have_too() {
        let helpers = r#"{{- define "makes" }}{{ randAlpha 9 }}{{ end }}
            {{- define "sets" }}{{ $_ := set .Values "it" .it }}{{ end }}
            {{- define "relays" }}{{ template "sets" . }}{{ end }}"#;
        for (template, is_shared) in [
            (r#"{{ include "relays" . }}"#, false),
            (r#"{{ include "makes" . }}"#, false),
            (r#"{{ include "makes" . | dict "it" | include "relays" }}"#, true),
            (r#"{{ include (printf "%ss" "set") (dict "it" (uuidv4)) }}"#, true),
            (r#"{{ uuidv4 }}{{ include (print $.Template.BasePath "/it.yaml") . }}"#, false),
            (r#"{{ $_ := set $.Values.global "it" (uuidv4) }}"#, true),
            (r#"{{ $all := .Values }}{{ $_ := set $all "it" (randAlpha 9) }}"#, true),
            (r#"{{ $own := dict }}{{ $_ := set $own "it" (randAlpha 9) }}"#, false),
            (r#"{{ $own := dict "it" (randAlpha 9) }}{{ $_ := merge .Values $own -}}"#, true),
            (r#"{{ $_ := dict "it" (randAlpha 9) | mergeOverwrite .Values }}"#, true),
            ("{{ randAlpha 9 }}{{ $labels := mustMerge .Values.a .Values.b }}", false),
            ("{{ randAlpha 9 }} # or set .Values.it {{/* set .Values.it */}}", false),
        ] {
            assert_eq!(Sources(vec![helpers.into(), template.into()]).may_share(), is_shared, "{template}");
        }
    }
}
