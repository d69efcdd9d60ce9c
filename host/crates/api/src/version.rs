//! Versions and ranges by Helm's rules, which are not Cargo's: `1.2.3` is exact, and `1.2` is any `1.2.x`.

use std::cmp::Ordering;
use std::fmt;

use anyhow::{Result, anyhow};

/// The longest `spec.version` in bytes, which matches the limit in the CRD.
const MAX_CONSTRAINT: usize = 512;

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Identifier {
    Number(u64),
    Word(String),
}

/// A semantic version. Build metadata is left out: it plays no part in the order.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Version {
    numbers: [u64; 3],
    pre_release: Vec<Identifier>,
}

impl Version {
    /// Reads a version as Helm does: a leading `v` is allowed, and missing numbers are 0. None if it is no version.
    pub fn parse(text: &str) -> Option<Self> {
        parse_pattern(text, false).map(|(version, _)| version)
    }

    /// Whether this is a version with all three numbers, none of which has a leading zero.
    pub fn is_whole(text: &str) -> bool {
        let is_spelt_so = |[major, minor, patch]: [u64; 3]| {
            text.strip_prefix('v').unwrap_or(text).split(['-', '+']).next() == Some(&format!("{major}.{minor}.{patch}"))
        };
        Self::parse(text).is_some_and(|version| is_spelt_so(version.numbers))
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |version: &Self| (version.numbers, version.pre_release.is_empty());
        key(self).cmp(&key(other)).then_with(|| self.pre_release.cmp(&other.pre_release))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A version with its missing numbers as zeros, and how many were given.
fn parse_pattern(text: &str, wildcards: bool) -> Option<(Version, usize)> {
    let is_identifier =
        |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
    let text = text.strip_prefix('v').unwrap_or(text);
    let (text, build) = text.split_once('+').map_or((text, None), |(text, build)| (text, Some(build)));
    let (core, pre_release) = text.split_once('-').map_or((text, None), |(core, rest)| (core, Some(rest)));
    if core.split('.').count() > 3
        || ![build, pre_release].into_iter().flatten().flat_map(|it| it.split('.')).all(is_identifier)
    {
        return None;
    }
    let (mut numbers, mut given) = ([0; 3], 0);
    for (position, part) in core.split('.').enumerate() {
        if !(wildcards && matches!(part, "x" | "X" | "*")) {
            let number = part.parse().ok()?;
            if given == position {
                (numbers[position], given) = (number, given + 1);
            }
        }
    }
    let identifier = |part: &str| part.parse().map_or_else(|_| Identifier::Word(part.into()), Identifier::Number);
    let pre_release = pre_release.into_iter().flat_map(|it| it.split('.')).map(identifier).collect();
    Some((Version { numbers, pre_release }, given))
}

#[derive(Clone, Debug, PartialEq)]
struct Comparison {
    operator: &'static str,
    version: Version,
    given: usize,
}

/// The spellings of the operators. Longer ones come first, so that `>=` is not read as `>`.
const OPERATORS: [&str; 12] = ["!=", ">=", "=>", "<=", "=<", "~>", "=", ">", "<", "~", "^", ""];

impl Comparison {
    fn allows(&self, candidate: &Version) -> bool {
        let Self { operator, version, given } = self;
        let leading = |count: usize| candidate.numbers[..count].cmp(&version.numbers[..count]);
        let within = |count: usize| candidate >= version && leading(count).is_eq();
        let is_whole = *given == 3;
        match *operator {
            "" | "=" if is_whole => candidate == version,
            "~" | "~>" if is_whole && version.numbers == [0; 3] => candidate >= version,
            "" | "=" | "~" | "~>" => within((*given).min(2)),
            "^" => {
                let first_set =
                    version.numbers.iter().position(|number| *number > 0).map_or(3, |position| position + 1);
                within(if *given == 0 { 3 } else { first_set.min(*given) })
            }
            "!=" if is_whole || *given == 0 => candidate != version,
            "!=" => leading(*given).is_ne() || (*given == 2 && candidate.pre_release != version.pre_release),
            ">" if is_whole || *given == 0 => candidate > version,
            ">" => leading(*given).is_gt(),
            "<=" | "=<" if is_whole => candidate <= version,
            "<=" | "=<" => leading(if *given == 1 { 1 } else { 2 }).is_le(),
            "<" => candidate < version,
            _ => candidate >= version,
        }
    }
}

/// The chart versions that `spec.version` allows: an exact one, or a range.
#[derive(Clone, Debug, PartialEq)]
pub struct Constraint {
    text: String,
    /// Any one of these, each with all of its comparisons.
    alternatives: Vec<Vec<Comparison>>,
}

impl Constraint {
    /// Reads `spec.version`. Empty text allows any stable version.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let alternatives =
            if text.is_empty() { "*" } else { text }.split("||").map(parse_alternative).collect::<Option<_>>();
        let alternatives = alternatives.filter(|_| text.len() <= MAX_CONSTRAINT);
        let invalid = || anyhow!("{text:?} is not a version such as 1.2.3, or a range such as ^1.2 or >=1.2 <2");
        Ok(Self { text: text.into(), alternatives: alternatives.ok_or_else(invalid)? })
    }

    /// As the user has written it.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The one version that is meant, if this is no range.
    pub fn exact(&self) -> Option<&str> {
        parse_pattern(&self.text, false).filter(|(_, given)| *given == 3).map(|_| self.text.as_str())
    }

    fn allows(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|all| {
            let wants_pre_releases = all.iter().any(|comparison| !comparison.version.pre_release.is_empty());
            (version.pre_release.is_empty() || wants_pre_releases) && all.iter().all(|it| it.allows(version))
        })
    }

