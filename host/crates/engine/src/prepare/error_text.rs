//! Reads and masks the text of a template's error.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::Regex;
use shturval_util::secrets::{
    COMMON_PASSWORDS, Names, PrivateWords, SHORTEST_SECRET, WeakPasswords, is_sign, mask_words, runs,
};

/// What Helm, Go's templates and the API server say when a template fails on the data that it has been given.
pub(super) const WORDING: &str = "\
    execution error at template executing calling nil pointer evaluating interface wrong type for value expected got \
    invalid string map int int64 float64 bool slice index out of range untyped can't cannot evaluate field in over \
    iterate incompatible types comparison illegal base64 data input byte YAML JSON yaml json parse on converting to \
    line did not find key found character that start any token mapping values are allowed this context unknown \
    anchor referenced escape could unmarshal unmarshaling while decoding into Go struct is forbidden User get list \
    resource API group the namespace cluster scope secrets configmaps unable apiresource from unstructured failed \
    end stream node content unexpected leading trailing UTF octet control characters no associated with gotpl number \
    args want function defined during tpl undefined variable missing bad unclosed unterminated action operand \
    command has field method argument arguments but non be nested reference name too many semantic version improper \
    constraint decode certificate private PEM as an a looking beginning after parsing regexp closing time url port \
    host server requested must implement convert element item length";

/// Where an error names a template or a missing key.
static LOCATION: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let location = concat!(
        r#"[\w.-]*(?:/[\w.-]+)*/templates/[\w./-]+(?::\d+)*|executing "[^"]*" at <.*?>:|error calling \w+|"#,
        r#"\b(?:contain|find|missing|no)(?: the)? key ["']?[\w.-]+|\bkey ["']?[\w.-]+["']? not found in (?i:secret)"#,
    );
    Regex::new(location).ok()
});

/// Splits an error where it first names a template, or tells of a panic in one. Only what follows can quote its data.
pub(super) fn after_template(message: &str) -> Option<(&str, &str)> {
    message.find("/templates/").or(message.find("template failed: ")).map(|start| message.split_at(start))
}

/// Whether two errors of templates differ at most in the order of their words. Go gives a map's keys in any order.
pub(super) fn is_alike(error: &str, cause: &str) -> bool {
    let sorted = |text| {
        // A password may have only signs.
        let signs = str::matches(text, is_sign);
        let mut pieces: Vec<_> = runs(text).chain(signs).collect();
        pieces.sort_unstable();
        pieces
    };
    after_template(error).is_some_and(|(_, own)| sorted(own) == sorted(cause))
}

/// Whether a template spells each use of a `word` in the `cause`, together with the words on either side.
pub(super) fn is_only_in_phrases(word: &str, cause: &str, templates: &[Cow<str>]) -> bool {
    let words: Vec<_> = [""].into_iter().chain(cause.split_whitespace()).chain([""]).collect();
    let is_spelt = |phrase: &[&str]| templates.iter().any(|code| code.contains(phrase.join(" ").trim()));
    !word.contains(char::is_whitespace) && words.windows(3).filter(|phrase| phrase[1].contains(word)).all(is_spelt)
}

/// The `cause` without the `passwords`, the common ones, and the words that are private. Its locations stay, unless
/// they have one of the `passwords`.
pub(super) fn mask_cause(cause: &str, passwords: &[String], names: Names, is_private: impl Fn(&str) -> bool) -> String {
    let is_password = |word: &str| !word.is_empty() && passwords.iter().any(|password| password == word);
    let mut private = PrivateWords::default();
    private.weak = WeakPasswords::beside(names);
    private.weak.add(passwords.iter().map(String::as_str).chain(COMMON_PASSWORDS));
    let is_masked = |word: &str| is_private(word) || (word.len() < SHORTEST_SECRET && is_password(word));
    let mask = |text| mask_words(&private.mask(text), is_masked);

    let (mut masked, mut end) = (String::new(), 0);
    for location in LOCATION.iter().flat_map(|pattern| pattern.find_iter(cause)) {
        // The code that `tpl` runs may come from a Secret.
        let is_from_tpl = location.as_str().starts_with(r#"executing "gotpl""#);
        if is_from_tpl || location.as_str().split([' ', '"', '\'']).any(is_password) {
            continue;
        }
        masked += &mask(&cause[end..location.start()]);
        masked += location.as_str();
        end = location.end();
    }
    masked + &mask(&cause[end..])
}
