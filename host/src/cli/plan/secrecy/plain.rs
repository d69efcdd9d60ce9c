//! Tells the parts of a text that are evidently settings from those that may be passwords.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;
use shturval_artifacts::Archive;
use shturval_helm::redact::is_reference;
use shturval_util::secrets::random_words;

/// A short word, a number with its unit, or a version or an IP address.
const SETTING: &str =
    r"[A-Za-z_.-]{0,7}|.{0,4}|\d{1,7}[A-Za-z%]{0,2}|v?\d{1,5}([.:/]\d{1,5})+([-+][A-Za-z0-9.]{1,12})?";
/// A part of the name of a host, an image or a file.
const LABEL: &str = r"([a-z]{1,15}\d{0,2}|\d{1,5}|k8s)";

static SETTINGS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(&format!("^({SETTING})$")).ok());
/// A URL has no path here, since that is where webhooks have their token.
static ADDRESSES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let (host, tag) = (format!(r"{LABEL}([.-]{LABEL})*"), r":(latest|v?\d{1,5}(\.\d{1,5})*(-[a-z0-9.]{1,12})?)");
    let forms = format!(r"[a-z]+://{host}(:\d+)?/?|{host}\.[a-z]{{2,7}}|{host}{tag}|({host})?(/{host})+({tag})?");
    Regex::new(&format!("^({forms})$")).ok()
});
/// What stands before the value in a line of a file.
static KEY: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"^\s*(- )?("?[A-Za-z_][A-Za-z_.-]*"?(:$|:?\s+(=\s*)?|=))?"#).ok());
static OPTION: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"^--[a-z.-]+(=|$)").ok());
static ACTION: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"\{\{[^"`]*?\}\}"#).ok());

/// All that the files of a chart say. A word that it has is one of its settings.
#[derive(Default)]
pub struct ChartText(String);

impl ChartText {
    /// Empty without a chart.
    pub async fn of(archive: Option<&Archive>) -> Self {
        let Some(archive) = archive else { return Self::default() };
        let files = archive.files().await.unwrap_or_default();
        Self(files.iter().map(|file| String::from_utf8_lossy(&file.content)).collect())
    }

    pub fn has(&self, piece: &str) -> bool {
        self.0.contains(piece)
    }
}

/// Whether a piece is too short or too regular to be a password.
pub fn is_setting(piece: &str) -> bool {
    SETTINGS.as_ref().is_some_and(|pattern| pattern.is_match(piece))
}

/// The same, or it is the name of a host, an image or a file.
pub fn is_plain(piece: &str) -> bool {
    is_setting(piece) || ADDRESSES.as_ref().is_some_and(|pattern| pattern.is_match(piece))
}

/// Whether a text under this key is the name of something.
pub fn is_name(key: &str, text: &str) -> bool {
    let is_naming = is_reference(key) || key.to_lowercase().ends_with("nameoverride");
    is_naming && !text.contains(char::is_whitespace) && random_words(text).next().is_none()
}

/// The values in a text. That is the whole of a single line, and else each line without its key. The actions of a
/// template are no part of them, so that it still works with other values.
pub fn pieces(text: &str) -> impl Iterator<Item = &str> {
    places(text).into_iter().map(|place| &text[place])
}

/// The text with what `replacement` gives in the place of each of its [`pieces`].
pub fn replace_pieces(text: &str, mut replacement: impl FnMut(&str) -> Option<String>) -> String {
    let (mut replaced, mut end) = (String::new(), 0);
    for place in places(text) {
        if let Some(word) = replacement(&text[place.clone()]) {
            replaced += &text[end..place.start];
            replaced += &word;
            end = place.end;
        }
    }
    replaced + &text[end..]
}

fn places(text: &str) -> Vec<Range<usize>> {
    let is_file = text.trim_end().contains('\n');
    let (mut places, mut offset) = (Vec::new(), 0);
    for line in text.split_inclusive('\n') {
        let key = if is_file { &KEY } else { &OPTION }.as_ref().and_then(|pattern| pattern.find(line.trim_end()));
        // Base64 ends as a key does.
        let key = key.filter(|key| !is_file || !key.as_str().ends_with('=') || !line.trim_end().ends_with('='));
        let mut start = key.map_or(0, |key| key.end());
        let actions = ACTION.iter().flat_map(|pattern| pattern.find_iter(line)).map(|action| action.range());
        for action in actions.chain(std::iter::once(line.len()..line.len())) {
            let piece = line.get(start..action.start).unwrap_or_default();
            let is_frame = |it: char| it.is_whitespace() || ((is_file || piece != line) && "\"'[]{},;".contains(it));
            let first = offset + start + piece.len() - piece.trim_start_matches(is_frame).len();
            places.push(first..first + piece.trim_matches(is_frame).len());
            start = start.max(action.end);
        }
        offset += line.len();
    }
    places.retain(|place| !place.is_empty());
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_told_from_what_may_be_a_password() {
        let settings = "debug 512Mi 30s v1.2.3-alpine 10.244.0.0/16 eth0 true";
        let addresses = "db.example.com https://charts.k8s.io:8443 quay.io/org/app-2:v1.2.3 app:latest /var/lib/app";
        let others = "hunter2 correct-horse supersecret 73914682 user:password n4Cl-9f8e7d6c https://ntfy.sh/topic \
                      a1b2c3.d4e5f6 12345/xYz9";
        for (words, expected) in [(settings, (true, true)), (addresses, (false, true)), (others, (false, false))] {
            words.split(' ').for_each(|word| assert_eq!((is_setting(word), is_plain(word)), expected, "{word}"));
        }
    }

    #[test]
    fn the_pieces_of_a_text_leave_its_structure() {
        for (text, expected) in [
            ("correct horse: battery\n", "X\n"),
            ("\"quoted\"", "X"),
            ("--token=a b", "--token=X"),
            ("--enable-leader-election", "--enable-leader-election"),
            ("pg://u:pw@{{ .Release.Name }}/db", "X{{ .Release.Name }}X"),
            ("{{ print \"pw\" }}", "X"),
            ("a:\n  - b: \"c d\",\nmax 1gb\ne=f\ng = h\nu:pw\nQUJD=\n", "a:\n  - b: \"X\",\nmax X\ne=X\ng = X\nX\nX\n"),
        ] {
            assert_eq!(replace_pieces(text, |_| Some("X".into())), expected);
        }
    }
}