    /// The position of the version that Helm would take: the same text, or else the newest that is allowed.
    pub fn choose(&self, versions: &[&str]) -> Option<usize> {
        let allowed = versions.iter().enumerate().rev().filter(|(_, text)| self.has_build_of(text));
        let allowed =
            allowed.filter_map(|(position, text)| Some((position, Version::parse(text).filter(|it| self.allows(it))?)));
        versions
            .iter()
            .position(|text| *text == self.text)
            .or(allowed.max_by(|a, b| a.1.cmp(&b.1)).map(|(position, _)| position))
    }

    /// Whether an installed version may stay.
    pub fn keeps(&self, installed: &str) -> bool {
        self.text.is_empty() || self.choose(&[installed]).is_some()
    }

    /// Helm would take `1.2.3+b` for `1.2.3+a`. Here a changed version always means another chart.
    fn has_build_of(&self, version: &str) -> bool {
        let wanted = self.exact().and_then(|exact| exact.split_once('+'));
        wanted.is_none_or(|(_, build)| version.split_once('+').is_some_and(|(_, found)| found == build))
    }

    /// Up to five versions around the one that was asked for, newest first.
    pub fn nearest<'a>(&self, versions: &[&'a str]) -> Vec<&'a str> {
        let mut sorted: Vec<_> = versions.iter().filter_map(|text| Some((Version::parse(text)?, *text))).collect();
        sorted.sort_by(|a, b| b.cmp(a));
        let asked = self.alternatives.iter().flatten().find(|comparison| comparison.given > 0);
        let newer = asked.map_or(0, |asked| sorted.partition_point(|(version, _)| *version > asked.version));
        sorted.into_iter().skip(newer.saturating_sub(2)).take(5).map(|(_, text)| text).collect()
    }
}

fn parse_alternative(text: &str) -> Option<Vec<Comparison>> {
    let mut comparisons = Vec::<Comparison>::new();
    for part in text.split(',') {
        let (mut words, before) = (part.split_whitespace(), comparisons.len());
        while let Some(word) = words.next() {
            let (operator, pattern) = if word == "-" {
                comparisons.last_mut().filter(|lower| lower.operator.is_empty())?.operator = ">=";
                ("<=", "")
            } else {
                OPERATORS.into_iter().find_map(|operator| Some((operator, word.strip_prefix(operator)?)))?
            };
            let (version, given) = parse_pattern(if pattern.is_empty() { words.next()? } else { pattern }, true)?;
            comparisons.push(Comparison { operator, version, given });
        }
        if comparisons.len() == before {
            return None;
        }
    }
    Some(comparisons)
}

impl fmt::Display for Constraint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.text.is_empty() { out.write_str("any stable version") } else { write!(out, "{:?}", self.text) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn constraint(text: &str) -> Constraint {
        Constraint::parse(text).unwrap()
    }

    #[test]
    fn an_installed_version_stays_while_it_is_allowed() {
        for (wanted, installed, stays) in [
            ("", "2.0.0-rc.1", true),
            ("v1.2.3", "1.2.3", true),
            ("1.2.3", "1.2.3+up4", true),
            ("1.2.3+up5", "1.2.3+up4", false),
            ("^1.2", "1.9.0", true),
            ("^1.2", "2.0.0", false),
        ] {
            assert_eq!(constraint(wanted).keeps(installed), stays, "{wanted} and {installed}");
        }
    }

    #[test]
    fn a_whole_version_has_three_plain_numbers() {
        for text in ["1.2.3", "v1.2.3", "0.0.0-rc.1+up4"] {
            assert!(Version::is_whole(text), "{text}");
        }
        for text in ["1", "1.2", "20240101", "2024.01.02", "1.2.03", "1.2-3.4", "1.2.3.4", "latest"] {
            assert!(!Version::is_whole(text), "{text}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["latest", "1.2.3.4", ">=", "1 ||", "1,,2", "- 1", "1.2.3-", ">=1<2"] {
            assert!(Constraint::parse(text).unwrap_err().to_string().contains(text), "{text}");
        }
    }

    const VERSION: &str = "[0-2]\\.[0-2]\\.[0-2]";

    proptest! {
        #![proptest_config(shturval_util::seeded!())]

        #[test]
        fn opposite_operators_split_the_versions(bound in "[0-2](\\.[0-2x]){0,2}", version in VERSION) {
            for (one, other) in [("<", ">="), (">", "<="), ("=", "!=")] {
                let keeps = |operator| constraint(&format!("{operator}{bound}")).keeps(&version);
                prop_assert_ne!(keeps(one), keeps(other), "{} and {}", one, other);
            }
        }

        #[test]
        fn the_choice_is_the_newest_that_may_stay(bound in "[~^<>][0-2]\\.[0-2]", versions in prop::collection::vec(VERSION, 0..8)) {
            let (wanted, versions) = (constraint(&bound), versions.iter().map(String::as_str).collect::<Vec<_>>());
            let newest = versions.iter().copied().filter(|version| wanted.keeps(version)).max();
            prop_assert_eq!(wanted.choose(&versions).map(|position| versions[position]), newest);
        }
    }
}
