//! Helm and the API server quote what they reject, and that may be a secret.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde_json::Value;
use shturval_util::json::{self, Values};
use shturval_util::secrets::{MASK, SHORTEST_SECRET, Secrets, contents, embedded, held_by, is_switch, mask_urls};
use shturval_util::text;

/// Parts of a key, in lower case, that suggest a secret value.
const SECRET_WORDS: [&str; 9] = ["pass", "secret", "token", "key", "credential", "auth", "cert", "private", "dsn"];

/// How the keys of secrets end, without separators.
const SECRET_ENDINGS: &str = "password passwd pass passphrase pwd secret token credential apikey accesskey secretkey \
    privatekey encryptionkey licensekey masterkey accountkey signingkey tlskey dsn connectionstring webhookurl secretkeybase";
/// How the keys end that name something.
const REFERENCES: &str = "name names namespace path type pullsecret pullsecrets tlssecret certsecret fromsecret bypass";
/// How the keys end under which a Secret has a setting beside its passwords.
const SETTINGS: &str = "user login role org tenant host port address endpoint url uri scheme protocol database region \
    bucket mode level";
/// In bytes. A longer line is not searched for a weak password.
const LONGEST_SETTING: usize = 4096;

/// A Secret's data as JSON, escaped JSON or a Go map.
static QUOTED_DATA: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"((?:data|stringData)\\*"?: ?(?:\{|map\[))[^}\]]*|(valueUnstructured\{Value:)[^}]*"#).ok()
});

