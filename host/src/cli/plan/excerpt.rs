//! Cuts two versions of an object down to what differs. A value that only stands beside a change may be a password, so
//! no more of the rest is left than says where the change is.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex_lite::Regex;
use serde_json::{Value, json};
use shturval_util::json::{self, Values, entries};
use shturval_util::secrets::MASK;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline};

/// Stands for text that is the same on both sides.
const OMISSION: &str = "…";
/// What the values in a text are set apart by.
const SEPARATORS: &str = ",;&?@\"'{}[]<>";
/// For one comparison. After that, it finds longer differences than there are.
const PATIENCE: Duration = Duration::from_secs(2);

/// The end of a text that names the value which follows: `name:`, `name=`, or the first word of a line.
static KEY: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?:^[ \t]*[A-Za-z_-]+[ \t]+|["']?[\w.-]+["']?[ \t]*[:=][ \t]*["']?)$"#).ok());

/// The two sides. `mask` takes the secrets out of a text, which has to happen before that is cut.
pub fn of(before: &Value, after: &Value, mask: &impl Fn(&str) -> String) -> [Value; 2] {
    match (before, after) {
        (Value::Object(_), Value::Object(_)) => of_maps(before, after, mask),
        (Value::Array(old), Value::Array(new)) => of_lists(old, new, mask),
        (Value::String(old), Value::String(new)) => of_texts([old, new], mask).map(Value::from),
        _ => [before.clone(), after.clone()],
    }
}

fn of_maps(before: &Value, after: &Value, mask: &impl Fn(&str) -> String) -> [Value; 2] {
    let only_in = |one: &Value, other: &Value| -> Values {
        entries(one).filter(|(key, _)| other.get(key).is_none()).map(|(key, it)| (key.clone(), it.clone())).collect()
    };
    let mut sides = [only_in(before, after), only_in(after, before)];
    for (key, old) in entries(before) {
        if let Some(new) = after.get(key).filter(|new| !json::same(old, new)) {
            for ((side, part), whole) in sides.iter_mut().zip(of(old, new, mask)).zip([old, new]) {
                // Where something has only been added, the other side would seem to have nothing at all.
                let is_blank = part != *whole && (part == json!([]) || part == json!({}));
                side.insert(key.clone(), if is_blank { Value::Null } else { part });
            }
        }
    }
    sides.map(Value::from)
}

fn of_lists(old: &[Value], new: &[Value], mask: &impl Fn(&str) -> String) -> [Value; 2] {
    if let Some(names) = names_of(old).zip(names_of(new)) {
        return of_named_lists([old, new], names.into(), mask);
    }
    let [old_keys, new_keys] = [old, new].map(|list| list.iter().map(Value::to_string).collect::<Vec<_>>());
    let mut sides = [Vec::new(), Vec::new()];
    for (tag, removed, added) in changes(&old_keys, &new_keys).iter().map(DiffOp::as_tag_tuple) {
        let (removed, added) = (&old[removed], &new[added]);
        if tag == DiffTag::Replace && removed.len() == added.len() {
            for (old, new) in removed.iter().zip(added) {
                sides.iter_mut().zip(of(old, new, mask)).for_each(|(side, part)| side.push(named(part, old)));
            }
        } else if tag != DiffTag::Equal {
            sides.iter_mut().zip([removed, added]).for_each(|(side, items)| side.extend_from_slice(items));
        }
    }
    sides.map(Value::from)
}

/// None unless each item has a name of its own.
fn names_of(list: &[Value]) -> Option<Vec<&str>> {
    let names: Vec<_> = list.iter().map(|item| item["name"].as_str()).collect::<Option<_>>()?;
    (names.iter().collect::<HashSet<_>>().len() == names.len()).then_some(names)
}

