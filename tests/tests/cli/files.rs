//! `validate` and `explain`, and how files are read.

use insta::assert_snapshot;

use crate::*;

const HEAD: &str = "apiVersion: ops.shturval.tech/v1beta2\nkind: ShturvalServiceConfig\nmetadata: {name: web}\nspec:\n  chart: web\n  namespace: web\n  reponame: charts\n";

#[test]
fn validate_names_the_line_field_and_cure() {
    let service =
        |name: &str, more: &str| format!("---\n{}{more}\n", HEAD.replace("name: web}", &format!("name: {name}}}")));
    let patch = "---\napiVersion: ops.shturval.tech/v1beta2\nkind: ShturvalServicePatch\nmetadata: {name: p}\nspec:\n  shturvalServiceConfigName: typos\n  customvalues:\n    -old:\n";
    let input = [
        service("typo", "  customValues: {}\n  mode: Auto\n  version: 1.10"),
        service("a", "  dependency: [b]\n  version: latest"),
        service("b", "  dependency: [a]\n  extraargs: {set: a=b}"),
        patch.into(),
        "---\n{apiVersion: v1, kind: ConfigMap}\n".into(),
    ];
    let (ran, as_json) =
        (command(&["validate", "-f", "-"], input.concat()), command(&["validate", "-f=-", "-o=json"], input.concat()));
    assert_eq!((ran.code, &as_json.json()["findings"][0]["line"]), (1, &json!(9)));
    assert_snapshot!(ran.stdout);
    assert_eq!(command(&["validate", "-f", "nothing.yaml"], "").code, 2);
}

#[test]
fn the_examples_and_recipes_are_valid() {
    assert_contains(&command(&["validate", "-f", "examples", "plugins/recipes"], "").ok(), "errors: 0, warnings: 0");
}

#[test]
fn explain_shows_who_set_or_removed_each_value() {
    assert_snapshot!(command(&["explain", "ingress", "-f", "examples"], "").ok());
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let clean = format!(
        "{HEAD}  customvalues:\n    base: &base {{flag: yes, mode: 0644}} # a comment\n    copy: {{<<: *base, name: Штурвал}}\n    text: |\n      a\n      b\n"
    );
    let expected = json!({"base": {"flag": true, "mode": 420}, "copy": {"flag": true, "mode": 420, "name": "Штурвал"}, "text": "a\nb\n"});
    let object = with(
        yaml(HEAD),
        json!({"spec": with(yaml(HEAD)["spec"].take(), json!({"customvalues": expected})), "status": {"ready": "odd"}}),
    );
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(unit).collect::<Vec<_>>();
    for (variant, bytes) in [
        ("clean", clean.clone().into_bytes()),
        ("CRLF and a BOM", format!("\u{feff}{}", clean.replace('\n', "\r\n")).into()),
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        ("several documents", format!("---\n# empty\n---\nkind: Other\n---\n{clean}...\n").into()),
        (
            "a List with a status",
            format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": [object]})).replace("  ", "\t").into(),
        ),
        ("a stream of JSON", format!("{{\"kind\": \"Other\"}}\n{object}\n").into()),
    ] {
        assert_eq!(command(&["explain", "web", "-f=-", "-o=json"], &bytes).json()["values"], expected, "{variant}");
        assert_eq!(command(&["validate", "-f=-", "-o=json"], &bytes).json()["checked"], 1, "{variant}");
    }
}

#[test]
fn files_past_a_limit_are_refused_with_the_cause() {
    let bomb: String =
        (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{0}, ", level - 1).repeat(9))).collect();
    for (input, cause) in [
        (vec![b'#'; 17 << 20], "larger than the limit of 16 MiB"),
        ("[".repeat(100_000).into(), "limit"),
        ("- ".repeat(100_000).into(), "limit"),
        (format!("a0: &a0 lol\n{bomb}").into(), "aliases expand to more than the limit"),
        (b"a: 1\nb: \xff\n".into(), "line 2: the text is not UTF-8"),
        (b"a: 1\nb: [\n".into(), "-:"),
    ] {
        for arguments in [&["validate", "-f=-"][..], &["explain", "web", "-f=-"], &["plugin", "check", "-"]] {
            let ran = command(arguments, &input);
            assert!(
                [1, 2].contains(&ran.code) && format!("{}{}", ran.stdout, ran.stderr).contains(cause),
                "{arguments:?} {cause}: {ran:?}"
            );
        }
    }
}
