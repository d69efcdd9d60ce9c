//! Sizes, Go's durations and Kubernetes' quantities.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, anyhow};
use k8s_openapi::jiff::SignedDuration;

/// A size in bytes. It is displayed in MiB or KiB if it is a whole number of them.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Bytes(pub u64);

impl Bytes {
    /// This many mebibytes.
    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            bytes if bytes % (1 << 20) == 0 => write!(out, "{} MiB", bytes >> 20),
            bytes if bytes % (1 << 10) == 0 => write!(out, "{} KiB", bytes >> 10),
            bytes => write!(out, "{bytes} bytes"),
        }
    }
}

/// The longest duration, a year: far above any sensible setting, yet adding it to a time cannot overflow.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Reads a duration as Go writes it, such as `90s` or `1h30m`. It may not be negative, or longer than a year.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let parsed = if text == "0" { Some(SignedDuration::ZERO) } else { text.parse().ok() };
    let duration =
        parsed.and_then(|signed: SignedDuration| Duration::try_from(signed).ok()).filter(|it| *it <= LONGEST);
    duration.ok_or_else(|| anyhow!("{text:?} is not a duration such as 90s or 1h30m, of at most a year"))
}

/// The soonest of two optional delays.
pub fn sooner<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}

/// A quantity in billionths, rounded up as the API server does. None if it is no quantity, or too large.
pub fn parse_quantity(text: &str) -> Option<i128> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (number, suffix) =
        digits.split_at(digits.find(|it: char| !it.is_ascii_digit() && it != '.').unwrap_or(digits.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let position = |suffixes: &[&str]| (0..).zip(suffixes).find_map(|(index, it)| (*it == suffix).then_some(index));
    let (binary, decimal): (i32, i32) = if let Some(index) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (10 * (index + 1), 0)
    } else if let Some(index) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        (0, 3 * (index - 3))
    } else {
        (0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into())
    };
    let mantissa = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(1 << binary)?;
    let exponent = decimal + 9 - i32::try_from(fraction.len()).ok()?;
    let scale = 10_u128.checked_pow(exponent.unsigned_abs())?;
    let nanos =
        i128::try_from(if exponent < 0 { mantissa.div_ceil(scale) } else { mantissa.checked_mul(scale)? }).ok()?;
    Some(if text.starts_with('-') { -nanos } else { nanos })
}

/// Reads a Kubernetes quantity such as `64Mi` as a size, dropping any fraction of a byte.
pub fn parse_size(text: &str) -> Result<Bytes> {
    let bytes = parse_quantity(text).and_then(|nanos| u64::try_from(nanos / 1_000_000_000).ok());
    bytes.map(Bytes).ok_or_else(|| anyhow!("{text:?} is not a size such as 64Mi"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn durations_are_gos() {
        for (text, millis) in [("0", 0), ("0s", 0), ("300ms", 300), ("1.5s", 1500), ("1h30m", 5_400_000)] {
            assert_eq!(parse_duration(text).unwrap().as_millis(), millis, "{text}");
        }
        for text in ["", "5", "-1s", "soon", "99999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn spellings_of_one_quantity_are_equal() {
        for (a, b) in
            [("1000m", "1"), ("0.5", "500m"), ("1000M", "1G"), ("1.5Gi", "1536Mi"), ("1e3", "1k"), (".1", "100m")]
        {
            assert!(parse_quantity(a).is_some() && parse_quantity(a) == parse_quantity(b), "{a} and {b}");
        }
        assert_ne!(parse_quantity("1G"), parse_quantity("1Gi"));
        assert_eq!(["", "m", "1.2.3", "1 G", "1K"].map(parse_quantity), [None; 5]);
    }

    proptest! {
        #![proptest_config(crate::seeded!())]

        #[test]
        fn a_suffix_is_a_factor(count: u32) {
            prop_assert_eq!(parse_quantity(&format!("{count}Ki")), Some(i128::from(count) * 1024 * 1_000_000_000));
            prop_assert_eq!(parse_quantity(&format!("{count}000m")), parse_quantity(&count.to_string()));
        }

        #[test]
        fn a_minus_negates_whatever_parses(text in "[0-9.]{0,45}([eE]-?[0-9]{1,6}|[a-zA-Zя]{0,2})") {
            prop_assert_eq!(parse_quantity(&format!("-{text}")), parse_quantity(&text).map(|nanos| -nanos));
        }
    }
}