/// If the order has changed, the names of all items show it.
fn of_named_lists(lists: [&[Value]; 2], names: [Vec<&str>; 2], mask: &impl Fn(&str) -> String) -> [Value; 2] {
    let common = |side: usize| names[side].iter().filter(|it| names[1 - side].contains(it)).collect::<Vec<_>>();
    let is_reordered = common(0) != common(1);
    [0, 1].map(|side| {
        let part = |item: &Value| {
            let Some(other) = lists[1 - side].iter().find(|it| it["name"] == item["name"]) else {
                return Some(item.clone());
            };
            let (old, new) = if side == 0 { (item, other) } else { (other, item) };
            (is_reordered || !json::same(old, new)).then(|| named(of(old, new, mask)[side].take(), item))
        };
        lists[side].iter().filter_map(part).collect()
    })
}

/// A part of a list's item, with the name that says which it is.
fn named(mut part: Value, item: &Value) -> Value {
    if let Some((fields, name)) = part.as_object_mut().zip(item.get("name")) {
        fields.insert("name".into(), name.clone());
    }
    part
}

fn of_texts(texts: [&str; 2], mask: &impl Fn(&str) -> String) -> [String; 2] {
    let masked = texts.map(mask);
    let [mut plain, lines] = [texts, masked.each_ref().map(String::as_str)]
        .map(|both| both.map(|it| it.split_inclusive('\n').collect::<Vec<_>>()));
    // A secret that has changed shows only in the plain lines, unless the mask has joined some.
    if (0..2).any(|side| plain[side].len() != lines[side].len()) {
        plain.clone_from(&lines);
    }
    let [old, new] = lines;
    if plain[0] == plain[1] {
        return changed_secret("");
    }
    let mut sides = [String::new(), String::new()];
    for (tag, removed, added) in changes(&plain[0], &plain[1]).iter().map(DiffOp::as_tag_tuple) {
        let parts = if tag == DiffTag::Equal {
            [(); 2].map(|()| format!("{OMISSION}\n"))
        } else {
            of_blocks(&old[removed], &new[added])
        };
        sides.iter_mut().zip(parts).for_each(|(side, part)| side.push_str(&part));
    }
    sides
}

/// Lines that begin alike, or are alone, are taken for two versions of one.
fn of_blocks(old: &[&str], new: &[&str]) -> [String; 2] {
    let (mut before, mut after) = (String::new(), new.iter().map(|line| line.to_string()).collect::<Vec<_>>());
    let mut next = 0;
    for line in old {
        let is_its = |other: &&str| (old.len(), new.len()) == (1, 1) || first_word(other) == first_word(line);
        let Some(position) = new[next..].iter().position(is_its).map(|position| next + position) else {
            before += line;
            continue;
        };
        let [shortened, other] = of_lines(line, new[position]);
        (after[position], next) = (other, position + 1);
        before += &shortened;
    }
    [before, after.concat()]
}

fn first_word(line: &str) -> Option<&str> {
    line.split(|it: char| !it.is_alphanumeric()).find(|word| !word.is_empty())
}

/// For a line that is the same on both sides once it is masked.
fn changed_secret(line: &str) -> [String; 2] {
    let (before, ending) = (line.split(MASK).next().unwrap_or_default(), &line[line.trim_end().len()..]);
    ["before", "after"].map(|side| format!("{}{MASK} ({side}){ending}", abridged(before, true, false)))
}

fn of_lines(old: &str, new: &str) -> [String; 2] {
    if old == new {
        return changed_secret(old);
    }
    let (old, new, mut sides) = (words(old), words(new), [String::new(), String::new()]);
    let changes = changes(&old, &new);
    for (position, (tag, removed, added)) in changes.iter().map(DiffOp::as_tag_tuple).enumerate() {
        let mut parts = [old[removed].concat(), new[added].concat()];
        if tag == DiffTag::Equal {
            parts = parts.map(|same| abridged(&same, position == 0, position + 1 == changes.len()));
        }
        sides.iter_mut().zip(parts).for_each(|(side, part)| side.push_str(&part));
    }
    // Where the other side has more, two omissions meet.
    sides.map(|side| side.replace(&OMISSION.repeat(2), OMISSION))
}

