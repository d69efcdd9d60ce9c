//! The settings and the messages of the built-in `notify`.

use crate::*;

const URL: &str = "http://pager.test";

fn plugin(settings: Value) -> String {
    let spec = json!({"source": {"builtin": "notify"}, "selector": {}, "settings": settings});
    resource("ShturvalPlugin", "it", spec).to_string()
}

#[test]
fn validate_names_each_mistake_in_the_settings() {
    for (settings, cause) in [
        (json!({"url": null}), "give either `url`"),
        (json!({"secret": {"namespace": "a", "name": "b"}}), "give either `url`"),
        (json!({"url": null, "secret": {"namespace": "a", "name": "../b"}}), "the name of a Secret"),
        (json!({"url": "http://me:hidden@pager.test"}), "put the user and the password in a Secret"),
        (json!({"format": "teams"}), "unknown variant `teams`"),
        (json!({"format": "json", "body": "{}"}), "not both"),
        (json!({"body": "event.message"}), "it must be a map"),
        (json!({"body": "{'a': event.name}"}), "there is no `event.name`"),
        (json!({"reasons": ["Upgrading"]}), "Upgrading sends no Event"),
        (json!({"reasons": []}), "`reasons` is empty"),
        (json!({"reasons": ["RolloutRejcted"]}), "did you mean RolloutRejected?"),
    ] {
        let ran = command(&["validate", "-f=-"], plugin(with(json!({"url": URL}), settings)));
        assert!(ran.code == 1 && ran.stdout.contains(cause) && !ran.stdout.contains("hidden"), "{cause}: {ran:?}");
    }
}

#[test]
fn a_verdict_stays_text_in_slack_and_only_a_warning_or_a_recovery_is_told() {
    let text = "<!channel> & \"all\"";
    let slack = json!({"text": ":warning: *web*: DriftConflict (3 times)\n&lt;!channel&gt; &amp; \"all\""});
    let cases = [
        (json!({"reason": "DriftConflict", "warning": true, "message": text, "repeats": 2}), json!({"json": slack})),
        (json!({"reason": "DriftConflict", "warning": true, "phase": "ongoing"}), json!({"sent": false})),
        (json!({"reason": "Ready", "recovery": true}), json!({"sent": true})),
        (json!({"reason": "Ready"}), json!({"sent": false})),
    ];
    let cases = cases
        .map(|(event, expect)| json!({"name": "it", "service": {"name": "web"}, "event": event, "expect": expect}));
    let workspace = Workspace::default();
    let table = workspace.write("cases.yaml", json!({"cases": cases}).to_string());
    let manifest = workspace.write("plugin.yaml", plugin(json!({"url": URL, "format": "slack"})));
    assert_contains(&command(&["plugin", "test", &table, "--plugin", &manifest], "").ok(), "4 passed");
}
