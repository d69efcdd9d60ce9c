//! An Application's values, in Argo CD's order: its files, the inline ones, and then the parameters.

use anyhow::{Context, Result};
use serde_json::Value;
use shturval_api::{TargetPath, names};
use shturval_util::json::{self, text};
use shturval_util::yaml;

use crate::cli::adopt::draft::Draft;
use crate::cli::adopt::fields::Fields;
use crate::cli::input::Item;

pub fn carry(application: &Item, source: &mut Fields, all: &[Item], draft: &mut Draft) -> Result<()> {
    for path in source.list("helm.valueFiles").iter().map(text).filter(|path| *path != "values.yaml") {
        let documents = file(path, application, all);
        if documents.is_empty() {
            let cure = if path.starts_with('$') { "give it with -f" } else { "add its values to customvalues" };
            draft
                .holds
                .push(format!("not carried over: the file {path} of {}; {cure}", source.name("helm.valueFiles")));
        }
        for values in documents.iter().filter_map(|document| document.value().as_object()) {
            json::overlay(&mut draft.spec.customvalues, values);
        }
    }
    // The object replaces the text, and is not merged with it.
    let inline = match (source.map("helm.valuesObject"), source.text("helm.values")) {
        (Some(object), unused) => {
            draft.needless.extend(unused.map(|_| source.name("helm.values")));
            vec![object.into()]
        }
        (None, written) => {
            let documents =
                yaml::documents(&written.unwrap_or_default()).with_context(|| source.name("helm.values"))?;
            documents.into_iter().map(|document| document.value).collect::<Vec<Value>>()
        }
    };
    for values in inline {
        let values = values.as_object().with_context(|| format!("{} is no map", source.name("helm.values")))?;
        json::overlay(&mut draft.spec.customvalues, values);
    }

    let mut parameters = source.entries("helm.parameters");
    // Helm takes `--set-string` after `--set`.
    parameters.sort_by_key(|parameter| *parameter.peek("forceString") == true);
    for mut parameter in parameters {
        carry_parameter(&mut parameter, application.name(), draft)?;
    }
    if serde_json::to_string(&draft.spec.customvalues)?.contains(names::ARGO_HOOK) {
        draft.holds.push("its values make hooks for Argo CD, which Helm would create at once; use helm.sh/hook".into());
    }
    Ok(())
}

/// The documents of the given file that `$REF/PATH` stands for. Of several, it is the one nearest to the Application.
fn file<'a>(path: &str, application: &Item, all: &'a [Item]) -> Vec<&'a Item> {
    let Some((_, path)) = path.strip_prefix('$').and_then(|path| path.split_once('/')) else { return Vec::new() };
    let has_path = |item: &&Item| std::path::absolute(&item.file).is_ok_and(|file| file.ends_with(path));
    // Another file's path may merely end the same, and is longer then.
    let nearest =
        all.iter().filter(has_path).max_by_key(|item| (item.nearness(application), usize::MAX - item.file.len()));
    all.iter().filter(|item| nearest.is_some_and(|nearest| nearest.file == item.file)).collect()
}

fn carry_parameter(parameter: &mut Fields, application: &str, draft: &mut Draft) -> Result<()> {
    let (name, is_string) = (parameter.text("name").unwrap_or_default(), parameter.flag("forceString") == Some(true));
    let target = TargetPath::parse(&name).with_context(|| parameter.name("name"))?;
    let mut written = parameter.text("value").unwrap_or_default();
    for (variable, value) in [("ARGOCD_APP_NAMESPACE", &*draft.release.namespace), ("ARGOCD_APP_NAME", application)] {
        written = written.replace(&format!("${{{variable}}}"), value).replace(&format!("${variable}"), value);
    }
    if written.replace("$$", "").contains('$') {
        draft.holds.push(format!("Argo CD substitutes a variable in the parameter {name}, and the operator does not"));
    }
    let value = as_helm_reads(&written.replace("$$", "$"), is_string);
    draft.check_number(&name, &value);
    target.set(&mut draft.spec.customvalues, value);
    draft.name_the_rest(parameter, &[], &[""]);
    Ok(())
}

/// The value of a `--set`, or of a `--set-string`. Argo CD escapes its commas, unless it is a list in braces.
fn as_helm_reads(written: &str, is_string: bool) -> Value {
    let list = written.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let (mut parts, mut rest) = (vec![String::new()], list.unwrap_or(written).chars());
    while let (Some(next), Some(part)) = (rest.next(), parts.last_mut()) {
        match next {
            '\\' => part.extend(rest.next()),
            ',' if list.is_some() => parts.push(String::new()),
            _ => part.push(next),
        }
    }
    let mut typed = parts.into_iter().map(|part| match &*part.to_lowercase() {
        _ if is_string => part.into(),
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        number if number == "0" || !number.starts_with('0') => number.parse::<i64>().map_or(part.into(), Value::from),
        _ => part.into(),
    });
    if list.is_some() { typed.collect() } else { typed.next().unwrap_or_default() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_parameter_is_typed_as_by_helm() {
        for (written, is_string, expected) in [
            ("True", false, json!(true)),
            ("true", true, json!("true")),
            ("null", false, json!(null)),
            ("-12", false, json!(-12)),
            ("007", false, json!("007")),
            ("1.5", false, json!("1.5")),
            ("", false, json!("")),
            (r"a,b\,c", false, json!("a,b,c")),
            (r"{1,a\,b}", false, json!([1, "a,b"])),
        ] {
            assert_eq!(as_helm_reads(written, is_string), expected, "{written}");
        }
    }
}
