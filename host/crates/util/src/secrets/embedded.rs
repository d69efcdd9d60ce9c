//! Passwords inside other text: in a URL, and in a connection string.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::mask::mask_ranges;

/// The first group of each is the password.
static PLACES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        // People leave an `@` in it unescaped.
        r#"://[^/:@\s"]*:([^/\s",]+)@"#,
        // And a slash or a comma too, but digits before one are a port.
        r#"://[^/:@\s"]*:(\d*[^\d/,@\s"][^@\s"]*)@"#,
        // A token in the place of the user.
        r#"://([\w.~%-]{16,})@"#,
        r#"\w:([^\s"]+)@(?:tcp|unix)\("#,
        r#"(?i)(?:password|passwd|pwd|secret|token|api_?key|access_?key|[?&]sig)=([^&;,\s"'$\\][^&;\s"'\\]*)"#,
    ];
    patterns.into_iter().flat_map(Regex::new).collect()
});

fn places(text: &str) -> Vec<Range<usize>> {
    let patterns = PLACES.iter().filter(|_| text.contains(['@', '=']));
    let found = patterns.flat_map(|pattern| pattern.captures_iter(text));
    found.filter_map(|groups| Some(groups.get(1)?.range())).collect()
}

/// The passwords in a text.
pub fn embedded(text: &str) -> Vec<&str> {
    places(text).into_iter().map(|place| &text[place]).collect()
}

/// The text without them.
pub fn mask_embedded(text: &str) -> String {
    mask_ranges(text, places(text))
}

#[cfg(test)]
mod tests {
    use super::*;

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
            ("--db-password=$(DB_PASSWORD)", "--db-password=$(DB_PASSWORD)"),
            ("http://web:8080/users/a@b ssh://git@host", "http://web:8080/users/a@b ssh://git@host"),
            ("oci://registry:5000/app@sha256:abc", "oci://registry:5000/app@sha256:abc"),
        ] {
            assert_eq!(mask_embedded(text), expected);
        }
    }
}
