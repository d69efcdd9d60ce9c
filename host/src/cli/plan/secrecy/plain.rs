//! Tells the parts of a text that are evidently settings from those that may be passwords.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;
use shturval_artifacts::{Archive, ChartFile};
use shturval_helm::redact::is_reference;
use shturval_util::secrets::{COMMON_PASSWORDS, MASK, SHORTEST_SECRET, runs};
use shturval_util::text::whole_words;

use super::fields;
use crate::cli::plan::excerpt::split_at;

/// A number with its unit, a version, an IP address, or the times of a cron job.
const QUANTITY: &str = r"\d{1,5}|(\d{1,7}(\.\d{1,3})?(?i:[kmgtpe]i?b?|[numc]s|[bsdhwy%])){1,3}|v?\d{1,5}([.:/]\d{1,5})+([-+][a-z0-9.]{1,12}){0,4}|[\d*/,-]{1,9}( [\d*/,-]{1,9}){4}";
/// The choices of Kubernetes' own fields, and of settings that most programs have.
const CHOICES: &str = "Always Never IfNotPresent OnFailure ClusterIP NodePort LoadBalancer ExternalName Local Cluster \
    None ClientIP SCTP IPv4 IPv6 SingleStack RollingUpdate Recreate OnDelete OrderedReady Parallel Allow Forbid Replace \
    Retain Delete ReadWriteOnce ReadWriteMany ReadOnlyMany Filesystem Block Memory ClusterFirst Default Exists Equal \
    NotIn NoSchedule NoExecute Prefix Exact Ingress Egress Ignore Fail Opaque RuntimeDefault \
    true false null enabled disabled enable disable require prefer auto manual trace debug info warn warning error fatal \
    json text http https grpc linux amd64 arm64 latest stable development staging production";
/// Passwords that a chart has as ordinary words too.
const WEAK_WORDS: [&str; 6] = ["password", "secret", "admin", "root", "guest", "test"];
/// How the names of most hosts and files end.
const ENDINGS: &str =
    "com org net io dev app cloud tech local internal svc lan corp yaml yml json toml conf ini pem crt sh";
/// A part of the name of a host, an image or a file.
const LABEL: &str = r"([a-z]{1,15}\d{0,2}|\d{1,5}[a-z]?|k8s)";
/// A word has at most so many letters to a vowel, on average.
const LONGEST_SYLLABLE: usize = 6;
/// So many parts of a name may have both letters and digits, as in `k8s.io/v1`.
const MOST_MIXED_RUNS: usize = 2;
/// A word in camel case has at least so many letters to a capital, on average.
const SHORTEST_HUMP: usize = 3;

static QUANTITIES: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(&format!("^({QUANTITY})$")).ok());
/// A number that may be a PIN, and a name that may be two words of a password.
static DOUBTFUL: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^(?:(\d{4,}[a-zA-Z]?)|[a-z][a-z0-9.-]*\.([a-z]{3,}))$").ok());
/// A cloud's region or zone, or a time zone.
static PLACES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let region = r"[a-z]{2,12}-(north|south|east|west|central){1,2}-?\d(-?[a-z])?";
    Regex::new(&format!("^({region}|(Africa|America|Asia|Australia|Europe|Pacific|Etc)/[A-Za-z_]{{3,14}})$")).ok()
});
/// A URL has no path here, since that is where webhooks have their token.
static ADDRESSES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let (host, tag) = (format!(r"{LABEL}([.-]{LABEL})*"), r":(latest|v?\d{1,5}(\.\d{1,5})*(-[a-z0-9.]{1,12}){0,4})");
    let (domain, path) = (format!(r"{host}\.[a-z]{{2,8}}(:\d+)?"), format!("(/{host})"));
    let forms = format!(r"[a-z]+://{host}(:\d+)?/?|{domain}|{host}{path}*{tag}|({domain})?{path}+({tag})?");
    Regex::new(&format!("^({forms})$")).ok()
});
/// A word with a small number after it, such as `sha256`, `k8s` or `v1beta1`, or such a number alone.
static NUMBERED: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^(?:v\d|[a-z]\d)?([A-Za-z]*)\d{0,3}$|^\d{1,5}[A-Za-z]{0,2}$").ok());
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
        Self::of_files(&archive.files().await.unwrap_or_default())
    }

    pub fn of_files(files: &[ChartFile]) -> Self {
        Self(files.iter().map(|file| String::from_utf8_lossy(&file.content)).collect())
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    /// Whether it has these words, and not only within longer ones.
    pub fn has(&self, piece: &str) -> bool {
        whole_words(&self.0, piece).next().is_some()
    }

    /// Whether it has them as a choice for this key: in a line with the key, or in the comment above one.
    pub fn offers(&self, key: &str, piece: &str) -> bool {
        let Some(key) = runs(key).last() else { return false };
        let passage = |at: usize| {
            let lines = self.0[self.0[..at].rfind('\n').map_or(0, |end| end + 1)..].lines();
            let comments = lines.clone().take_while(|line| line.trim_start().starts_with('#')).count();
            lines.take(comments + 1)
        };
        whole_words(&self.0, piece).flat_map(passage).any(|line| whole_words(line, key).next().is_some())
    }
}