/// The start of a struct or list that a refusal copies, as JSON or Go prints it.
static DUMP: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"((?:Invalid|Duplicate|Unsupported) value: )(?:(?:[\w.*&]|\[\w*\]| \{\})*\{|\[)").ok()
});
/// A bracket, or a string that may have some.
static BRACKET: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|[{}\[\]]"#).ok());
/// What follows the refusal of a change to a Pod or a claim.
static DIFF: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?s)\s(?:@@ -\d+,\d+ \+\d|\s*core\.PodSpec\{).*").ok());

/// A line of that diff which has changed. The fields of Go's structs begin with a capital.
static CHANGED_FIELD: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"\s[-+][\s\x{a0}]+"?((?:[A-Z][a-z]+)+)"?: "#).ok());

/// Masks what is `known` to be secret, Secret data, passwords in URLs, and every value that sits under a key that sounds secret.
pub fn message(text: &str, values: &Values, known: &Secrets) -> String {
    let guessed = known.with_only_names();
    collect(&values.clone().into(), false, &guessed);
    let text = mask_urls(&guessed.mask(&known.mask(&without_dumps(text))));
    match &*QUOTED_DATA {
        Some(pattern) => pattern.replace_all(&text, format!("${{1}}${{2}}{MASK}")).into_owned(),
        None => text,
    }
}

/// A dump has whatever a chart has looked up or computed from a password, and it buries the cause.
pub fn without_dumps(text: &str) -> String {
    let (mut shortened, mut rest) = (String::new(), text);
    while let Some(start) = DUMP.as_ref().and_then(|pattern| pattern.captures(rest)) {
        let Some((whole, label)) = start.get(0).zip(start.get(1)) else { break };
        shortened += &rest[..label.end()];
        shortened += "{…}";
        rest = after_brackets(&rest[whole.end()..]);
    }
    shortened += rest;
    DIFF.as_ref().map_or(shortened.clone(), |pattern| pattern.replace(&shortened, changed_fields).into_owned())
}

/// What is left of a diff.
fn changed_fields(diff: &Captures) -> String {
    let lines = CHANGED_FIELD.iter().flat_map(|pattern| pattern.captures_iter(&diff[0]));
    let fields: BTreeSet<_> = lines.map(|line| line[1].to_owned()).collect();
    if fields.is_empty() { String::new() } else { format!(" (changed: {})", text::listed(fields, 5, ", ")) }
}

/// What follows the bracket that closes the one before this text. Nothing, if that has been cut off.
fn after_brackets(text: &str) -> &str {
    let mut depth = 1;
    let closing = BRACKET.iter().flat_map(|pattern| pattern.find_iter(text)).find(|found| {
        depth += match found.as_str() {
            "{" | "[" => 1,
            "}" | "]" => -1,
            _ => 0,
        };
        depth == 0
    });
    closing.map_or("", |found| &text[found.end()..])
}

/// Whether a key contains a word such as `pass`, `token` or `key`, in any case.
pub fn sounds_secret(key: &str) -> bool {
    SECRET_WORDS.iter().any(|word| key.to_lowercase().contains(word))
}

/// Whether a key stands for a secret itself, and not for a setting about one or for the name of a Secret.
pub fn holds_secret(key: &str) -> bool {
    let word = key.to_lowercase().replace(['_', '-', '.'], "");
    let ends_so = |ending: &str| word.trim_end_matches('s').ends_with(ending.trim_end_matches('s'));
    !is_reference(key) && SECRET_ENDINGS.split(' ').any(ends_so)
}

/// Whether a key stands for the name or the place of something, even beside secrets.
pub fn is_reference(key: &str) -> bool {
    let word = key.to_lowercase().replace(['_', '-', '.'], "");
    word.starts_with("existing") || REFERENCES.split(' ').any(|ending| word.ends_with(ending))
}

/// Whether a key of the values stands for the name of a Secret.
pub fn names_a_secret(key: &str) -> bool {
    let word = key.to_lowercase();
    word.ends_with("secretname") || (is_reference(key) && word.ends_with("secret"))
}

/// Whether a Secret's key stands for a setting or a name, such as its user or its host.
pub fn is_setting(key: &str) -> bool {
    let ends_so = |ending| key.to_lowercase().ends_with(ending);
    is_reference(key) || (SETTINGS.split(' ').any(ends_so) && !holds_secret(key))
}

/// Whether a Secret's key says that it has a password.
pub fn promises_password(key: &str) -> bool {
    holds_secret(key) || (sounds_secret(key) && !is_setting(key))
}

/// The passwords in a Secret, however weak: those in its settings and URLs, and each value of one line whose key
/// `may_hold` one. The user before a colon is no part of it.
pub fn passwords_of(secret: &Value, may_hold: fn(&str) -> bool) -> Vec<String> {
    let mut passwords = Vec::new();
    for (key, content) in contents(secret) {
        let content = String::from_utf8_lossy(&content);
        let text = content.trim();
        let mut found: Vec<_> = text.lines().flat_map(passwords_in_line).collect();
        if may_hold(&key) && !text.contains('\n') {
            found.extend([text, text.split_once(':').map_or(text, |(_, password)| password.trim_start())]);
        }
        found.retain(|password| password.len() >= SHORTEST_SECRET && !is_switch(password));
        passwords.extend(found.into_iter().map(String::from));
    }
    passwords
}

fn passwords_in_line(line: &str) -> Vec<&str> {
    // This spares certificates and other large files the slow patterns.
    let setting = line.trim_end_matches('=').split_once([':', '=']).or(line.trim().split_once(' '));
    let Some((key, value)) = setting.filter(|_| line.len() <= LONGEST_SETTING) else { return Vec::new() };
    let [key, value] = [key, value].map(|part| part.trim_matches([' ', '\t', '"', '\'', ',']));
    embedded(line).into_iter().chain(holds_secret(key).then_some(value)).collect()
}

/// What says which setting a field of this `map` is. An environment variable is named by a sibling of its value.
pub fn key_of_field<'a>(map: &'a Value, key: &'a str) -> &'a str {
    if key == "value" { map["name"].as_str().unwrap_or(key) } else { key }
}

/// The texts that an object has under the keys and variables that stand for a secret itself. `key` is the value's own.
pub fn under_secret_keys<'a>(value: &'a Value, key: &str) -> Vec<&'a str> {
    let in_fields = json::entries(value).flat_map(|(key, field)| under_secret_keys(field, key_of_field(value, key)));
    let in_items = json::items(value).iter().flat_map(|item| under_secret_keys(item, key));
    in_fields.chain(in_items).chain(value.as_str().filter(|it| !is_switch(it) && holds_secret(key))).collect()
}

/// The passwords that an object evidently has: under a key or an option for one, or in a URL.
pub fn evident_passwords(object: &Value) -> Vec<String> {
    let has_signs = |word: &str| word.contains('@') || (word.contains('=') && sounds_secret(word));
    let may_have_one = |word: &&str| word.len() <= LONGEST_SETTING && has_signs(word);
    let texts: Vec<_> = json::scalars(object).into_iter().chain(held_by(object)).collect();
    let in_words = texts.iter().flat_map(|text| text.split_whitespace()).filter(may_have_one).flat_map(embedded);
    in_words.chain(under_secret_keys(object, "")).map(String::from).collect()
}

