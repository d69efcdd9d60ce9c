//! Passwords inside other text: in a URL, a connection string or a file of settings.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::mask::mask_ranges;

/// The first group of each is the password.
const IN_URLS: [&str; 5] = [
    // People leave an `@` unescaped, in the user too.
    r#"://[^/:\s"]*:([^/\s",]+)@"#,
    // And a slash or a comma, but digits before one are a port.
    r#"://[^/:@\s"]*:(\d*[^\d/,@\s"][^@\s"]*)@"#,
    // A token in the place of the user.
    r#"://([\w.~%-]{16,})@"#,
    r#"\w:([^\s"]+)@(?:tcp|unix)\("#,
    r#":thin:\w+/([^\s"]+)@"#,
];
/// The same in connection strings, arguments, headers and files of settings. These would also take words of a sentence.
const IN_SETTINGS: [&str; 5] = [
    r#"(?i)(?:password|passwd|pwd|client_?secret|token|(?:api|access|account|secret)_?key)\\?"?[ \t]*[=:][ \t]*\\?["']?([^&;,\s"'$\\{\[|>*][^&;\s"'\\]*)"#,
    r#"(?i)(?:secret|[?&]sig)=([^&;,\s"'$\\][^&;\s"'\\]*)"#,
    r#"Bearer ([\w.~+/=-]{6,})"#,
    // A bcrypt hash lets anybody try passwords.
    r#"\$2[aby]\$+\d\d\$+([./A-Za-z0-9]{53})"#,
    r#"hooks\.slack\.com/services/([\w/]+)"#,
];
/// What a setting such as `automountServiceAccountToken` has.
const SWITCHES: [&str; 3] = ["true", "false", "null"];

/// In bytes. A shorter word in a Secret is more likely a user or a setting.
pub const SHORTEST_PASSWORD: usize = 8;

static PATTERNS: LazyLock<Vec<Regex>> =
    LazyLock::new(|| IN_URLS.into_iter().chain(IN_SETTINGS).flat_map(Regex::new).collect());

fn places(text: &str, patterns: usize) -> Vec<Range<usize>> {
    let found = PATTERNS.iter().take(patterns).flat_map(|pattern| pattern.captures_iter(text));
    found.filter_map(|groups| groups.get(1)).filter(|it| !is_switch(it.as_str())).map(|it| it.range()).collect()
}

/// The passwords in a value.
pub fn embedded(text: &str) -> Vec<&str> {
    places(text, usize::MAX).into_iter().map(|place| &text[place]).collect()
}

/// The passwords in what a Secret holds under one key, which may be a whole file.
pub fn passwords_in(text: &str) -> Vec<&str> {
    let is_one_word = |line: &&str| line.len() >= SHORTEST_PASSWORD && !line.contains(char::is_whitespace);
    // A connection string is one word too, and so is a heading in YAML.
    let is_structured = |line: &&str| line.ends_with(':') || line.contains("://") || !embedded(line).is_empty();
    let words = text.lines().map(str::trim).filter(is_one_word).filter(|line| !is_structured(line));
    words.chain(embedded(text)).collect()
}

/// The words of a text that look as if a machine or a careful person had made them up.
pub fn random_words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| it.is_whitespace() || "\"',;=:/".contains(it));
    words.filter(|word| {
        let count = |is_it: fn(char) -> bool| word.chars().filter(|it| is_it(*it)).count();
        let (capitals, has_digits) = (count(char::is_uppercase), count(char::is_numeric) > 0);
        let is_mixed = capitals > 0 && count(char::is_lowercase) > 0;
        let is_long = word.split(|it: char| !it.is_alphanumeric()).any(|run| run.len() >= 2 * SHORTEST_PASSWORD);
        // A name in camel case has fewer capitals.
        let is_random =
            if has_digits { is_mixed || is_long } else { is_mixed && is_long && capitals * 4 >= word.len() };
        word.len() >= SHORTEST_PASSWORD && is_random
    })
}

/// Whether a text only turns something on or off.
pub fn is_switch(text: &str) -> bool {
    SWITCHES.contains(&text)
}

/// The value without its passwords.
pub fn mask_embedded(text: &str) -> String {
    mask_ranges(text, places(text, usize::MAX))
}

/// A message without the passwords of its URLs.
pub fn mask_urls(text: &str) -> String {
    mask_ranges(text, places(text, IN_URLS.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_random_word_is_told_from_a_name_or_a_version() {
        let text =
            "pass=Tr0ub4dor-horse v1.2.3-alpine terminationGracePeriodSeconds 512Mi xngSpNKLWIkaSXnU 0123456789abcdef";
        assert_eq!(random_words(text).collect::<Vec<_>>(), ["Tr0ub4dor-horse", "xngSpNKLWIkaSXnU", "0123456789abcdef"]);
    }

    #[test]
    fn only_the_password_is_masked() {
        for (text, expected) in [
            ("postgres://app:hunter2@db/app", "postgres://app:***@db/app"),
            ("redis://:1234@cache", "redis://:***@cache"),
            ("amqp://app:p@ss@mq:5672/", "amqp://app:***@mq:5672/"),
            ("mongodb://app:a/b+c=@one,two", "mongodb://app:***@one,two"),
            ("https://a:1x@one,https://b:2y@two", "https://a:***@one,https://b:***@two"),
            ("https://ghp_0123456789abcdef@github.com/x", "https://***@github.com/x"),
            ("app:hunter2@tcp(db:3306)/app", "app:***@tcp(db:3306)/app"),
            ("jdbc:mysql://db/app?user=a&password=hunter2&ssl=1", "jdbc:mysql://db/app?user=a&password=***&ssl=1"),
            ("smtp://me@corp.com:hunter2@smtp:587", "smtp://me@corp.com:***@smtp:587"),
            ("jdbc:oracle:thin:scott/tiger@db", "jdbc:oracle:thin:scott/***@db"),
            ("host=db password='hunter2'", "host=db password='***'"),
            ("AccountName=a;AccountKey=b+c==;", "AccountName=a;AccountKey=***;"),
            (r#"{"password": "hunter2", "user": "a"}"#, r#"{"password": "***", "user": "a"}"#),
            ("api_key = hunter2\nAuthorization: Bearer hunter3", "api_key = ***\nAuthorization: Bearer ***"),
            ("automountServiceAccountToken: false", "automountServiceAccountToken: false"),
            ("--db-password=$(DB_PASSWORD)", "--db-password=$(DB_PASSWORD)"),
            ("http://web:8080/users/a@b ssh://git@host", "http://web:8080/users/a@b ssh://git@host"),
            ("oci://registry:5000/app@sha256:abc", "oci://registry:5000/app@sha256:abc"),
        ] {
            assert_eq!(mask_embedded(text), expected);
        }
    }
}
