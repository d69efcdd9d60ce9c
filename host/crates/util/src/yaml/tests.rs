//! Tests of reading and printing YAML.

use proptest::prelude::*;
use serde_json::json;

use super::*;

#[test]
fn text_reads_as_in_kubectl() {
    let cases = [
        ("[yes, 'yes', Off, y, ~, !!str 1]", json!([true, "yes", false, true, null, "1"])),
        ("[0644, 0o17, 0x1F, 1_000, -0b11, 089, 1.0, 1e3, .5, 0]", json!([420, 15, 31, 1000, -3, 89, 1, 1000, 0.5, 0])),
        ("[1.2.3, 12:30, 2001-01-01, -inf, 1e999, +]", json!(["1.2.3", "12:30", "2001-01-01", "-inf", "1e999", "+"])),
        ("[!!binary aGk=, !binary aGk=]", json!(["hi", "aGk="])),
        ("a: 9007199254740993", json!({"a": 9_007_199_254_740_993_u64})),
        ("a: 1\na: 2\non: 3\n80: 4", json!({"a": 2, "true": 3, "80": 4})),
        ("a: &a {p: 1, q: 1}\nb: {<<: *a, q: 2}", json!({"a": {"p": 1, "q": 1}, "b": {"p": 1, "q": 2}})),
        ("<<: [{p: 1}, {p: 2}]", json!({"p": 1})),
        ("a:\n  b: [\n  1,\n]\n  c: \"x\n  z\"", json!({"a": {"b": [1], "c": "x z"}})),
        ("a: |\n  text", json!({"a": "text"})),
        ("{\n\t\"a\":\t\"\\/\"\n}", json!({"a": "/"})),
    ];
    for (text, expected) in cases {
        assert_eq!(parse(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn documents_know_their_lines() {
    let found = documents("# nothing\n---\n---\na:\n  b:\n  - c: 1\n").unwrap();
    assert_eq!(found.len(), 1);
    assert_eq!(["", "/a/b", "/a/b/0/c", "/a/absent"].map(|pointer| found[0].line(pointer)), [4, 5, 6, 4]);
}

#[test]
fn bombs_are_refused_by_name() {
    let level = |level: usize| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9));
    let bomb = format!("a0: &a0 x\n{}", (1..30).map(level).collect::<String>());
    assert!(parse(&bomb).unwrap_err().cause.contains("aliases expand"));
    let deep: String = (0..120).map(|depth| format!("{}a:\n", " ".repeat(depth))).collect();
    assert!(parse(&deep).unwrap_err().cause.contains("nested deeper"));
    assert!(parse("&a [*a]").unwrap_err().cause.contains("contains it"));
}

proptest! {
    #![proptest_config(crate::seeded!())]

    #[test]
    fn what_is_printed_reads_back(key in "[a-z0-9 .:#<-]{1,6}", text in "(?s).{0,12}|yes|0644|1_0|[0-9e.]{1,4}") {
        let value = json!({ key: [text] });
        prop_assert_eq!(&parse(&print(&value).unwrap()).unwrap(), &value);
        prop_assert_eq!(&parse(&as_json(&value)).unwrap(), &value);
    }
}