/// Whether a key of the values stands for the name of a key in a Secret, as `adminPasswordKey` does.
fn names_a_key(key: &str) -> bool {
    let word = key.to_lowercase();
    word.ends_with("passwordkey") || (word.starts_with("existing") && word.ends_with("key"))
}

/// The key that an item of a list goes by: the option before it, such as `--password`, or else that of the list.
pub fn key_of_item<'a>(list: &'a [Value], index: usize, key: &'a str) -> &'a str {
    let before = index.checked_sub(1).map_or("", |before| json::text(&list[before]));
    if before.starts_with("--") && !before.contains('=') { before } else { key }
}

fn collect(value: &Value, is_secret: bool, secrets: &Secrets) {
    let plain = match value {
        Value::Object(fields) => {
            // An environment variable is named by a sibling of its value.
            let is_named_secret = sounds_secret(json::text(&value["name"]));
            // A reference has only the names of a Secret and of its key.
            let own = fields.iter().filter(|(key, _)| !["secretKeyRef", "secretRef"].contains(&key.as_str()));
            let own = own.filter(|(key, field)| !(field.is_string() && (names_a_secret(key) || names_a_key(key))));
            return own.for_each(|(key, field)| {
                collect(field, is_secret || sounds_secret(key) || (is_named_secret && key == "value"), secrets);
            });
        }
        Value::Array(items) => return items.iter().for_each(|item| collect(item, is_secret, secrets)),
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => return,
    };
    if is_secret && plain.len() >= SHORTEST_SECRET {
        secrets.add(&plain);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_told_from_a_reference_to_one() {
        for key in ["password", "DB_PASS", "adminPassword", "client-secret", "secretAccessKey", "tls.key", "tokens"] {
            assert!(holds_secret(key), "{key}");
        }
        for key in ["existingSecret", "secretName", "imagePullSecrets", "passwordKey", "topologyKey", "tokenTTL"] {
            assert!(!holds_secret(key), "{key}");
        }
    }

    #[test]
    fn secrets_are_masked_and_the_rest_stays() {
        let reference = json!({"name": "DB", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}});
        let env = json!([{"name": "TOKEN", "value": "abcd"}, reference]);
        let auth = json!({"secretKeys": {"adminPasswordKey": "admin-pw"}, "existingSecretKey": "entry"});
        let values = json!({"db": {"password": "hunter2", "host": "postgres"}, "env": env, "auth": auth});
        for (text, expected) in [
            ("no key admin-pw or entry", "no key admin-pw or entry"),
            ("hunter2 aHVudGVyMg== abcd postgres", "*** *** *** postgres"),
            (r#"Invalid value: "{\"data\":{\"a\":\"eA==\"},\"kind\""#, r#"Invalid value: "{\"data\":{***},\"kind\""#),
            ("password login failed", "password login failed"),
            ("map[stringData:map[a:b] kind:Secret]", "map[stringData:map[***] kind:Secret]"),
            ("dial https://user:pw@host/x", "dial https://user:***@host/x"),
        ] {
            assert_eq!(message(text, values.as_object().unwrap(), &Secrets::default()), expected);
        }
    }

    #[test]
    fn the_cause_of_a_refusal_is_left_without_the_copy_of_the_object() {
        let (immutable, pod) =
            ("spec: Invalid value: {…}: field is immutable", "spec: Forbidden: pod updates (changed: Value)");
        for (text, expected) in [
            (r#"spec: Invalid value: {"Env":[{"Value":"derived"}]}: field is immutable"#, immutable),
            (r#"spec: Invalid value: core.PodTemplateSpec{Env:{Value:"derived"}}: field is immutable"#, immutable),
            (r#"spec: Invalid value: [{"Run":"echo \"${A}: b\"","Env":"derived"}]: field is immutable"#, immutable),
            (r#"spec: Invalid value: map[string]interface {}{"env":"derived"}: field is immutable"#, immutable),
            (
                r#"a: Invalid value: {"b":1}: `c`, d: Duplicate value: []string{"e"#,
                "a: Invalid value: {…}: `c`, d: Duplicate value: {…}",
            ),
            ("replicas needs a value: [1, 10) or more", "replicas needs a value: [1, 10) or more"),
            ("spec: Forbidden: pod updates\n@@ -101,8 +101,18 @@\n-  \"Value\": \"former\",\n", pod),
            ("spec: Forbidden: pod updates\n  core.PodSpec{\n- \tValue: \"former\",\n  }", pod),
        ] {
            assert_eq!(message(text, &Values::new(), &Secrets::default()), expected);
        }
    }
}
