//! Whatever is handed to Helm arrives whole, or the change fails.

use fastrand::Rng;

use crate::*;

/// Around the sizes of Helm's buffers and of a pipe.
const SIZES: [usize; 6] = [4095, 4096, 4097, 8192, 65_536, 131_072];
const CHARACTERS: &str = "az09 \n\r\t\0\u{1b}\u{7f}\u{85}\u{a0}\u{2028}\u{feff}\u{fffd}\"'\\/#:-{}[],&*!%|>я漢🚢";
/// In base64, so that only the way in is tested, and not the chart's quoting.
const ECHO: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: echo}, data: {text: '{{ .Values.text | b64enc }}'}}";

/// Values whose JSON has exactly this many bytes.
fn values(random: &mut Rng, size: usize, is_odd: bool) -> Value {
    let characters: Vec<_> = CHARACTERS.chars().collect();
    let mut content: String =
        (0..if is_odd { 500 } else { 0 }).map(|_| characters[random.usize(..characters.len())]).collect();
    content += &"x".repeat(size - json!({"text": content}).to_string().len());
    json!({"text": content})
}

#[test]
fn values_of_any_size_and_characters_survive_plan_install_and_upgrade() {
    let (world, mut random) = (World::shared(), Rng::with_seed(3));
    let server = Repository::of([Chart::new("app", "1.0.0").file("templates/echo.yaml", ECHO)]).serve();
    world.add_repository("echo", json!({"url": server.url}));
    for (index, size) in SIZES.into_iter().enumerate() {
        let service = world.service(&format!("echo-{size}"), json!({"reponame": "echo", "mode": "manual"}));
        for is_odd in [index % 2 == 0, index % 2 != 0] {
            let values = values(&mut random, size, is_odd);
            let expected = base64(text(&values["text"]));
            let spec = json!({"reponame": "echo", "mode": "auto", "customvalues": values});
            assert!(
                text(&plan(&service, spec.clone())["objects"][0]["diff"]).contains(&expected),
                "plan, {size} bytes"
            );
            service.set(spec);
            let echoed = world.api.get("ConfigMap", &service.ready().at("echo"))["data"]["text"].take();
            assert!(echoed == expected, "{size} bytes, odd characters: {is_odd}");
        }
    }
}

#[test]
fn objects_of_any_size_and_characters_survive_a_transform_and_the_uninstall() {
    let (world, mut random) = (World::shared(), Rng::with_seed(4));
    let data: Vec<_> =
        SIZES.iter().flat_map(|size| [true, false].map(|is_odd| values(&mut random, *size, is_odd))).collect();
    // Shared objects are rewritten by a hook.
    let object = |(index, data): (usize, &Value)| {
        let annotations = if index % 4 < 2 { json!({"werf.io/ownership": "anyone"}) } else { json!({}) };
        with_metadata(config_map(&format!("object-{index}"), data.clone()), "annotations", annotations)
    };
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": data.iter().enumerate().map(object).collect::<Value>()});
    let chart = Chart::new("app", "1.0.0")
        .file("templates/all.yaml", "# A list\n{{ .Files.Get \"list.json\" }}")
        .file("list.json", as_yaml(&list));
    let server = Repository::of([chart]).serve();
    world.add_repository("echo-objects", json!({"url": server.url}));
    let service = world.service("echo-objects", json!({"reponame": "echo-objects"}));
    service.ready();
    let live = |index: usize| {
        world.api.find("ConfigMap", &service.at(&format!("object-{index}"))).map(|mut it| it["data"].take())
    };
    for (index, data) in data.iter().enumerate() {
        assert!(live(index).as_ref() == Some(data), "object {index} differs");
    }
    service.delete().gone();
    assert!((0..data.len()).all(|index| live(index).is_some() == (index % 4 < 2)));
}

#[test]
fn a_helm_that_loses_its_input_has_failed_and_has_destroyed_nothing() {
    let script = "PATH=${PATH#*:}\n[ -e \"$0.deaf\" ] && exec helm \"$@\" </dev/null\nexec helm \"$@\"";
    let (world, helm) = world_with_helm(script, &["--settle-time=0"]);
    let service = world.installed("deaf", json!({"objects": [claim("data")]}));
    let before = world.api.uid(CLAIM, "deaf/data");
    std::fs::write(format!("{helm}.deaf"), "").unwrap();
    service.set(json!({"version": "1.1.0"}));
    service.wait_for_message("Install", "ErrorUpdateService", "does not have the values that it was given");
    std::fs::remove_file(format!("{helm}.deaf")).unwrap();
    service.ready();
    assert_eq!(world.api.uid(CLAIM, "deaf/data"), before);
}