fn is_match(pattern: &Option<Regex>, text: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.is_match(text))
}

/// Whether a piece under this key is a number of some sort.
pub fn is_quantity(key: &str, piece: &str) -> bool {
    is_match(&QUANTITIES, piece) && suits(key, piece)
}

/// Whether it is that, a well-known choice, or the name of a place, a host, an image or a file. Any other word may be a
/// weak password.
pub fn is_plain(key: &str, piece: &str) -> bool {
    is_quantity(key, piece)
        || piece.len() < SHORTEST_SECRET
        || CHOICES.split(' ').any(|choice| choice.eq_ignore_ascii_case(piece))
        || is_match(&PLACES, piece)
        || (is_match(&ADDRESSES, piece) && is_wording(piece) && suits(key, piece))
}

/// False if a piece might as well be a password, and its key does not say what it is.
fn suits(key: &str, piece: &str) -> bool {
    let Some(found) = DOUBTFUL.as_ref().and_then(|pattern| pattern.captures(piece)) else { return true };
    match found.get(2) {
        Some(ending) => ENDINGS.split(' ').any(|it| it == ending.as_str()) || fields::is_for_address(key),
        None => fields::is_for_number(key),
    }
}

/// Whether people often take this very word for a password.
pub fn is_common_password(piece: &str) -> bool {
    COMMON_PASSWORDS.iter().chain(&WEAK_WORDS).any(|password| password.eq_ignore_ascii_case(piece))
}

/// Whether a text under this key is the name of something.
pub fn is_name(key: &str, text: &str) -> bool {
    let is_naming = is_reference(key) || key.to_lowercase().ends_with("nameoverride");
    is_naming && !text.contains(char::is_whitespace) && is_wording(text)
}

/// Whether a text is made of words that a person could read out, as keys and names are, and unlike a token.
pub fn is_wording(text: &str) -> bool {
    let is_word = |letters: &str| {
        let capitals = letters.chars().filter(char::is_ascii_uppercase).count();
        let vowels = letters.chars().filter(|letter| "aeiouyAEIOUY".contains(*letter)).count();
        let is_cased = capitals == letters.len() || capitals * SHORTEST_HUMP <= letters.len() + 1;
        is_cased && (vowels + 1) * LONGEST_SYLLABLE > letters.len()
    };
    let is_readable = |run: &str| {
        let found = NUMBERED.as_ref().and_then(|pattern| pattern.captures(run));
        run.len() <= 4 || found.is_some_and(|found| is_word(found.get(1).map_or("", |letters| letters.as_str())))
    };
    runs(text).all(is_readable) && runs(text).filter(|run| is_mixed(run)).count() <= MOST_MIXED_RUNS
}

/// The same, unless it has the signs of a password.
pub fn is_key(text: &str) -> bool {
    is_wording(text) && !text.contains(['#', '!', '%', '^', '&', '~', '?'])
}

/// The same for a key that may have come from a Secret, where several words may be a passphrase.
pub fn is_short_key(text: &str) -> bool {
    let is_phrase = text.split('-').filter(|word| word.len() > 1).count() > 2 && !text.contains(['.', '/']);
    is_key(text) && !is_phrase
}

