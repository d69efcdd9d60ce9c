//! Tells from a key what its value is. `15432` is a port under `dbPort`, and may be a password under any other key.

/// How the keys of numbers end.
const NUMBERS: &str = "port replica count size length limit quota max min total capacity threshold weight priority \
    user group uid gid mode mtu generation revision version cpu memory byte kb mb connection conn client worker thread \
    file buffer queue rate qps burst sample series line item second sec ms milli millisecond minute hour day time \
    timeout interval period delay duration deadline retention ttl age expiry lifetime keepalive";
/// How some of them begin.
const BOUNDS: [&str; 3] = ["max", "min", "num"];
/// How the keys of hosts and files end.
const ADDRESSES: &str = "host hostname domain fqdn dns server service address addr endpoint url uri proxy target \
    upstream peer seed node zone registry repository repo image provisioner driver class group file filename path dir";

/// Whether a key says that its value is a number.
pub fn is_for_number(key: &str) -> bool {
    let words = words(key);
    ends_with(&words, NUMBERS) || words.iter().any(|word| BOUNDS.contains(&word.as_str()))
}

/// Whether a key says that its value is the name of a host or a file.
pub fn is_for_address(key: &str) -> bool {
    ends_with(&words(key), ADDRESSES)
}

fn ends_with(words: &[String], endings: &str) -> bool {
    let is_ending = |word: &str| endings.split(' ').any(|ending| ending == word);
    words.last().is_some_and(|last| is_ending(last) || last.strip_suffix('s').is_some_and(is_ending))
}

/// The words of `maxConnections`, `POOL_SIZE` or `--web.listen-port`, in lower case.
fn words(key: &str) -> Vec<String> {
    let letters: Vec<_> = key.chars().collect();
    let is_one_word =
        |a: &char, b: &char| a.is_alphabetic() && b.is_alphabetic() && !(a.is_lowercase() && b.is_uppercase());
    let words = letters.chunk_by(is_one_word).map(String::from_iter);
    words.filter(|word| word.starts_with(char::is_alphabetic)).map(|word| word.to_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_says_what_it_is_for_by_its_words() {
        for (keys, is_number, is_address) in [
            ("nodePort runAsUser POOL_SIZE maxOpen timeoutSeconds --web.listen-port= ports", true, false),
            ("DB_HOST externalDomain hosts", false, true),
            ("pin admin passport account userPin ghost", false, false),
        ] {
            for key in keys.split(' ') {
                assert_eq!((is_for_number(key), is_for_address(key)), (is_number, is_address), "{key}");
            }
        }
    }
}