/// Each word, and each character between them.
fn words(text: &str) -> Vec<&str> {
    split_at(text, |it| it.is_whitespace() || SEPARATORS.contains(it))
}

/// Each separator, and each run of other characters.
pub fn split_at(text: &str, is_separator: fn(char) -> bool) -> Vec<&str> {
    let parts = text.split_inclusive(is_separator).flat_map(|part| {
        let (word, separator) = part.split_at(part.trim_end_matches(is_separator).len());
        [word, separator]
    });
    parts.filter(|part| !part.is_empty()).collect()
}

/// What is shown of a part of a line that is the same on both sides.
fn abridged(same: &str, is_first: bool, is_last: bool) -> String {
    let key = KEY.as_ref().filter(|_| !is_last).and_then(|pattern| pattern.find(same));
    let key = key.filter(|key| is_first || key.as_str().contains([':', '=']));
    let (rest, key) = same.split_at(key.map_or(same.len(), |key| key.start()));
    if !rest.contains(char::is_alphanumeric) {
        return same.into();
    }
    let (indent, ending) = (&rest[..rest.len() - rest.trim_start().len()], &rest[rest.trim_end().len()..]);
    format!("{indent}{OMISSION}{ending}{key}")
}

/// What turns the `old` sequence into the `new` one.
pub fn changes<T: Eq + std::hash::Hash + Ord>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    capture_diff_slices_deadline(Algorithm::Myers, old, new, Instant::now().checked_add(PATIENCE))
}

#[cfg(test)]
mod tests {
    use shturval_util::yaml;

    use super::*;

    #[test]
    fn only_what_differs_is_left_with_what_names_it() {
        for (before, after, expected) in [
            ("{a: {b: 1, c: x}, d: x}", "{a: {b: 2, c: x}, d: x, e: 1}", "[{a: {b: 1}}, {a: {b: 2}, e: 1}]"),
            ("[x, a, y]", "[x, b, y, c]", "[[a], [b, c]]"),
            (
                "[{name: a, i: 1, p: x}, {name: b}]",
                "[{name: a, i: 2, p: x}, {name: b}]",
                "[[{name: a, i: 1}], [{name: a, i: 2}]]",
            ),
            (
                "[{name: a, p: x}, {name: b, p: x}]",
                "[{name: b, p: x}, {name: a, p: x}]",
                "[[{name: a}, {name: b}], [{name: b}, {name: a}]]",
            ),
            (
                "[{name: a}, {name: b}]",
                "[{name: b}, {name: a}, {name: c}]",
                "[[{name: a}, {name: b}], [{name: b}, {name: a}, {name: c}]]",
            ),
            ("{l: [x]}", "{l: [x, a]}", "[{l: null}, {l: [a]}]"),
            ("app:1", "app:2", "['app:1', 'app:2']"),
            ("pass=x;host=a;user=x", "pass=x;host=b;user=x", "[…host=a…, …host=b…]"),
            (
                r#""pass x\nmemory 1\nuser x\n""#,
                r#""pass x\nmemory 2\nuser x\n""#,
                r#"["…\nmemory 1\n…\n", "…\nmemory 2\n…\n"]"#,
            ),
            (r#"'{"p":"x","q":"a"}'"#, r#"'{"p":"x","q":"b"}'"#, r#"['…"q":"a"}', '…"q":"b"}']"#),
            ("a secret1", "a secret2", "['a *** (before)', 'a *** (after)']"),
            (r#""a 1\nb secret1""#, r#""a 2\nb secret2""#, r#"["a 1\nb *** (before)", "a 2\nb *** (after)"]"#),
        ] {
            let [before, after, expected] = [before, after, expected].map(|text| yaml::parse(text).unwrap());
            let mask = |text: &str| text.replace("secret1", MASK).replace("secret2", MASK);
            let found = Value::from(of(&before, &after, &mask));
            assert_eq!(found, expected);
        }
    }
}