/// A name with a mask for each of its [`runs`] that may not be shown.
pub fn with_only(name: &str, may_show: impl Fn(&str) -> bool) -> String {
    let is_run = |part: &str| part.starts_with(char::is_alphanumeric);
    let parts = split_at(name, |it| !it.is_alphanumeric()).into_iter();
    parts.map(|part| if is_run(part) && !may_show(part) { MASK } else { part }).collect()
}

fn is_mixed(run: &str) -> bool {
    run.contains(char::is_alphabetic) && run.contains(char::is_numeric)
}

/// The values in a text. That is the whole of a single line, and else each line without its key. The actions of a
/// template are no part of them, so that it still works with other values.
pub fn pieces(text: &str) -> impl Iterator<Item = &str> {
    places(text).into_iter().map(|place| &text[place])
}

/// A text under this `key`, with what `replacement` gives for each of its [`pieces`] and that piece's key. A line of a
/// file, and an option, has its own.
pub fn replace_pieces(key: &str, text: &str, mut replacement: impl FnMut(&str, &str) -> Option<String>) -> String {
    let (mut replaced, mut end) = (String::new(), 0);
    for place in places(text) {
        let own_key = text[..place.start].rsplit('\n').next().filter(|start| start.contains(char::is_alphabetic));
        let own_key = own_key.filter(|start| !start.contains("{{"));
        if let Some(word) = replacement(own_key.unwrap_or(key), &text[place.clone()]) {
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
        let mut start = key.filter(|key| !is_file || is_key(key.as_str())).map_or(0, |key| key.end());
        let actions = ACTION.iter().flat_map(|pattern| pattern.find_iter(line));
        let actions = actions.filter(|action| is_wording(action.as_str())).map(|action| action.range());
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
    fn a_setting_or_an_address_is_told_from_what_may_be_a_password() {
        let plain = "debug|512Mi|1.5Gi|1h30m|arm64|eu-west-1|Europe/Berlin|staging|\
            30s|v1.2.3-alpine|17.6.0-debian-12-r4|10.244.0.0/16|NodePort|0 3 * * *|db.example.com|\
            db.eu-west-1a.internal|https://charts.k8s.io:8443|quay.io/org/app-2:v1.2.3|org/app:latest|/var/lib/app";
        let others = "48213|1987y|purple.monkey|hunter2|letmein|k9x2|481516z|correct-horse|supersecret|4829173|user:password|n4Cl-9f8e7d6c|https://ntfy.sh/topic|\
            a1b2c3.d4e5f6|12345/xYz9|purple/monkey/dishwasher|/hooks/wxqtrbkmzpvhls";
        for (pieces, expected) in [(plain, true), (others, false)] {
            pieces.split('|').for_each(|piece| assert_eq!(is_plain("word", piece), expected, "{piece}"));
        }
        assert!(is_plain("port", "48213") && is_plain("host", "purple.monkey"));
    }

    #[test]
    fn a_key_is_told_from_a_token() {
        let keys = "app.kubernetes.io/name maxmemory-policy podSecurityContext DB_HOST 01-init.sql v1beta1 sha256 \
            clusterDNS healthchecks k8sServiceHost proxy-body-size";
        let tokens = "tok-9fK2mQ7xL4pZ kXqTrbKmzPvhLsdn wxqtrbkmzpvhlsdn Kp2Lm9Wv4Tb 218b24f337 Tr0ub4dor \
            k7x9-q2mw-4zp8-b3n6 aB3$kL9#mN2!x";
        for (texts, expected) in [(keys, true), (tokens, false)] {
            texts.split(' ').for_each(|text| assert_eq!(is_key(text), expected, "{text}"));
        }
        assert!(is_short_key("ssl-redirect") && !is_short_key("correct-horse-staple"));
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
            ("{{x9Kq2Lm7Pz}}", "X"),
            ("kXqTrbKmzPvhLsdn 1;\ndefault 0;\n", "X;\ndefault X;\n"),
            ("a:\n  - b: \"c d\",\nmax 1gb\ne=f\ng = h\nu:pw\nQUJD=\n", "a:\n  - b: \"X\",\nmax X\ne=X\ng = X\nX\nX\n"),
        ] {
            assert_eq!(replace_pieces("", text, |_, _| Some("X".into())), expected);
        }
    }
}
